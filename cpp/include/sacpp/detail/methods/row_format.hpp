#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/detail/methods/model.hpp"

namespace sacpp::detail {

/// What the rows of an estimator's stream hold, as its first table showed, and the levels so far.
class RowFormat {
 public:
  std::vector<std::string> names;  ///< Of X's columns, for messages.

  /// The columns of X; 0 before the first rows.
  Index features() const { return spec_.features + (coding_ ? coding_->factors() : 0); }
  const Specification& spec() const { return spec_; }
  /// Null without factors.
  const std::shared_ptr<const Coding>& coding() const { return coding_; }

  void start(const Model& model, const Options& options, const Table& table) {
    const bool sparse =
        table.sparse_x() != nullptr && model.keeps_sparse(options, table.features());
    coding_ = table.factors.empty() ? nullptr : std::make_shared<Coding>(table);
    start(model, options, table.features(), table.offset.has_value(), table.clusters.has_value(),
          sparse);
  }

  void check_options(const Model& model, const Options& options) const {
    if (!spec_.clustered) return;
    require(model.takes_clusters(options), model.kind(), " takes no clusters",
            options.method == Method::newton ? "" : " with this method: use the default one");
    require(options.cov_type == CovType::robust || options.cov_type == CovType::HC0,
            "clusters give cluster-robust errors, so cov_type must be \"robust\" or \"HC0\"");
  }

  /// Throws unless X has the columns of the earlier rows.
  void check_x(const Model& model, const Table& table) const {
    require(table.features() == features(), "X has ", table.features(), " features, but ",
            model.kind(), " is expecting ", features(), " features as input");
    if (coding_) return coding_->check(table, names);
    if (!table.factors.empty()) Coding(spec_.features).check(table, names);
  }

  /// The same for all that a row holds.
  void check(const Model& model, const Table& table) const {
    check_x(model, table);
    require(table.offset.has_value() == spec_.offset, "the first rows came with",
            spec_.offset ? "" : "out", " an offset, and so must all others");
    require(table.clusters.has_value() == spec_.clustered, "the first rows came with",
            spec_.clustered ? "" : "out", " clusters, and so must all others");
    require(table.y.has_value() == spec_.is_regression(), model.kind(),
            spec_.is_regression() ? " needs y" : " takes no y");
  }

  /// Takes the table's new levels, and says whether there were any.
  bool add_levels(const Table& table) {
    auto wider =
        coding_ ? coding_->extended(table, coding_->ids_of(table), most_ids(), names) : nullptr;
    if (wider) coding_ = wider;
    return bool(wider);
  }

  /// Takes the levels of another's rows, which must hold the same. Returns the id here of each of
  /// its ids; none without factors.
  std::vector<int> merge(const RowFormat& other) {
    require(features() == other.features(), "cannot merge an estimator of ", other.features(),
            " features into one of ", features());
    require(spec_.offset == other.spec_.offset,
            "cannot merge rows with an offset and rows without");
    require(spec_.clustered == other.spec_.clustered,
            "cannot merge rows with clusters and rows without");
    if (names.empty()) names = other.names;
    auto both = std::make_shared<Coding>(coding_ ? *coding_ : Coding(spec_.features));
    std::vector<int> ids = both->absorb(
        other.coding_ ? *other.coding_ : Coding(other.spec_.features), most_ids(), names);
    require(spec_.dense_features() == other.spec_.dense_features(),
            "cannot merge a stream that began with a sparse X and one that began with a dense X");
    if (!coding_) return {};
    coding_ = std::move(both);
    return ids;
  }

  Screen screen(const Options& options, const Table& table) const {
    return {spec_, options.nan_policy, names, coding_ ? coding_->ids_of(table) : LevelIds()};
  }

  /// Into the record of its owner.
  void serialize(Archive& archive, const Model& model, const Options& options) {
    Index columns = features();
    bool offset = spec_.offset;
    bool clustered = spec_.clustered;
    bool sparse = spec_.dense_features() < spec_.features;
    std::optional<Coding> coding;
    if (coding_) coding = *coding_;
    archive("features", columns)("offset", offset)("names", names);
    archive.added("clustered", clustered).added("sparse", sparse).added("coding", coding);
    if (!archive.loading() || columns == 0) return;
    archive.expect(!sparse || (columns <= max_columns && model.keeps_sparse(options, columns)));
    archive.expect(!coding ||
                   (coding->factors() > 0 && coding->numeric() + coding->factors() == columns));
    if (coding) coding_ = std::make_shared<Coding>(std::move(*coding));
    start(model, options, columns, offset, clustered, sparse);
    archive.expect(!coding_ || coding_->ids() <= most_ids());
  }

 private:
  /// Each factor has a reference level beside its coefficients.
  Index most_ids() const {
    return coding_ ? max_matrix_columns / spec_.predictors() + coding_->factors() : max_columns;
  }

  void start(const Model& model, const Options& options, Index columns, bool offset, bool clustered,
             bool sparse) {
    require(columns >= 1, "X has 0 feature(s) while a minimum of 1 is required");
    std::shared_ptr<const Loss> loss = model.loss(options);
    const Index most = model.max_features(options) / (loss ? loss->properties().predictors : 1);
    require(columns <= most, "X has ", columns, " columns, but this method of ", model.kind(),
            " takes at most ", most);
    require(loss || !offset, model.kind(), " takes no offset");
    if (coding_) {
      require(model.takes_factors(options), "X column ",
              column_name(names, coding_->factor_positions().front()),
              " is a factor, which only the default method of a regression takes");
    }
    spec_ = {coding_ ? coding_->numeric() : columns,
             loss,
             loss && options.fit_intercept,
             offset,
             options.weight_type,
             clustered};
    if (coding_ || sparse)
      spec_.layout = std::make_shared<Layout>(Layout{first_indices(sparse ? 0 : spec_.features)});
    check_options(model, options);
  }

  Specification spec_;
  std::shared_ptr<const Coding> coding_;
};

}  // namespace sacpp::detail
