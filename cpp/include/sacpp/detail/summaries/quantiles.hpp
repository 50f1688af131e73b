#pragma once

#include <optional>
#include <vector>

#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/data/weights.hpp"
#include "sacpp/detail/inference/errors.hpp"
#include "sacpp/detail/sketch/brackets.hpp"
#include "sacpp/detail/sketch/group_sketches.hpp"
#include "sacpp/detail/sketch/sketches.hpp"
#include "sacpp/detail/stats/bandwidth.hpp"

namespace sacpp::detail {

/// Quantiles of each column, by the inverse-CDF rule. They are exact for the first block of rows.
/// Each block is then condensed to weighted data values, whose ranks err by a fraction of the
/// sampling error wherever the stream may drift to.
class QuantileSummary {
 public:
  static constexpr Index matrices = 0;

  struct Digest {
    Sketches sketches;
    std::optional<Sketches> under_squares;
  };

  QuantileSummary(Index columns, const Options& options, bool clustered = false)
      : levels_(options.levels), weight_type_(options.weight_type) {
    sketches_.columns.resize(columns);
    if (options.cov_type == CovType::serial) batches_.emplace();
    if (clustered) groups_.emplace(columns);
  }

  /// A block of up to 24 MB, so that most tables are exact and the sketch is seldom compressed.
  Index block_rows() const { return std::clamp<Index>(3'000'000 / columns(), 4096, 1 << 19) | 8; }
  Index footprint() const {
    return columns() * (batches_ || groups_ ? 1 << 18 : 2 * Index(budget()));
  }

  bool digest(const Block& block, Count /*ahead*/, Digest& out) const {
    out = {condense(block, {}), condense_under_squares(block, {})};
    const std::vector<Atoms>& all = out.sketches.columns;
    return std::none_of(all.begin(), all.end(), std::mem_fn(&Atoms::empty));
  }

  bool absorb(const Block& block, Digest& digest) {
    extend_batches(batches_, block);
    if (groups_) groups_->add(block);
    add(digest.sketches, digest.under_squares, block.rows(), block.total_weight());
    weights_.merge(WeightSums::of(block, weight_type_));
    return false;
  }

  void merge(const QuantileSummary& other, const Options& /*options*/) {
    if (other.rows_ > 0) add(other.sketches_, other.under_squares_, other.rows_, other.weight_);
    weights_.merge(other.weights_);
    if (batches_ && other.batches_) batches_->merge(*other.batches_);
    if (groups_ && other.groups_) groups_->merge(*other.groups_);
  }

  /// Intervals join two order statistics, so they need no density and suit ties.
  Result result(const Block& pending, const Options& options, const AllRows* whole) const {
    const double weight = weight_ + pending.total_weight();
    Result result = Result::unknown(Index(levels_.size()) * columns());
    if (weight == 0) return result;
    WeightSums weights = weights_;
    weights.merge(WeightSums::of(pending, weight_type_));
    weights = weights.read_as(weight_type_, weight);
    const Ranks wanted = rows_ == 0 ? ranks(weights.effective_rows()) : Ranks();
    const Sketches recent = condense(pending, wanted);
    const std::optional<Sketches> recent_squares = condense_under_squares(pending, wanted);
    std::vector<InverseCdf> quantiles;
    quantiles.reserve(columns());
    for (Index j = 0; j < columns(); ++j) {
      quantiles.emplace_back(merged(sketches_.columns[j], recent.columns[j]));
    }
    std::vector<Brackets> exact(columns());
    if (whole != nullptr && rows_ > 0) exact = bracket(*whole, quantiles, weight, pending.rows());
    std::optional<Batches<Sketches>> batches = batches_;
    extend_batches(batches, pending);
    if (batches) batches = long_batches(*batches);

    const auto quantile = [&](Index j, double level) {
      const double value = exact[j].select(level * weight);
      return std::isnan(value) ? quantiles[j].at_rank(level * weight) : value;
    };
    for (Index e = 0; e < result.estimate.size(); ++e)
      result.estimate[e] = quantile(e % columns(), levels_[e / columns()]);
    const StandardErrors of_clusters =
        groups_ ? cluster_errors(pending, whole, result) : StandardErrors();
    result.sides.resize(result.estimate.size(), 2);
    for (Index j = 0; j < columns(); ++j) {
      const auto at = [&](double level) { return quantile(j, level); };
      InverseCdf squares;
      if (!weights.are_equal()) {
        squares = InverseCdf(merged((under_squares_ ? *under_squares_ : sketches_).columns[j],
                                    (recent_squares ? *recent_squares : recent).columns[j]));
      }
      for (Index k = 0; k < Index(levels_.size()); ++k) {
        const double level = levels_[k];
        const double rows = weights.are_equal()
                                ? weights.effective_rows()
                                : rank_rows(quantiles[j], squares, level, at(level));
        StandardErrors share{Vector::Constant(1, std::sqrt(level * (1 - level) / rows))};
        if (options.cov_type == CovType::serial) share = serial_error(*batches, j, at(level));
        if (groups_)
          share = {Vector::Constant(1, of_clusters.values[k * columns() + j]), of_clusters.dof};
        describe(at, level, share, rows, k * columns() + j, result);
      }
    }
    for (const Index e : result.undetermined) result.std_error[e] = infinity;
    return result;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    const std::size_t count = sketches_.columns.size();
    const bool by_batch = batches_.has_value();
    archive("rows", rows_)("weight", weight_)("sketches", sketches_)("batches", batches_);
    archive.added("weights", weights_).added("under_squared_weights", under_squares_);
    if (groups_) archive("groups", *groups_);
    archive.expect(!under_squares_ || under_squares_->columns.size() == count);
    archive.expect(sketches_.columns.size() == count && batches_.has_value() == by_batch);
    archive.expect(rows_ >= 0 && rows_ < most_rows && weight_ >= 0 && weight_ < infinity);
    if (!batches_) return;
    for (const auto& batch : batches_->all()) archive.expect(batch.summary.columns.size() == count);
  }

 private:
  using Ranks = std::vector<double>;

  Index columns() const { return Index(sketches_.columns.size()); }

  /// The atoms of each column's sketch: about a million in all.
  double budget() const {
    return std::clamp(1e6 / static_cast<double>(columns()), 2048.0, 16384.0);
  }

  /// The ranks that a result reads, in order, as shares of the weight.
  Ranks ranks(double rows) const {
    Ranks wanted;
    for (const double level : levels_) {
      const double half = z95 * std::sqrt(level * (1 - level) / rows);
      wanted.insert(wanted.end(), {level - half, level, level + half});
    }
    std::sort(wanted.data(), wanted.data() + wanted.size());
    return wanted;
  }

  Sketches condense(const Block& block, Ranks exact) const {
    const Resolution resolution(levels_, budget());
    const double weight = block.total_weight();
    for (double& rank : exact) rank *= weight;
    const auto rows = static_cast<double>(block.rows());
    // A bin's two ends misplace a rank by at most half of its weight, and by far less on average.
    constexpr double errors_a_bin = 1.25;
    const double least = errors_a_bin * weight * resolution.sampling_error(0, rows);
    const Condenser::Test slack = [&](double below, double bin) {
      return (block.weights != nullptr || bin > 2) && bin > least &&
             bin > errors_a_bin * weight * resolution.least_error((below + bin / 2) / weight, rows);
    };
    Sketches result;
    for (Index j = 0; j < columns(); ++j) {
      result.columns.push_back(condense_around(block.column(j), exact, slack));
    }
    return result;
  }

  /// Sampling weights need a second sketch, under their squares.
  std::optional<Sketches> condense_under_squares(Block block, const Ranks& exact) const {
    if (weight_type_ == WeightType::frequency || block.weights == nullptr) return std::nullopt;
    Array squares;
    variance_weights(block, weight_type_, squares);
    squares = squares.max(std::numeric_limits<double>::min());
    block.weights = squares.data();
    return condense(block, exact);
  }

  /// So many rows of equal weight would give the rank of `value` the variance that it has, which is
  /// level (1 - level) ((1 - level) w_below + level w_above) / total, with each side's weighted
  /// mean weight. The rows at the value count on both sides.
  static double rank_rows(const InverseCdf& weights, const InverseCdf& squares, double level,
                          double value) {
    // A side of few rows seldom shows its heavy ones, so a light mean is drawn towards that of all
    // rows, on a log scale, as by this many more.
    constexpr double prior_rows = 20;
    const double total = weights.total_weight();
    const double overall = squares.total_weight() / total;
    const auto mean_weight = [&](double of_squares, double weight) {
      if (!(of_squares > 0 && weight > 0)) return overall;
      const double own = of_squares / weight;
      return own * std::pow(std::max(overall / own, 1.0), prior_rows / (prior_rows + weight / own));
    };
    const double before = std::nextafter(value, -infinity);
    const double below = mean_weight(squares.weight_up_to(value), weights.weight_up_to(value));
    const double above = mean_weight(squares.total_weight() - squares.weight_up_to(before),
                                     total - weights.weight_up_to(before));
    return total / ((1 - level) * below + level * above);
  }

  /// Until there are sampling weights, the two sketches are the same.
  void add(const Sketches& more, const std::optional<Sketches>& under_squares, Count rows,
           double weight) {
    rows_ += rows;
    weight_ += weight;
    const Resolution resolution(levels_, budget());
    const auto join = [&](Sketches& into, const Sketches& other) {
      for (Index j = 0; j < columns(); ++j) {
        Atoms& atoms = into.columns[j];
        atoms = merged(atoms, other.columns[j]);
        resolution.compress(atoms, static_cast<double>(rows_), Random(rows_));
      }
    };
    if (under_squares && !under_squares_) under_squares_ = sketches_;
    if (under_squares_) join(*under_squares_, under_squares ? *under_squares : more);
    join(sketches_, more);
  }

  void extend_batches(std::optional<Batches<Sketches>>& batches, const Block& block) const {
    if (!batches) return;
    batches->extend(
        block.rows(), [&] { return Sketches{std::vector<Atoms>(columns())}; },
        [&](Sketches& batch, Index first, Index count) {
          batch.merge(condense(block.part(first, count), {}));
        });
  }

  /// Reads the rows again, keeping those near the levels. A bracket that misses is widened.
  std::vector<Brackets> bracket(const AllRows& whole, const std::vector<InverseCdf>& quantiles,
                                double weight, Index pending_rows) const {
    const Resolution resolution(levels_, budget());
    const auto rows = static_cast<double>(rows_ + pending_rows);
    const std::vector<double>& levels = resolution.ascending_levels();
    // A bracket holds the ranks of an interval, and the error of the sketch on either side.
    constexpr double sampling_errors = 4;
    constexpr double atoms = 3;
    for (double width = 1;; width *= 8) {
      BracketSums sums;
      std::vector<Brackets>& brackets = sums.columns;
      brackets.resize(columns());
      for (Index j = 0; j < columns(); ++j) {
        for (const double level : levels) {
          const double half = width * (sampling_errors * resolution.sampling_error(level, rows) +
                                       atoms * resolution.coarsest(level, rows));
          brackets[j].add(
              level > half ? quantiles[j].at_rank((level - half) * weight) : -infinity,
              level + half < 1 ? quantiles[j].at_rank((level + half) * weight) : infinity);
        }
      }
      whole.pass({&sums});
      bool found = true;
      for (const Brackets& column : brackets) {
        for (const double level : levels)
          found = found && !std::isnan(column.select(level * weight));
      }
      if (found || width > 1e9) return std::move(brackets);
    }
  }

  /// The cluster-robust errors of the shares of the rows that are at most the result's estimates.
  StandardErrors cluster_errors(const Block& pending, const AllRows* whole, Result& result) const {
    ClusterMeans shares(result.estimate);
    const bool grouped = rows_ > 0 && whole == nullptr;
    if (grouped) {
      GroupSketches all = groups_.value();
      all.add(pending);
      shares = all.shares(result.estimate);
    } else {
      rows_ > 0 ? whole->pass({&shares}) : shares.add(pending);
    }
    shares.describe(result);
    result.grouped = grouped;
    return shares.errors();
  }

  /// The batch-means error of the share of a column that is at most `value`.
  static StandardErrors serial_error(const Batches<Sketches>& batches, Index column, double value) {
    const auto count = static_cast<Index>(batches.all().size());
    Matrix shares(1, count);
    Vector weights(count);
    for (Index k = 0; k < count; ++k) {
      const Atoms& atoms = batches.all()[k].summary.columns[column];
      weights[k] = total_weight(atoms);
      shares(0, k) = InverseCdf(atoms).weight_up_to(value) / weights[k];
    }
    return batch_means_error(shares, weights);
  }

  /// Turns the error of a rank into errors of the value. Where the interval passes the last row,
  /// that side is unbounded.
  template <class Quantile>
  static void describe(const Quantile& at, double level, const StandardErrors& share, double rows,
                       Index entry, Result& result) {
    const double error = share.values[0];
    const double critical = share.dof < infinity ? critical_value(0.95, share.dof) : z95;
    const double low = level - critical * error;
    const double high = level + critical * error;
    const double value = result.estimate[entry] = at(level);
    result.dof[0] = share.dof;
    result.sides(entry, 0) = low > 0 ? value / critical - at(low) / critical : infinity;
    result.sides(entry, 1) = high <= 1 ? at(high) / critical - value / critical : infinity;
    const double span = std::min(high, 1.0) - std::max(low, 0.0);
    const double slope = (at(high) / 2 - at(low) / 2) * (error > 0 ? 2 * error / span : 0);
    result.std_error[entry] = rows * std::min(level, 1 - level) >= 1 ? slope : infinity;
    if (std::isnan(error + critical)) result.std_error[entry] = undefined;
  }

  std::vector<double> levels_;
  WeightType weight_type_;
  Sketches sketches_;
  std::optional<Sketches> under_squares_;
  WeightSums weights_;
  Count rows_ = 0;
  double weight_ = 0;
  std::optional<Batches<Sketches>> batches_;
  std::optional<GroupSketches> groups_;
};

}  // namespace sacpp::detail
