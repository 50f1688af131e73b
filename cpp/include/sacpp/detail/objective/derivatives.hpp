#pragma once

#include <vector>

#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/linalg/rows.hpp"
#include "sacpp/detail/objective/quadratic.hpp"

namespace sacpp::detail {

/// The derivatives in theta of the loss of each row of a block. With d the row's direction, its
/// gradient is g (x) d and its Hessian C (x) d d' + isotropic I, where (x) is Kronecker's product,
/// g has K entries and C is K by K. In a regression d holds the row's regressors.
///
/// The sums take a weight of any sign for each row; null means 1.
class Derivatives {
 public:
  Design directions;  ///< Its `width` regressors.
  Index width = 0;
  Index predictors = 1;
  Array gradient;  ///< g and C, laid out as a `Loss` gives them.
  Array curvature;
  Array isotropic;  ///< Empty for a regression.

  Array eta;  ///< A regression's linear predictors and y, in working units.
  Array y;
  Array residual;  ///< y - eta, or a distance; only where the loss has a kink.

  Index rows() const { return directions.rows(); }

  /// Sets `changes` to d'step_k for each row and predictor.
  void project(const Vector& step, Array& changes) const {
    changes.resize(rows() * predictors);
    for (Index k = 0; k < predictors; ++k) {
      directions.times(&step[k * width], width, &changes[k * rows()]);
    }
  }

  /// Adds C changes to `sums`, for each row.
  void add_curvature_times(const Array& changes, Array& sums) const {
    for (Index k = 0; k < predictors; ++k) {
      for (Index l = 0; l < predictors; ++l) {
        Array::Map(&sums[k * rows()], rows()) +=
            entry(curvature, k * predictors + l) * entry(changes, l);
      }
    }
  }

  /// The weighted sum of changes' C changes.
  double curvature_along(const Array& changes, const double* weights) const {
    double total = 0;
    for (Index k = 0; k < predictors; ++k) {
      for (Index l = 0; l < predictors; ++l) {
        const double* factors = weighted(&curvature[(k * predictors + l) * rows()], weights);
        total += kernel.dot(weighted(&changes[l * rows()], factors), &changes[k * rows()], rows());
      }
    }
    return total;
  }

  /// For each row, |g|^2 + `share` trace C: what it tells of eta, in the meat and in the bread.
  void information(double share, Array& out) const {
    const auto of = [&](Index k) {
      return entry(gradient, k).square() + share * entry(curvature, k * (predictors + 1));
    };
    out = of(0);
    for (Index k = 1; k < predictors; ++k) out += of(k);
  }

  /// Factors each row's g g' + C as L D L', and replaces C by L 1{D > least} L', which is flat just
  /// where the row tells nothing of eta. An entry of L counts only if L^2 D is above `least` too.
  void flatten_uninformed(double least) {
    const Index n = rows();
    Matrix lower(predictors, predictors);  // Row k of L is its column k.
    Vector pivots(predictors);
    Vector scaled(predictors);  // A row of L, times D.
    for (Index i = 0; i < n; ++i) {
      for (Index k = 0; k < predictors; ++k) {
        for (Index l = 0; l <= k; ++l) {
          const double rest = gradient[k * n + i] * gradient[l * n + i] +
                              curvature[(k * predictors + l) * n + i] -
                              (l > 0 ? kernel.dot(scaled.data(), &lower(0, l), l) : 0);
          if (l == k) pivots[k] = rest;
          const bool counts = pivots[l] > least && (l == k || rest * rest > least * pivots[l]);
          scaled[l] = counts ? rest : 0;
          lower(l, k) = counts ? rest / pivots[l] : 0;
        }
        for (Index l = 0; l <= k; ++l) {
          curvature[(k * predictors + l) * n + i] = curvature[(l * predictors + k) * n + i] =
              kernel.dot(&lower(0, k), &lower(0, l), l + 1);
        }
      }
    }
  }

  /// The weighted sum of each row's curvature along one predictor, or of its isotropic part.
  double total_curvature(const Block& block) const {
    if (isotropic.size() > 0) return block.weighted_sum(isotropic.data());
    double total = 0;
    for (Index k = 0; k < predictors; ++k) {
      total += block.weighted_sum(entry(curvature, k * (predictors + 1)).data());
    }
    return total / static_cast<double>(predictors);
  }

  void add_gradients(const double* weights, Vector& sum) const {
    for (Index k = 0; k < predictors; ++k) {
      directions.add_transposed_times(weighted(&gradient[k * rows()], weights), width,
                                      &sum[k * width]);
    }
  }

  /// Adds each row's to the column of its group.
  void add_gradients(const double* weights, const std::vector<int>& groups, Matrix& sums) const {
    const Matrix by_row = directions.dense_by_row(width);
    for (Index k = 0; k < predictors; ++k) {
      const double* const factors = weighted(&gradient[k * rows()], weights);
      for (Index i = 0; i < rows(); ++i) {
        double* const sum = &sums(k * width, groups[i]);
        for (Index j = 0; j < by_row.rows(); ++j)
          sum[directions.place(j)] += factors[i] * by_row(j, i);
      }
      directions.for_each_entry([&](Index i, Index j, double value) {
        sums(k * width + j, groups[i]) += factors[i] * value;
      });
    }
  }

  /// Adds to the lower triangle.
  void add_hessians(const double* weights, Matrix& sum, Digits digits = Digits::full) const {
    for (Index k = 0; k < predictors; ++k) {
      for (Index l = 0; l <= k; ++l) {
        add_block(k, l, weighted(&curvature[(k * predictors + l) * rows()], weights), sum, digits);
      }
    }
    if (isotropic.size() == 0) return;
    const double total = Array::Map(weighted(isotropic.data(), weights), rows()).sum();
    for (Index j = 0; j < width; ++j) sum(j, j) += total;
  }

  /// Adds each gradient times its transpose to the lower triangle.
  void add_outer_products(const double* weights, Matrix& sum) const {
    for (Index k = 0; k < predictors; ++k) {
      for (Index l = 0; l <= k; ++l) {
        const Array products = entry(gradient, k) * entry(gradient, l);
        add_block(k, l, weighted(products.data(), weights), sum, Digits::full);
      }
    }
  }

  /// Adds the rows' expansions, which are about the quadratic's own point.
  void add_expansions(const double* weights, Quadratic& sum, Digits digits = Digits::full) const {
    add_gradients(weights, sum.gradient);
    add_hessians(weights, sum.hessian, digits);
  }

  /// Under a log link, a row with y > 0 bounds eta on both sides, however small its y.
  void inform_by_positive_rows() {
    for (Index i = 0; i < rows(); ++i) curvature[i] = y[i] > 0 ? 1 : curvature[i];
  }

 private:
  Eigen::Map<const Array> entry(const Array& values, Index k) const {
    return {&values[k * rows()], rows()};
  }

  const double* weighted(const double* values, const double* weights) const {
    if (weights == nullptr) return values;
    weighted_ = Array::Map(values, rows()) * Array::Map(weights, rows());
    return weighted_.data();
  }

  /// Adds sum factor d d' to the block of predictors k and l. One off the diagonal is needed whole.
  void add_block(Index k, Index l, const double* factors, Matrix& sum, Digits digits) const {
    add_gram(directions, factors, strided(sum.block(k * width, l * width, width, width)), digits,
             k > l ? Triangle::both : Triangle::lower);
  }

  mutable Array weighted_;
};

}  // namespace sacpp::detail
