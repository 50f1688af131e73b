#pragma once

#include <optional>
#include <vector>

#include "sacpp/detail/stats/distributions.hpp"
#include "sacpp/solvers/options.hpp"
#include "sacpp/solvers/result.hpp"
#include "sacpp/summaries/order_statistics.hpp"

namespace sacpp {

/// The distribution of each column over a stretch of rows.
struct Distributions {
  static constexpr double batch_budget = 1024;
  std::vector<Atoms> columns;

  /// For a batch of serial errors, which needs only rough ranks.
  void merge(const Distributions& other) {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      columns[j] = merged(columns[j], other.columns[j]);
      if (static_cast<double>(columns[j].size()) <= 2 * batch_budget) continue;
      Resolution({1e-6}, batch_budget)
          .compress(columns[j], batch_budget * batch_budget / 256, Random(columns[j].size()));
    }
  }

  bool has_columns(Index count) const {
    const auto ordered = [](const Atoms& atoms) {
      const auto invalid = [](const Atom& atom) { return std::isnan(atom.value + atom.weight); };
      return std::none_of(atoms.begin(), atoms.end(), invalid) &&
             std::is_sorted(atoms.begin(), atoms.end());
    };
    return Index(columns.size()) == count && std::all_of(columns.begin(), columns.end(), ordered);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("columns", columns);
  }
};

/// Quantiles of each column, by the inverse-CDF rule. They are exact for the first block of rows.
/// Each block is then condensed to weighted data values, whose ranks err by a fraction of the
/// sampling error wherever the stream may drift to.
class QuantileSummary {
 public:
  static constexpr Index max_features = max_matrix_columns;

  using Digest = Distributions;

  QuantileSummary() = default;

  QuantileSummary(Index columns, const Options& options) : levels_(options.levels) {
    require(columns * Index(levels_.size()) <= 10 * max_columns,
            "level has too many values for this many columns: the product may be at most ",
            10 * max_columns);
    seen_.columns.resize(columns);
    if (options.cov_type == CovType::serial) batches_.emplace();
  }

  Index block_rows() const { return std::clamp<Index>(3'000'000 / columns(), 4096, 1 << 19) | 8; }
  Index footprint() const { return columns() * (batches_ ? 1 << 18 : 2 * Index(budget())); }

  bool digest(const Block& block, Count /*ahead*/, Digest& out) const {
    out = condense(block, {});
    return std::none_of(out.columns.begin(), out.columns.end(), std::mem_fn(&Atoms::empty));
  }

  bool absorb(const Block& block, Digest& digest) {
    extend_batches(batches_, block);
    add(digest, block.rows(), block.total_weight());
    return false;
  }

  void merge(const QuantileSummary& other, const Options& /*options*/) {
    if (other.rows_ > 0) add(other.seen_, other.rows_, other.weight_);
    if (batches_ && other.batches_) batches_->merge(*other.batches_);
  }

  /// Intervals join two order statistics, so they need no density and suit ties.
  Result result(const Block& pending, const Options& options, const Source* whole) const {
    const double weight = weight_ + pending.total_weight();
    Result result = Result::unknown(Index(levels_.size()) * columns());
    if (weight == 0) return result;
    const Distributions recent = condense(pending, rows_ == 0 ? ranks(weight) : Ranks());
    std::vector<InverseCdf> quantiles;
    quantiles.reserve(columns());
    for (Index j = 0; j < columns(); ++j) {
      quantiles.emplace_back(merged(seen_.columns[j], recent.columns[j]));
    }
    std::vector<Brackets> exact(columns());
    if (whole != nullptr && rows_ > 0) exact = bracket(*whole, quantiles, weight, pending.rows());
    std::optional<Batches<Distributions>> batches = batches_;
    extend_batches(batches, pending);
    if (batches) batches = long_batches(*batches);

    result.sides.resize(result.estimate.size(), 2);
    for (Index j = 0; j < columns(); ++j) {
      const auto at = [&](double level) {
        const double value = exact[j].select(level * weight);
        return std::isnan(value) ? quantiles[j].at_rank(level * weight) : value;
      };
      for (Index k = 0; k < Index(levels_.size()); ++k) {
        const double level = levels_[k];
        StandardErrors share{Vector::Constant(1, std::sqrt(level * (1 - level) / weight))};
        if (options.cov_type == CovType::serial) share = serial_error(*batches, j, at(level));
        describe(at, level, share, weight, k * columns() + j, result);
      }
    }
    return result;
  }

  bool is_for(Index count, const Options& options) const {
    return count == columns() && levels_ == options.levels &&
           batches_.has_value() == (options.cov_type == CovType::serial);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("levels", levels_)("seen", seen_)("rows", rows_)("weight", weight_)("batches",
                                                                                batches_);
    archive.expect(columns() >= 1 && seen_.has_columns(columns()) && rows_ >= 0 &&
                   rows_ < Count{1} << 54 && weight_ >= 0 && weight_ < infinity);
    if (!batches_) return;
    for (const auto& batch : batches_->all()) archive.expect(batch.summary.has_columns(columns()));
  }

 private:
  using Ranks = std::vector<double>;
  static constexpr double z95 = 1.959963984540054;

  Index columns() const { return Index(seen_.columns.size()); }
  double budget() const {
    return std::clamp(1e6 / static_cast<double>(columns()), 2048.0, 16384.0);
  }

  /// The ranks that a result reads, in order.
  Ranks ranks(double weight) const {
    Ranks wanted;
    for (const double level : levels_) {
      const double half = z95 * std::sqrt(level * (1 - level) / weight);
      for (const double share : {level - half, level, level + half}) {
        wanted.push_back(share * weight);
      }
    }
    std::sort(wanted.begin(), wanted.end());
    return wanted;
  }

  Distributions condense(const Block& block, const Ranks& exact) const {
    const Resolution resolution(levels_, budget());
    const double weight = block.total_weight();
    const auto rows = static_cast<double>(block.rows());
    const double least = 1.25 * weight * resolution.sampling_error(0, rows);
    const Condenser::Test slack = [&](double below, double bin) {
      return (block.weights != nullptr || bin > 2) && bin > least &&
             bin > 1.25 * weight * resolution.least_error((below + bin / 2) / weight, rows);
    };
    Distributions result;
    for (Index j = 0; j < columns(); ++j) {
      result.columns.push_back(condense_around(block.column(j), exact, slack));
    }
    return result;
  }

  void add(const Distributions& more, Count rows, double weight) {
    rows_ += rows;
    weight_ += weight;
    const Resolution resolution(levels_, budget());
    for (Index j = 0; j < columns(); ++j) {
      Atoms& atoms = seen_.columns[j];
      atoms = merged(atoms, more.columns[j]);
      resolution.compress(atoms, static_cast<double>(rows_), Random(rows_));
    }
  }

  void extend_batches(std::optional<Batches<Distributions>>& batches, const Block& block) const {
    if (!batches) return;
    batches->extend(
        block.rows(), [&] { return Distributions{std::vector<Atoms>(columns())}; },
        [&](Distributions& batch, Index first, Index count) {
          batch.merge(condense(block.part(first, count), {}));
        });
  }

  /// Reads the rows again, keeping those near the levels. A bracket that misses is widened.
  std::vector<Brackets> bracket(const Source& whole, const std::vector<InverseCdf>& quantiles,
                                double weight, Index pending_rows) const {
    const Resolution resolution(levels_, budget());
    const auto rows = static_cast<double>(rows_ + pending_rows);
    std::vector<double> levels = levels_;
    std::sort(levels.begin(), levels.end());
    for (double width = 1;; width *= 8) {
      std::vector<Brackets> brackets(columns());
      for (Index j = 0; j < columns(); ++j) {
        for (const double level : levels) {
          const double half = width * (4 * resolution.sampling_error(level, rows) +
                                       3 * resolution.coarsest(level, rows));
          brackets[j].add(
              level > half ? quantiles[j].at_rank((level - half) * weight) : -infinity,
              level + half < 1 ? quantiles[j].at_rank((level + half) * weight) : infinity);
        }
      }
      whole.for_each([&](const Block& block, Index /*index*/) {
        for (Index j = 0; j < columns(); ++j) brackets[j].absorb(block.column(j));
      });
      bool found = true;
      for (const Brackets& column : brackets) {
        for (const double level : levels)
          found = found && !std::isnan(column.select(level * weight));
      }
      if (found || width > 1e9) return brackets;
    }
  }

  /// The batch-means error of the share of a column that is at most `value`.
  static StandardErrors serial_error(const Batches<Distributions>& batches, Index column,
                                     double value) {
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
  static void describe(const Quantile& at, double level, const StandardErrors& share, double weight,
                       Index entry, Result& result) {
    const double error = share.values[0];
    const double critical = share.dof < infinity ? critical_value(0.95, share.dof) : z95;
    const double low = level - critical * error;
    const double high = level + critical * error;
    const double value = result.estimate[entry] = at(level);
    result.errors.dof = share.dof;
    result.sides(entry, 0) = low > 0 ? value / critical - at(low) / critical : infinity;
    result.sides(entry, 1) = high <= 1 ? at(high) / critical - value / critical : infinity;
    const double span = std::min(high, 1.0) - std::max(low, 0.0);
    const double slope = (at(high) / 2 - at(low) / 2) * (error > 0 ? 2 * error / span : 0);
    result.errors.values[entry] = weight * std::min(level, 1 - level) >= 1 ? slope : infinity;
    if (std::isnan(error + critical)) result.errors.values[entry] = undefined;
  }

  std::vector<double> levels_;
  Distributions seen_;
  Count rows_ = 0;
  double weight_ = 0;
  std::optional<Batches<Distributions>> batches_;
};

}  // namespace sacpp
