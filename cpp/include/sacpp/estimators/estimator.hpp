#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sacpp/detail/stats/distributions.hpp"
#include "sacpp/estimators/stream.hpp"

namespace sacpp {

/// Estimates from a stream of rows. A call that throws leaves the estimator as it was.
///
/// A `Model` has a `kind`, a `response`, and three solvers: `Default`, `SelfScaled` for "averaged"
/// without a step, and `Textbook`. Its `finish(options, result)` has the last word on a result.
template <class Model>
class Estimator {
 public:
  static constexpr const char* kind = Model::kind;

  Estimator() = default;

  explicit Estimator(Options options) : options_(std::move(options)) {
    options_.validate();
    Model::validate(options_);
  }

  /// Starts afresh; by default, with the exact M-estimate. `partial_fit` may continue from it.
  Estimator& fit(const Table& table) {
    Estimator fresh(options_);
    fresh.names_ = names_;
    fresh.partial_fit(table);
    Screen screen = fresh.screen();
    if (fresh.tally_.omitted == 0) screen.skip_finite_check();
    const Source whole(table, screen, thread_count(options_.n_jobs));
    fresh.cached_ = fresh.compute(&whole);
    require(!std::isnan(fresh.cached_->estimate[0]) || fresh.has_weight(table),
            "fit needs at least one complete row whose sample_weight is not zero");
    fresh.exact_ = options_.method == Method::newton;
    return *this = std::move(fresh);
  }

  /// Takes the next rows. Memory does not grow with the stream.
  Estimator& partial_fit(const Table& table) {
    table.check_shapes();
    require(table.y.has_value() == (responses == 1), kind,
            responses == 1 ? " needs y" : " takes no y");
    const bool first = features_ == 0;
    if (first) start(table.features());
    require(table.features() == features_, "X has ", table.features(), " features, but ", kind,
            " is expecting ", features_, " features as input");
    const Count seen = tally_.seen;
    try {
      std::visit([&](auto& solver) { solver.absorb(table, screen(), options_, tally_); }, solver_);
    } catch (...) {
      if (tally_.seen > seen) forget_result();
      if (first && tally_.seen == 0) features_ = 0;
      throw;
    }
    if (tally_.seen > seen) forget_result();
    return *this;
  }

  Estimator& fit(const Panel& x) { return fit(Table{{x}, {}, {}}); }
  Estimator& fit(const Panel& x, const Panel& y) { return fit(Table{{x}, y, {}}); }
  Estimator& partial_fit(const Panel& x) { return partial_fit(Table{{x}, {}, {}}); }
  Estimator& partial_fit(const Panel& x, const Panel& y) { return partial_fit(Table{{x}, y, {}}); }

  /// Takes one row.
  Estimator& update(const VectorView& x, std::optional<double> y = {}) {
    return update_from(Panel(x).transposed(), y);
  }

  /// The same for a panel of one row, of any type.
  Estimator& update_from(const Panel& x, std::optional<double> y = {}) {
    row_.x.assign(1, x);
    row_.y.reset();
    if (y) row_.y.emplace(&*y, 1, 1, sizeof(double), sizeof(double));
    return partial_fit(row_);
  }

  /// Absorbs an estimator that saw other rows, under the same options.
  Estimator& merge(const Estimator& other) {
    if (&other == this) return merge(Estimator(other));
    const char* conflict = options_.conflict(other.options_);
    require(conflict == nullptr, "cannot merge estimators that differ in ",
            conflict != nullptr ? conflict : "");
    if (other.features_ == 0) return *this;
    if (features_ == 0) start(other.features_);
    require(features_ == other.features_, "cannot merge an estimator of ", other.features_,
            " features into one of ", features_);
    if (names_.empty()) names_ = other.names_;
    const InterruptScope whole_or_nothing(nullptr);
    std::visit(
        [&](auto& solver) {
          std::visit(
              [&](const auto& theirs) {
                if constexpr (std::is_same_v<std::decay_t<decltype(solver)>,
                                             std::decay_t<decltype(theirs)>>) {
                  solver.merge(theirs, options_);
                }
              },
              other.solver_);
        },
        solver_);
    if (other.tally_.seen > 0) forget_result();
    tally_.merge(other.tally_);
    return *this;
  }

  /// Worked out on the first call after a change. Unlike the other const members, it and those
  /// that read it must not be called from two threads at once.
  const Result& result() const {
    require<UnavailableError>(features_ > 0, kind, " has seen no rows yet");
    if (!cached_) cached_ = compute(nullptr);
    return *cached_;
  }

  /// Flat; a regression's intercept is first, and a matrix goes row by row.
  const Vector& estimate() const { return result().estimate; }

  const Vector& std_error() const {
    require<UnavailableError>(result().no_errors.empty(), result().no_errors);
    return result().errors.values;
  }

  /// One row (low, high) for each entry of the estimate.
  Matrix conf_int(double confidence = 0.95) const {
    checked_probability(confidence, "confidence");
    Matrix sides = std_error().replicate(1, 2);
    if (result().sides.size() > 0) sides = result().sides;
    sides *= critical_value(confidence, result().errors.dof);
    sides.col(0) *= -1;
    return sides.colwise() + estimate();
  }

  const Options& options() const { return options_; }
  Index n_features() const { return features_; }
  Count n_samples_seen() const { return tally_.seen; }
  Count n_omitted() const { return tally_.omitted; }

  /// The names of X's columns, for messages.
  const std::vector<std::string>& names() const { return names_; }
  void set_names(std::vector<std::string> names) { names_ = std::move(names); }

  /// Changes the options that the rows seen so far do not depend on.
  void set_options(Options options) {
    options.validate();
    const char* conflict = options_.conflict(options);
    require(conflict == nullptr, conflict != nullptr ? conflict : "",
            " cannot change in the middle of a stream: call fit, or start a new estimator");
    if (options.cov_type != options_.cov_type) forget_result();
    options_ = std::move(options);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    std::optional<Result> exact = exact_ ? cached_ : std::nullopt;
    archive("options", options_)("features", features_)("names", names_)("tally", tally_)("exact",
                                                                                          exact);
    if (features_ > 0) archive.choice("solver", solver_, {"newton", "self_scaled", "textbook"});
    if (archive.loading()) {
      Model::validate(options_);
      archive.expect(features_ >= 0 && features_ <= max_columns && (features_ > 0 || !exact));
      const auto fits = [&](const auto& solver) {
        return solver.is_for(features_ + responses, options_);
      };
      archive.expect(features_ == 0 ||
                     (solver_.index() == solver_index() && std::visit(fits, solver_)));
      archive.expect(!exact || exact->estimate.size() == Model::size(features_, options_));
      exact_ = exact.has_value();
      cached_ = std::move(exact);
    }
  }

 private:
  static constexpr Index responses = Model::response == Response::none ? 0 : 1;

  using Solver =
      std::variant<typename Model::Default, typename Model::SelfScaled, typename Model::Textbook>;

  std::size_t solver_index() const {
    if (options_.method == Method::newton) return 0;
    return options_.method == Method::averaged && !options_.step ? 1 : 2;
  }

  void start(Index features) {
    if (solver_index() == 0) start_as<0>(features);
    if (solver_index() == 1) start_as<1>(features);
    if (solver_index() == 2) start_as<2>(features);
    features_ = features;
  }

  template <std::size_t Which>
  void start_as(Index features) {
    using Chosen = std::variant_alternative_t<Which, Solver>;
    require(features >= 1, "X has 0 feature(s) while a minimum of 1 is required");
    require(features <= Chosen::max_features, "X has ", features, " columns, but this method of ",
            kind, " takes at most ", Chosen::max_features);
    Chosen chosen(features + responses, options_);
    solver_.template emplace<Which>(std::move(chosen));
  }

  Screen screen() const { return {Model::response, options_.nan_policy, names_}; }

  bool has_weight(const Table& table) const {
    const Screen rows = screen();
    bool any = false;
    Source(table, rows, 1).for_each([&](const Block& /*block*/, Index /*index*/) { any = true; });
    return any;
  }

  std::optional<Result> compute(const Source* whole) const {
    Result result =
        std::visit([&](const auto& solver) { return solver.result(options_, whole); }, solver_);
    Model::finish(options_, result);
    return result;
  }

  void forget_result() {
    cached_.reset();
    exact_ = false;
  }

  Options options_;
  Index features_ = 0;
  std::vector<std::string> names_;
  Tally tally_;
  Solver solver_;
  mutable std::optional<Result> cached_;
  bool exact_ = false;  ///< Whether the cached result is `fit`'s, which the solver cannot redo.
  Scratch<Table> row_;
};

/// What most models have no need to say.
struct PlainModel {
  static constexpr Response response = Response::none;

  static Index size(Index features, const Options& /*options*/) { return features; }
  static void validate(const Options& /*options*/) {}
  static void finish(const Options& /*options*/, Result& /*result*/) {}
};

}  // namespace sacpp
