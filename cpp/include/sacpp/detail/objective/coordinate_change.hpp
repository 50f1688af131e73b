#pragma once

#include <limits>

#include "sacpp/detail/objective/coordinates.hpp"
#include "sacpp/detail/objective/quadratic.hpp"

namespace sacpp::detail {

/// A change of coordinates. If regressors become z'_j = a_j z_j + b_j and y' = u y + v, the same
/// fitted values need theta'_j = theta_j u / a_j and theta'_0 = u theta_0 + v - sum_j theta'_j b_j.
/// A shift of the offset comes off theta'_0. A location changes as a row does. The old whitening is
/// undone before that, and the new one applied after it. The new coordinates may have more levels,
/// whose regressors were 0 in the old rows.
class CoordinateChange {
 public:
  CoordinateChange(const Coordinates& from, const Coordinates& to)
      : spec_(to.spec()),
        old_width_(from.spec().width()),
        places_(places_of(from.spec(), spec_)),
        by_((places_.empty() ? from.standardisation()
                             : from.standardisation().placed_in(to.standardisation(), places_))
                .change_to(to.standardisation())),
        from_(from.whitening()),
        to_(to.whitening()),
        loss_factor_(to.loss_scale() / from.loss_scale()) {
    unit_ = by_.stretch[spec_.variables() - 1];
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
      theta[first] += by_.shift[spec_.variables() - 1];
      if (spec_.has_offset_column()) theta[first] -= by_.shift[spec_.features];
    }
    return theta;
  }

  /// Of a difference of two parameters.
  Vector difference(Vector step) const {
    from_.restore_coefficients(step.data(), step.size());
    if (!places_.empty()) step = placed(step);
    shift_intercepts(step.data());
    step = in_new_units(std::move(step));
    to_.whiten_coefficients(step.data(), step.size());
    return step;
  }

  /// `difference` in two parts, for new coordinates that have the same levels and are not whitened.
  /// Standard errors are found between them, since squares of new units could overflow. This part
  /// takes differences, one a column.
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
    sum.at = parameter(sum.at);
    const Matrix map = whitened_map();
    sum.gradient = gradients(sum.gradient, map);
    if (spec_.is_regression()) {
      mirror(sum.hessian);
      sum.hessian = regressor_sums(regressor_sums(sum.hessian, map).transpose(), map);
    }
    sum.hessian *= power_of_unit(spec_.degree() - 2);

    return sum;
  }

  /// Of gradients of such sums, one a column.
  Matrix gradients(Matrix sums) const { return gradients(std::move(sums), whitened_map()); }

 private:
  /// The new variable that each old one is; empty if they are the same.
  static Indices places_of(const Specification& from, const Specification& to) {
    if (!from.layout && !to.layout) return {};
    const auto feature = [&](Index id) { return to.layout ? to.layout->feature_of(id) : id; };
    const std::vector<int> ids = from.layout ? from.layout->ids() : std::vector<int>();
    Indices places(from.variables());
    for (Index j = 0; j < from.variables(); ++j) {
      places[j] =
          j >= from.features ? j - from.features + to.features : feature(from.layout ? ids[j] : j);
    }
    return places == first_indices(to.variables()) ? Indices() : places;
  }

  /// Each column has the old entries, for one or more predictors, and gets the new ones.
  Matrix placed(const Matrix& old) const {
    Matrix wider = Matrix::Zero(old.rows() / old_width_ * spec_.width(), old.cols());
    for (Index run = 0; run < old.size() / old_width_; ++run) {
      for (Index j = 0; j < old_width_; ++j) {
        const Index entry = j < lead() ? 0 : lead() + places_[j - lead()];
        wider(run * spec_.width() + entry) = old(run * old_width_ + j);
      }
    }
    return wider;
  }

  double power_of_unit(int power) const {
    constexpr double least_unit = 1e-300;  // That of a y which was constant may underflow.
    return loss_factor_ * std::pow(std::max(unit_, least_unit), power);
  }

  Matrix gradients(Matrix sums, const Matrix& map) const {
    if (spec_.is_regression()) sums = regressor_sums(std::move(sums), map);
    sums *= power_of_unit(spec_.degree() - 1);
    return sums;
  }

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
    Matrix map = regressor_sums(from_.to_standardised(old_width_), {});
    to_.whiten_sums(map);
    return map;
  }

  /// Each column is a weighted sum of the regressors, for each predictor.
  Matrix regressor_sums(Matrix sums, const Matrix& map) const {
    if (map.size() > 0) {
      const Matrix mapped =
          product(map, Matrix::Map(sums.data(), map.cols(), sums.size() / map.cols()));
      return Matrix::Map(mapped.data(), sums.rows() / old_width_ * spec_.width(), sums.cols());
    }
    if (!places_.empty()) sums = placed(sums);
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
  Index old_width_;
  Indices places_;
  Restandardisation by_;
  Whitening from_;
  Whitening to_;
  double loss_factor_;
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
