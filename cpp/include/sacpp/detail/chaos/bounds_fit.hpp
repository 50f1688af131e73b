#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/chaos/point_values.hpp"
#include "sacpp/detail/chaos/scale_model.hpp"
#include "sacpp/detail/roots/root_errors.hpp"

// The constrained root as a function of w.
//
// A box bounds theta(w) at each w. An inner sample's own constrained root is biased near a bound,
// by a part of its own standard error, and no number of samples averages that out. So wherever a
// sample does not show clearly whether an entry is held, a regression of all the samples' margins
// decides.
//
// A ball bounds the coefficients, whose squared norm is E |theta(W)|^2. The constrained root
// therefore solves E H + lambda S theta = 0 at each w, with one lambda for all w. Each value is
// found at the lambda of its time, and is moved along its derivative to the latest.

namespace sacpp::detail {

/// H + ridge * theta, entry by entry.
class RidgedField final : public Field {
 public:
  RidgedField(const Field& field, const Vector& ridge) : field_(field), ridge_(ridge) {}

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    field_.evaluate(shape, runs, h);
    for (Index j = 0; j < ridge_.size(); ++j) {
      if (ridge_[j] == 0) continue;
      double* value = &h(0, j);
      for (const Run& run : runs) {
        for (Index i = 0; i < run.rows; ++i) *value++ += ridge_[j] * run.theta[j];
      }
    }
  }

 private:
  const Field& field_;
  const Vector& ridge_;
};

/// Whether a box is active, or may be, at some point from row `first` on.
inline bool box_is_near(const PointValues& values, Index first = 0) {
  for (Index j = 0; j < values.entries(); ++j) {
    for (Index i = first; i < values.rows(); ++i) {
      if (values.margin(i, j) < clear_margin) return true;
    }
  }
  return false;
}

/// The margins that a box is expected to have at the points of `at`, of which only the signs
/// matter. An entry whose latest samples were all clear gets 0. `sizes` are those of the inner
/// samples.
inline Matrix expected_margins(const Inputs& inputs, const RowMatrix& w, const Array& importance,
                               const Array& sizes, const PointValues& values, TermValues& at) {
  const Index count = std::min(values.rows(), RoughFit::most_points(inputs));
  Indices rows = first_indices(count);
  for (Index& row : rows) row += values.rows() - count;
  Matrix expected = Matrix::Zero(at.rows(), values.entries());
  Array per_draw(count), weights(count);
  for (Index j = 0; j < values.entries(); ++j) {
    bool unclear = false;
    for (Index k = 0; k < count; ++k) {
      unclear = unclear || std::abs(values.margin(rows[k], j)) < clear_margin;
      per_draw[k] = values.margin(rows[k], j) / std::sqrt(weights[k] = sizes[rows[k]]);
    }
    if (unclear)
      set_column(expected, j,
                 RoughFit(inputs, w, importance, rows, per_draw, weights).series.at(at).data());
  }
  return expected;
}

/// Moves a row to a lambda that is larger by `change`. For H = a (theta - root), the value is
/// root / (1 + lambda / |a|), which this follows exactly. Returns the size of the second-order
/// term, which is that of the error for other fields.
inline double move_multiplier(PointValues& values, Index row, double change) {
  constexpr double most_growth = 10;  // Of a value in one move, as lambda falls.
  const double norm = row_norm(values.value, row);
  if (change == 0 || norm == 0) return 0;
  const double relative = change * row_norm(values.sensitivity, row) / norm;
  const double factor = 1 / std::max(1 + relative, 1 / most_growth);
  for (Index j = 0; j < values.entries(); ++j) {
    values.value(row, j) += change * factor * values.sensitivity(row, j);
    for (Matrix* table : {&values.sensitivity, &values.variance, &values.half_variance}) {
      (*table)(row, j) *= factor * factor;
    }
  }
  return relative * relative * factor * norm;
}

/// One Newton step on 1 / norm = 1 / radius, where `norm` is that of the coefficients at `lambda`.
inline double next_multiplier(const PointValues& values, const Array& importance, double lambda,
                              double norm, double radius) {
  double square = 0;
  double fall = 0;
  for (Index j = 0; j < values.entries(); ++j) {
    for (Index i = 0; i < values.rows(); ++i) {
      square += importance[i] * values.value(i, j) * values.value(i, j);
      fall -= importance[i] * values.value(i, j) * values.sensitivity(i, j);
    }
  }
  return fall > 0 ? std::max(lambda + (norm / radius - 1) * square / fall, 0.0) : lambda;
}

/// Whether lambda is settled: the projection of the coefficients then moves them by 1e-6 at most.
inline bool meets_radius(double lambda, double norm, double radius) {
  return lambda == 0 ? norm <= radius : std::abs(norm / radius - 1) < 1e-6;
}

inline constexpr int most_multiplier_steps = 8;  ///< They converge fast, until the noise in a fit.

/// lambda S, where S holds the usual sign of each row's slope.
inline Vector ridge_of(const PointValues& values, double lambda) {
  Vector ridge(values.entries());
  for (Index j = 0; j < values.entries(); ++j) {
    ridge[j] = sum_of(column_of(values.slope, j)) < 0 ? -lambda : lambda;
  }
  return ridge;
}

inline double multiplier_of(const Vector& ridge) {
  return ridge.size() > 0 ? std::abs(ridge[0]) : 0;
}

}  // namespace sacpp::detail
