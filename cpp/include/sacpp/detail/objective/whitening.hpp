#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/detail/linalg/triangle.hpp"

namespace sacpp::detail {

/// Regressors w in place of standardised ones z that are nearly collinear: z' = w'U, so the same
/// fitted values need the coefficients U theta. U is upper triangular, and the identity but for the
/// columns that are replaced, each by its residual on the earlier ones. So a row costs O(columns)
/// for each of those, and the others keep their meaning.
class Whitening {
 public:
  /// Whether it changes nothing.
  bool empty() const { return replaced_.empty(); }
  const std::vector<Index>& replaced() const { return replaced_; }

  /// Sets w_j = (z_j - sum_k mix_k w_k) / unit, for j = mix.size(), in ascending order of j.
  void replace(Index width, const Vector& mix, double unit) {
    if (empty()) upper_ = Matrix::Identity(width, width);
    const Index j = mix.size();
    std::copy_n(mix.data(), j, &upper_(0, j));
    upper_(j, j) = unit;
    replaced_.push_back(j);
  }

  /// Divides a replaced w_j by this.
  void shrink(Index j, double by) {
    for (Index k = j; k < upper_.cols(); ++k) upper_(j, k) *= by;
  }

  /// Turns a design whose first columns are z into one of w.
  void apply(Design& design) const {
    if (empty()) return;
    double* column = design.own_storage(static_cast<Index>(replaced_.size()));
    Vector factors = Vector::Zero(upper_.cols());
    for (const Index j : replaced_) {
      Index mixed = j;  // Once the rows have run out, later columns are no part of any mix.
      while (mixed > 0 && upper_(mixed - 1, j) == 0) --mixed;
      Vector::Map(factors.data(), j) = Vector::Map(&upper_(0, j), j) * (-1 / upper_(j, j));
      factors[j] = 1 / upper_(j, j);
      design.times(factors.data(), design.sparse() ? factors.size() : mixed, column);
      if (!design.sparse()) Array::Map(column, design.rows()) += factors[j] * design.col(j);
      design.replace(j, {column});
      column += design.rows();
    }
  }

  /// Coefficients of z become those of w, in place. There are `count` in all, for any number of
  /// predictors or parameters.
  void whiten_coefficients(double* values, Index count) const {
    for (double* theta = values; !empty() && theta < values + count; theta += upper_.cols()) {
      for (const Index j : replaced_) {
        kernel.add_scaled(theta[j], &upper_(0, j), theta, j);
        theta[j] *= upper_(j, j);
      }
    }
  }

  /// The inverse of that.
  void restore_coefficients(double* values, Index count) const {
    for (double* theta = values; !empty() && theta < values + count; theta += upper_.cols()) {
      poll_if_pure();
      for (auto j = replaced_.rbegin(); j != replaced_.rend(); ++j) {
        if (theta[*j] == 0) continue;
        theta[*j] /= upper_(*j, *j);
        kernel.add_scaled(-theta[*j], &upper_(0, *j), theta, *j);
      }
    }
  }

  /// Each column of `sums`, a weighted sum of rows z, becomes that of the rows w.
  void whiten_sums(Matrix& sums) const {
    for (Index k = 0; k < sums.cols(); ++k) {
      for (const Index j : replaced_) {
        sums(j, k) = (sums(j, k) - kernel.dot(&upper_(0, j), &sums(0, k), j)) / upper_(j, j);
      }
    }
  }

  /// U', which takes w to z.
  Matrix to_standardised(Index width) const {
    if (empty()) return Matrix::Identity(width, width);
    return upper_.transpose();
  }

  bool fits(Index width) const { return empty() || upper_.cols() == width; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("upper", upper_)("replaced", replaced_);
    archive.expect(upper_.rows() == upper_.cols() &&
                   kernel.are_finite(upper_.data(), upper_.size()));
    Index least = 0;
    for (const Index j : replaced_) {
      archive.expect(j >= least && j < upper_.cols() && upper_(j, j) > 0);
      least = j + 1;
    }
  }

 private:
  Matrix upper_;  ///< U; empty if no column is replaced.
  std::vector<Index> replaced_;
};

}  // namespace sacpp::detail
