#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sacpp/detail/data/row_sums.hpp"
#include "sacpp/detail/sketch/condense.hpp"

namespace sacpp::detail {

/// Atoms of a column that are exact at the ascending `ranks`, and within `slack` elsewhere.
inline Atoms condense_around(const Block& column, const std::vector<double>& ranks,
                             const Condenser::Test& slack) {
  Atoms atoms;
  const double rounding = 2 * rank_rounding * column.total_weight();
  const Condenser::Test too_coarse = [&](double below, double weight) {
    const auto next = std::lower_bound(ranks.begin(), ranks.end(), below - rounding);
    return (next != ranks.end() && *next <= below + weight + rounding) || slack(below, weight);
  };
  Condenser::run(column, too_coarse, atoms);
  return atoms;
}

/// Collects a column's values between pairs of bounds, and only counts those outside.
/// The result has the column's own order statistics within the bounds, at a fraction of its size.
class Brackets {
 public:
  /// Adds [low, high]; the lows ascend.
  void add(double low, double high) {
    if (!brackets_.empty() && low <= brackets_.back().high) {
      brackets_.back().high = std::max(high, brackets_.back().high);
    } else {
      brackets_.push_back({low, high});
    }
  }

  void absorb(const Block& column) {
    const double* values = column.values.data();
    for (Bracket& bracket : brackets_) {
      const double low = bracket.low;
      const double high = bracket.high;
      const auto weight_where = [&](const auto& holds) {
        Index count = 0;
        double weight = 0;
        if (column.weights == nullptr) {
          for (Index i = 0; i < column.rows(); ++i) count += holds(values[i]) ? 1 : 0;
        } else {
          for (Index i = 0; i < column.rows(); ++i) {
            weight += holds(values[i]) ? column.weights[i] : 0;
          }
        }
        return weight + static_cast<double>(count);
      };
      bracket.under += weight_where([&](double x) { return x < low; });
      bracket.through_low += weight_where([&](double x) { return x <= low; });
      bracket.through_high += weight_where([&](double x) { return x <= high; });
      for (Index i = 0; i < column.rows(); ++i) {
        if (static_cast<int>(values[i] > low) + static_cast<int>(values[i] < high) == 2) {
          bracket.values.push_back(values[i]);
          bracket.weights.push_back(column.weight(i));
        }
      }
    }
  }

  /// Takes the same brackets of other rows.
  void merge(const Brackets& other) {
    for (std::size_t k = 0; k < std::min(brackets_.size(), other.brackets_.size()); ++k) {
      Bracket& ours = brackets_[k];
      const Bracket& theirs = other.brackets_[k];
      ours.under += theirs.under;
      ours.through_low += theirs.through_low;
      ours.through_high += theirs.through_high;
      ours.values.insert(ours.values.end(), theirs.values.begin(), theirs.values.end());
      ours.weights.insert(ours.weights.end(), theirs.weights.begin(), theirs.weights.end());
    }
  }

  void serialize(Archive& archive) { archive("brackets", brackets_); }

  /// The order statistic at `rank`, or NaN if no bracket holds it.
  double select(double rank) const {
    for (const Bracket& bracket : brackets_) {
      const double least = least_reaching(rank);
      if (least <= bracket.under || least > bracket.through_high) continue;
      if (least <= bracket.through_low) return bracket.low;
      if (!bracket.inside) bracket.inside.emplace(bracket.sorted());
      return bracket.inside->at_rank(rank);
    }
    return undefined;
  }

 private:
  struct Bracket {
    double low = 0;
    double high = 0;
    double under = 0;
    double through_low = 0;
    double through_high = 0;
    std::vector<double> values = {};
    std::vector<double> weights = {};
    mutable std::optional<InverseCdf> inside = {};

    void serialize(Archive& archive) {
      archive("low", low)("high", high)("under", under)("through_low", through_low);
      archive("through_high", through_high)("values", values)("weights", weights);
      archive.expect(values.size() == weights.size());
    }

    Atoms sorted() const {
      Atoms atoms = {{low, through_low}};
      const auto count = static_cast<Index>(values.size());
      Condenser::run(
          {values.data(), count, 1, count, weights.data()},
          [](double /*below*/, double /*weight*/) { return true; }, atoms);
      if (high < infinity) atoms.push_back({high, through_high - total_weight(atoms)});
      return atoms;
    }
  };

  std::vector<Bracket> brackets_;
};

/// The brackets of each column, as a pass fills them.
struct BracketSums final : RowSums {
  static constexpr const char* name = "brackets";
  std::vector<Brackets> columns;

  const char* kind() const override { return name; }
  std::unique_ptr<RowSums> clone() const override { return std::make_unique<BracketSums>(*this); }

  void add(const Block& rows) override {
    for (Index j = 0; j < rows.cols(); ++j) columns[j].absorb(rows.column(j));
  }

  void merge(const RowSums& later) override {
    for (std::size_t j = 0; j < columns.size(); ++j)
      columns[j].merge(static_cast<const BracketSums&>(later).columns[j]);
  }

  void serialize(Archive& archive, const Specification& spec) override {
    archive("columns", columns);
    archive.expect(Index(columns.size()) == spec.features);
  }
};

}  // namespace sacpp::detail
