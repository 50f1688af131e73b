#pragma once

#include <optional>
#include <vector>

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

}  // namespace sacpp::detail
