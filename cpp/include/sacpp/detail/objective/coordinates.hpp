#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/data/specification.hpp"
#include "sacpp/detail/data/standardisation.hpp"
#include "sacpp/detail/objective/quadratic.hpp"
#include "sacpp/detail/objective/whitening.hpp"

namespace sacpp::detail {

/// The coordinates that solvers work in: those of the parameter on standardised rows, whose
/// regressors are whitened if they are nearly collinear.
class Coordinates {
 public:
  Coordinates() = default;

  Coordinates(Specification spec, Standardisation standardisation)
      : spec_(std::move(spec)), standardisation_(std::move(standardisation)) {
    if (!spec_.is_regression()) standardisation_.make_isotropic();
    if (spec_.degree() == 0) standardisation_.leave_raw(spec_.columns() - 1);
    // An offset is centred, so that theta = 0 is a fair start in any unit of exposure.
    if (spec_.has_offset_column()) standardisation_.leave_unscaled(spec_.features);
  }

  /// Those that users see.
  static Coordinates raw(const Specification& spec) {
    return {spec, Standardisation(spec.columns())};
  }

  const Specification& spec() const { return spec_; }
  const Standardisation& standardisation() const { return standardisation_; }
  const Whitening& whitening() const { return whitening_; }
  Index size() const { return spec_.size(); }

  void whiten(Whitening whitening) { whitening_ = std::move(whitening); }

  /// A residual or a distance of 1 in raw units is this in working ones.
  double residual_scale() const { return standardisation_.scale()[spec_.columns() - 1]; }

  /// Makes `out` the rows' design: a column of ones for an intercept, and then the block's columns.
  void design(const Block& rows, Design& out) const {
    standardisation_.view(rows, spec_.intercept, out);
    whitening_.apply(out);
  }

  /// The diagonal Hessian of penalty * |raw coef|^2 / 2, before any whitening. A raw coefficient is
  /// theta_j s_j / s_y, and the working loss is s_y^degree times the raw one.
  Vector ridge(double penalty) const {
    constexpr double largest = 1e200;  // It holds a coefficient at 0, and sums of it stay finite.
    Vector diagonal = Vector::Zero(size());
    if (penalty == 0 || !spec_.is_regression()) return diagonal;
    const double unit = std::pow(residual_scale(), 2 - spec_.degree());
    for (Index entry = 0; entry < size(); ++entry) {
      const Index j = entry % spec_.width() - Index{spec_.intercept};
      if (j < 0) continue;
      const double scale = standardisation_.scale()[j];
      diagonal[entry] = std::min(scale / unit * scale * penalty, largest);
    }
    return diagonal;
  }

 private:
  Specification spec_;
  Standardisation standardisation_;
  Whitening whitening_;
};

/// A change of coordinates. If regressors become z'_j = a_j z_j + b_j and y' = u y + v, the same
/// fitted values need theta'_j = theta_j u / a_j and theta'_0 = u theta_0 + v - sum_j theta'_j b_j.
/// A shift of the offset comes off theta'_0. A location changes as a row does. The old whitening is
/// undone before that, and the new one applied after it.
class CoordinateChange {
 public:
  CoordinateChange(const Coordinates& from, const Coordinates& to)
      : spec_(from.spec()),
        by_(from.standardisation().change_to(to.standardisation())),
        from_(from.whitening()),
        to_(to.whitening()) {
    unit_ = by_.stretch[spec_.columns() - 1];
    constexpr double largest = std::numeric_limits<double>::max();
    factors_.setConstant(spec_.width(), unit_);
    intercept_row_.setZero(spec_.width());
    for (Index j = 0; spec_.is_regression() && j < spec_.features; ++j) {
      // A constant column's factors may overflow. Its coefficient is 0, and must stay so.
      const double inverse = std::min(1 / by_.stretch[j], largest);
      factors_[lead() + j] = std::fmin(unit_ / by_.stretch[j], largest);
      if (spec_.intercept)
        intercept_row_[1 + j] = std::clamp(-by_.shift[j] * inverse, -largest, largest);
    }
  }

  Vector parameter(Vector theta) const {
    theta = difference(std::move(theta));
    if (!spec_.is_regression()) theta += by_.shift.matrix();
    for (Index first = 0; spec_.intercept && first < theta.size(); first += spec_.width()) {
      theta[first] += by_.shift[spec_.columns() - 1];
      if (spec_.has_offset_column()) theta[first] -= by_.shift[spec_.features];
    }
    return theta;
  }

  /// Of a difference of two parameters.
  Vector difference(Vector step) const {
    from_.restore_coefficients(step.data(), step.size());
    shift_intercepts(step.data());
    step = in_new_units(std::move(step));
    to_.whiten_coefficients(step.data(), step.size());
    return step;
  }

  /// `difference` in two parts, for new coordinates that are not whitened. Standard errors are
  /// found between them, since squares of new units could overflow. This part takes differences,
  /// one a column.
  Matrix uncentred(Matrix steps) const {
    from_.restore_coefficients(steps.data(), steps.size());
    for (Index k = 0; k < steps.cols(); ++k) shift_intercepts(&steps(0, k));
    return steps;
  }

  Vector in_new_units(Vector values) const {
    for (Index first = 0; first < values.size(); first += spec_.width()) {
      Array::Map(&values[first], spec_.width()) *= factors_;
    }
    return values;
  }

  ExpansionPoint point(const ExpansionPoint& old) const {
    return {parameter(old.theta), old.trust_radius * unit_, old.bandwidth * unit_, old.compact,
            old.bulk_edge * unit_};
  }

  /// Of a sum of rows' losses, which the change multiplies by u^degree.
  Quadratic quadratic(Quadratic sum) const {
    constexpr double least_unit = 1e-300;  // That of a y which was constant may underflow.
    const double unit = std::max(unit_, least_unit);
    sum.at = parameter(sum.at);
    if (spec_.is_regression()) {
      const Matrix map = whitened_map();
      sum.gradient = regressor_sums(sum.gradient, map);
      mirror(sum.hessian);
      sum.hessian = regressor_sums(regressor_sums(sum.hessian, map).transpose(), map);
    }
    sum.gradient *= std::pow(unit, spec_.degree() - 1);
    sum.hessian *= std::pow(unit, spec_.degree() - 2);
    return sum;
  }

 private:
  Index lead() const { return Index{spec_.intercept}; }

  void shift_intercepts(double* step) const {
    for (Index first = 0; spec_.intercept && first < spec_.size(); first += spec_.width()) {
      step[first] += kernel.dot(intercept_row_.data() + 1, step + first + 1, spec_.features);
    }
  }

  /// The matrix that takes old regressors to new ones, if either are whitened. A Hessian must go in
  /// one step: it would lose its digits in the coordinates between.
  Matrix whitened_map() const {
    if (from_.empty() && to_.empty()) return {};
    Matrix map = regressor_sums(from_.to_standardised(spec_.width()), {});
    to_.whiten_sums(map);
    return map;
  }

  /// Each column is a weighted sum of the regressors, for each predictor.
  Matrix regressor_sums(Matrix sums, const Matrix& map) const {
    if (map.size() > 0) {
      const Matrix mapped =
          product(map, Matrix::Map(sums.data(), map.cols(), sums.size() / map.cols()));
      std::copy_n(mapped.data(), mapped.size(), sums.data());
      return sums;
    }
    for (Index first = 0; first < sums.size(); first += spec_.width()) {
      double* const sum = sums.data() + first;
      const double of_ones = spec_.intercept ? sum[0] : 0;
      for (Index j = 0; j < spec_.features; ++j) {
        sum[lead() + j] = by_.stretch[j] * sum[lead() + j] + by_.shift[j] * of_ones;
      }
    }
    return sums;
  }

  Specification spec_;
  Restandardisation by_;
  Whitening from_;
  Whitening to_;
  double unit_;          ///< u
  Array factors_;        ///< u / a_j
  Array intercept_row_;  ///< -b_j / a_j
};

inline CoordinateChange to_raw(const Coordinates& from) {
  return {from, Coordinates::raw(from.spec())};
}

inline CoordinateChange from_raw(const Coordinates& to) {
  return {Coordinates::raw(to.spec()), to};
}

}  // namespace sacpp::detail
