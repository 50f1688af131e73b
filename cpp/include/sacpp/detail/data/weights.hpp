#pragma once

#include <cmath>

#include "sacpp/core/options.hpp"
#include "sacpp/detail/data/block.hpp"

// A row has the weight v in a sum, and stands for v / w rows of the stream that each have their own
// weight w. The sum's variance then has the weights v w. A frequency weight has w = 1, a sampling
// weight has w = v, and in a coreset's sample v is larger.

namespace sacpp::detail {

/// w for each row.
inline Array own_weights(const Block& block, WeightType type) {
  if (type == WeightType::frequency || block.weights == nullptr) return Array::Ones(block.rows());
  return Array::Map(block.own_weights != nullptr ? block.own_weights : block.weights, block.rows());
}

/// v w for each row, or null if that is 1. It may be kept in `room`.
inline const double* variance_weights(const Block& block, WeightType type, Array& room) {
  if (type == WeightType::frequency || block.weights == nullptr) return block.weights;
  room = own_weights(block, type);
  block.weigh(room);
  return room.data();
}

/// What standard errors need of the weights. Powers are those of each row's share s = w / total, so
/// that they neither depend on the weights' unit nor overflow.
struct WeightSums {
  double rows = 0;
  double total = 0;
  double squares = 0;  ///< The sum of s^2 over the rows,
  double cubes = 0;    ///< of s^3,
  double fourths = 0;  ///< and of s^4.

  /// Of this many rows of weight 1.
  static WeightSums of_count(double count) {
    const double share = 1 / count;
    return {count, count, share, share * share, share * share * share};
  }

  static WeightSums of(const Block& block, WeightType type) {
    const double total = block.total_weight();
    if (type == WeightType::frequency || block.weights == nullptr) return of_count(total);
    const double* const own = block.own_weights != nullptr ? block.own_weights : block.weights;
    const Array shares = Array::Map(own, block.rows()) / total;
    const auto weights = Array::Map(block.weights, block.rows());
    WeightSums sums{static_cast<double>(block.rows()), total};
    if (own != block.weights) sums.rows = (weights / Array::Map(own, block.rows())).sum();
    Array terms = weights * shares;
    sums.squares = terms.sum() / total;
    sums.cubes = kernel.dot(terms.data(), shares.data(), terms.size()) / total;
    terms *= shares;
    sums.fourths = kernel.dot(terms.data(), shares.data(), terms.size()) / total;
    return sums;
  }

  void merge(const WeightSums& other) {
    if (other.total == 0) return;
    const double mine = total / (total + other.total);
    const double theirs = other.total / (total + other.total);
    squares = mine * mine * squares + theirs * theirs * other.squares;
    cubes = mine * mine * mine * cubes + theirs * theirs * theirs * other.cubes;
    fourths =
        mine * mine * mine * mine * fourths + theirs * theirs * theirs * theirs * other.fourths;
    rows += other.rows;
    total += other.total;
  }

  /// These sums as a result reads them. Frequency weights need only their sum, which is `weight`.
  WeightSums read_as(WeightType type, double weight) const {
    constexpr double lightest = 1e-120;  // Sums of squared weights keep their digits above it.
    if (type == WeightType::frequency) return of_count(weight);
    require(!(typical() < lightest), "sample_weight is about ", typical(),
            ", too small to be squared: only its ratios matter, so multiply it by a constant");
    return *this;
  }

  /// The weighted mean of the weights.
  double typical() const { return total * squares; }

  /// Kish's: so many rows of equal weight would give a mean the same variance.
  double effective_rows() const { return whole_if_near(1 / squares); }

  bool are_equal() const { return std::abs(rows * squares - 1) < rounding; }

  /// What the plain sandwich of a location needs: a factor, and the degrees of freedom.
  struct Correction {
    double factor;
    double dof;
  };

  /// Since the mean is fitted, sum w^2 (x - mean)^2 has the mean (1 - 2 cubes / squares + squares)
  /// sum w^2 Var x. Its degrees of freedom are Satterthwaite's. HC0 makes no correction. Both are
  /// undefined if one row has all the weight but for rounding.
  Correction correction(CovType type) const {
    constexpr double least_rest = 1e-6;  // The factor's inverse is about the square of this.
    if (!(1 - squares > least_rest)) return {undefined, undefined};
    if (type == CovType::HC0) return {1, infinity};
    const double dof = whole_if_near(squares * squares / fourths) - 1;
    return {1 / (1 - 2 * cubes / squares + squares), are_equal() ? dof : std::max(dof, 1.0)};
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("rows", rows)("total", total)("squares", squares)("cubes", cubes)("fourths", fourths);
  }

 private:
  static constexpr double rounding = 1e-10;  // Of these sums, over a long stream.

  /// Equal weights then count as their rows, exactly.
  static double whole_if_near(double count) {
    return std::abs(count - std::round(count)) < rounding * count ? std::round(count) : count;
  }
};

}  // namespace sacpp::detail
