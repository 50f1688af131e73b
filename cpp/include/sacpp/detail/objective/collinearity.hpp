#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/data/rounding.hpp"
#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/householder.hpp"
#include "sacpp/detail/objective/coordinates.hpp"

// Every regression's rule for collinear columns. Regress column j on the earlier ones that were
// kept: x_j = sum_k mix_k x_k + own_j. If column k may be wrong by a vector of length e_k, then j
// is explained by the others when
//
//   |own_j| <= e_j + sum_k |mix_k| e_k.
//
// With e the rounding of the values, it is dropped. With e the least that a Gram matrix resolves,
// it is whitened. All of this is read from the triangular factor R of the design: |own_j| = |R_jj|.

namespace sacpp::detail {

/// Tries that inequality on the columns of R, in order.
///
/// Divided by |own_j|, its right side is v_j = sum_k |R^-1_kj| e_k, and v_j |R_jj| is at most
/// e_j + sum_k v_k |R_kj|. That bound clears most columns in O(j), with no triangular solve.
class ExplainedTest {
 public:
  explicit ExplainedTest(Array errors)
      : errors_(std::move(errors)), shares_(Array::Zero(errors_.size())) {}

  bool explains(const Matrix& factor, Index j) {
    return !(clears(factor, j, &factor(0, j), shares_) ||
             clears(factor, j, mix(factor, j).data(), errors_));
  }

  /// Where the bound fails, it fails for most later columns too. One inverse then has every mix.
  bool explains_any(const Matrix& factor) {
    const Index size = errors_.size();
    for (Index j = 0; j < size; ++j) {
      if (!(std::abs(factor(j, j)) > errors_[j])) return true;
    }
    Matrix inverse;
    for (Index j = 0; j < size; ++j) {
      if (clears(factor, j, &factor(0, j), shares_)) continue;
      if (inverse.size() == 0) inverse = upper_inverse(factor.topLeftCorner(size, size));
      const Vector mix = factor(j, j) * Vector::Map(&inverse(0, j), j);
      if (!clears(factor, j, mix.data(), errors_)) return true;
    }
    return false;
  }

  /// The right side, for the last column found explained.
  double bound() const { return bound_; }

  /// Column j is now orthogonal to the earlier ones, with errors of this share of its length.
  void restart(const Matrix& factor, Index j, double share) {
    errors_[j] = share * std::abs(factor(j, j));
    shares_[j] = share;
  }

  static Vector mix(const Matrix& factor, Index j) {
    Vector coefficients = Vector::Map(&factor(0, j), j);
    solve_upper(factor, 0, j, coefficients.data());
    return coefficients;
  }

 private:
  /// Whether |own_j| passes e_j + sum_k |values_k| sizes_k.
  bool clears(const Matrix& factor, Index j, const double* values, const Array& sizes) {
    const double own = std::abs(factor(j, j));
    bound_ = errors_[j] + (Array::Map(values, j).abs() * Array::Map(sizes.data(), j)).sum();
    shares_[j] = own > bound_ ? bound_ / own : 0;
    return own > bound_;
  }

  Array errors_;  ///< e
  Array shares_;  ///< v, or a bound on it.
  double bound_ = 0;
};

/// The rule for column j beside the intercept alone, given only its variance in these units. A
/// whole centre and a range of 1 or more stand for the evidence that all its values are whole.
inline bool is_constant(const Standardisation& units, Index j, double variance,
                        const Rounding& rounding) {
  const double error = rounding.relative(j) * units.centre()[j] * units.scale()[j];
  if (variance > error * error) return false;
  return !(variance > 0 && units.scale()[j] <= 1 && rounding.is_exact(j, units.centre()[j]));
}

/// Which regressors to drop, and which to whiten.
class Collinearity {
 public:
  /// The regressors of `coordinates`, which are not whitened, have these weighted sums of squares
  /// over rows of this total weight. `rows` are those rows, or a sample of them.
  Collinearity(const Coordinates& coordinates, Array squares, double weight,
               const Rounding& rounding, const Source& rows)
      : coordinates_(coordinates),
        squares_(std::move(squares)),
        weight_(weight),
        rounding_(rounding),
        rows_(rows),
        dropped_(Mask::Constant(width(), false)) {}

  /// Whether the factor of their penalised Gram matrix shows that all can stay as they are, apart
  /// from those that are 0 and that it has dropped itself.
  bool is_settled_by(const Cholesky& gram) const {
    for (const Index j : marked(gram.dropped())) {
      if (squares_[j] > 0) return false;
    }
    return !is_doubtful(gram.lower().transpose());
  }

  /// The columns that a Gram matrix cannot tell from earlier ones, by its factor.
  Mask unresolved_by(const Cholesky& gram) const {
    constexpr double least_own = 1e-6;  // Its square leaves the factor four digits.
    const Matrix factor = gram.lower().transpose();
    ExplainedTest test(errors_of(factor, least_own, exact_columns()));
    Mask unresolved = gram.dropped();
    for (Index j = 0; j < width(); ++j) unresolved[j] = test.explains(factor, j) || unresolved[j];
    return unresolved;
  }

  /// Takes the factor of a Gram matrix that has rightly dropped every such column.
  void settle(const Cholesky& gram) {
    dropped_ = gram.dropped();
    Matrix factor = gram.lower().transpose();
    whiten(factor, Array::Zero(width()));
  }

  /// Takes R from a QR decomposition, perhaps with more columns after the regressors. It becomes
  /// that of the whitened ones, with the identity's row and column for each that is dropped.
  void settle(Matrix& factor) {
    if (!is_doubtful(factor)) return;
    Array bounds = Array::Zero(width());
    const Array noise = qr_resolution * lengths(factor, factor.cols());
    ExplainedTest test(errors_of(factor, qr_resolution, exact_columns()));
    for (Index j = 0; j < width(); ++j) {
      if (!test.explains(factor, j)) continue;
      poll_interrupt();
      bounds[j] = test.bound();
      drop(factor, j, noise);
    }
    whiten(factor, bounds);
  }

  const Mask& dropped() const { return dropped_; }
  const Whitening& whitening() const { return whitening_; }

 private:
  /// Of a column's length: the errors of a QR decomposition over very many rows.
  static constexpr double qr_resolution = 1e3 * epsilon;

  /// Likewise. A Gram matrix squares it, and still leaves its inverse half of a double's digits.
  static constexpr double gram_resolution = 1e-4;

  Index width() const { return squares_.size(); }
  Index lead() const { return Index{coordinates_.spec().intercept}; }

  static Array lengths(const Matrix& factor, Index count) {
    Array result(count);
    for (Index j = 0; j < count; ++j) {
      result[j] = std::sqrt(kernel.dot(&factor(0, j), &factor(0, j), j + 1));
    }
    return result;
  }

  /// e: the errors of the decomposition, and those of the raw values unless they are `exact`. A raw
  /// column is z_j + c_j times the ones, which changes the first entry of its column of R.
  Array errors_of(const Matrix& factor, double resolution, const Mask& exact) const {
    const Standardisation& units = coordinates_.standardisation();
    Array errors = lengths(factor, width());
    errors *= resolution;
    for (Index j = lead(), column = 0; j < width(); ++j, ++column) {
      if (squares_[j] == 0 || (exact.size() > 0 && exact[column])) continue;
      const double shift = units.centre()[column] * units.scale()[column] * factor(0, 0);
      const double first = lead() > 0 ? factor(0, j) : 0;
      const double rest = std::sqrt(std::max(squares_[j] - first * first, 0.0));
      errors[j] += rounding_.relative(column) * std::hypot(first + shift, rest);
    }
    return errors;
  }

  /// Whether some column may have to be dropped or whitened.
  bool is_doubtful(const Matrix& factor) const {
    return ExplainedTest(errors_of(factor, gram_resolution, {})).explains_any(factor);
  }

  Mask exact_columns() const {
    const Specification spec = coordinates_.spec().with(rows_.layout());
    Mask exact = Mask::Constant(width() - lead(), true);
    rows_.for_each([&](const Block& block, Index /*number*/) {
      for (Index column = 0; column < spec.dense_features(); ++column) {
        const Index j = spec.variable_of(column);
        for (Index i = 0; exact[j] && i < block.rows(); ++i) {
          exact[j] = rounding_.is_exact(j, block.values(i, column));
        }
      }
      for (Index k = 0; k < block.sparse.entries(block.rows()); ++k) {
        const Index e = block.sparse.starts[0] + k;
        const Index j = spec.layout->feature_of(block.sparse.columns[e]);
        exact[j] = exact[j] && rounding_.is_exact(j, block.sparse.values[e]);
      }
    });
    return exact;
  }

  /// What the later columns had along own_j goes back to them, unless it is all `noise`, as it is
  /// once the rows have run out.
  void drop(Matrix& factor, Index j, const Array& noise) {
    dropped_[j] = true;
    Matrix rest(1, factor.cols());
    for (Index k = 0; k < factor.cols(); ++k) rest(0, k) = std::exchange(factor(j, k), 0);
    rest(0, j) = 0;
    if ((Array::Map(rest.data(), rest.size()).abs() > noise).any()) absorb_rows(factor, rest);
    factor(j, j) = 1;
  }

  /// A dropped column is replaced by its residual too, in a unit that makes it nearly 0. Should
  /// later rows give it something of its own, sums over the earlier ones then have digits there.
  void whiten(Matrix& factor, const Array& bounds) {
    constexpr double nearly_zero = 1e-6;
    const double root_weight = std::sqrt(weight_);
    ExplainedTest test(gram_resolution * lengths(factor, width()));
    for (Index j = 0; j < width(); ++j) {
      if (!dropped_[j] && !test.explains(factor, j)) continue;
      poll_interrupt();
      const double unit =
          (dropped_[j] ? bounds[j] / nearly_zero : std::abs(factor(j, j))) / root_weight;
      if (unit > 0) whitening_.replace(width(), ExplainedTest::mix(factor, j), unit);
      std::fill_n(&factor(0, j), j, 0.0);
      if (dropped_[j]) continue;
      factor(j, j) /= unit;
      test.restart(factor, j, gram_resolution);
    }
  }

  const Coordinates& coordinates_;
  Array squares_;
  double weight_;
  const Rounding& rounding_;
  const Source& rows_;
  Mask dropped_;
  Whitening whitening_;
};

}  // namespace sacpp::detail
