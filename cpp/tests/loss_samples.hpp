#pragma once

#include <utility>

#include "check.hpp"
#include "own_losses.hpp"
#include "sacpp/detail/linalg/square.hpp"
#include "sacpp/estimators/regression.hpp"

// Simulated regressions, and their fits by Newton's method in plain loops.

namespace own_losses {

using sacpp::Vector;

struct Sample {
  Matrix x;
  Vector y;
  Vector offset = {};  ///< Empty if there is none, as are the weights.
  Vector weights = {};

  sacpp::Table table(Index first, Index count) const {
    sacpp::Table rows{{x.middleRows(first, count)}, y.segment(first, count)};
    if (weights.size() > 0) rows.weights = weights.segment(first, count);
    if (offset.size() > 0) rows.offset = offset.segment(first, count);
    return rows;
  }

  sacpp::Table table() const { return table(0, y.size()); }
};

/// y at the level u of its law, given its mean or the classes' probabilities in a row of `fitted`.
inline double response(const Matrix& fitted, Index row, double u) {
  const double first = fitted(row, 0);
  if (fitted.cols() == 3) return u < first ? 0 : u < first + fitted(row, 1) ? 1 : 2;
  double count = 0;
  for (double mass = std::exp(-first); (u -= mass) > 0;) mass *= first / ++count;
  return count;
}

/// Two correlated regressors that are neither centred nor of one size.
inline Sample simulate(const sacpp::Loss& loss, Index rows, bool with_offset = false) {
  sacpp::Random random(rows);
  Sample sample{Matrix(rows, 2), Vector(rows), Vector::Zero(with_offset ? rows : 0)};
  Matrix eta(rows, loss.properties().predictors);
  for (Index i = 0; i < rows; ++i) {
    const double a = sample.x(i, 0) = 2 * random.uniform() - 0.5;
    const double b = sample.x(i, 1) = 4 * random.uniform() - 1.5 + a / 2;
    const double offset = with_offset ? sample.offset[i] = random.uniform() - a / 2 : 0;
    eta(i, 0) = 0.2 + 0.6 * a - 0.3 * b + offset;
    if (eta.cols() == 2) eta(i, 1) = -0.3 - 0.5 * a + 0.4 * b + offset;
  }
  const Matrix fitted = loss.inverse_link(eta);
  for (Index i = 0; i < rows; ++i) sample.y[i] = response(fitted, i, random.uniform());
  return sample;
}

/// The summed loss's derivatives at theta, for a model with an intercept.
struct PlainSums {
  Vector gradient;
  Matrix hessian;
  Matrix meat;

  PlainSums(const sacpp::Loss& loss, const Sample& sample, const Vector& theta)
      : gradient(Vector::Zero(theta.size())),
        hessian(Matrix::Zero(theta.size(), theta.size())),
        meat(hessian) {
    const Index n = sample.y.size();
    const Index width = sample.x.cols() + 1;
    const Index predictors = theta.size() / width;
    Matrix design = Matrix::Ones(n, width);
    design.rightCols(width - 1) = sample.x;
    const auto z = [&](Index entry) { return &design(0, entry % width); };
    Array eta = Array::Zero(n * predictors);
    for (Index a = 0; a < theta.size(); ++a) {
      Array::Map(&eta[a / width * n], n) += theta[a] * Array::Map(z(a), n);
    }
    for (Index k = 0; sample.offset.size() > 0 && k < predictors; ++k) {
      Vector::Map(&eta[k * n], n) += sample.offset;
    }
    Array first(eta.size());
    Array second(eta.size() * predictors);
    loss.derivatives(eta, sample.y, first, second);
    const Vector weights = sample.weights.size() > 0 ? sample.weights : Vector::Ones(n);
    const auto sum = [&, w = weights.data()](const double* u, const double* v, const double* r,
                                             const double* s) {
      double total = 0;
      for (Index i = 0; i < n; ++i) total += w[i] * u[i] * v[i] * r[i] * s[i];
      return total;
    };
    for (Index a = 0; a < theta.size(); ++a) {
      const double* const g = &first[a / width * n];
      gradient[a] = sum(z(a), z(0), g, z(0));
      for (Index b = 0; b < theta.size(); ++b) {
        hessian(a, b) = sum(z(a), z(b), &second[(a / width * predictors + b / width) * n], z(0));
        meat(a, b) = sum(z(a), z(b), g, &first[b / width * n]);
      }
    }
  }
};

struct PlainFit {
  Vector estimate;
  Vector classical;  ///< Standard errors.
  Vector sandwich;

  PlainFit(const sacpp::Loss& loss, const Sample& sample, double penalty = 0) {
    const Index width = sample.x.cols() + 1;
    const Index size = width * loss.properties().predictors;
    estimate = classical = sandwich = Vector::Zero(size);
    for (double length = 1; length > 1e-10;) {
      PlainSums sums(loss, sample, estimate);
      Matrix penalised = sums.hessian;
      for (Index j = 0; j < size; ++j) {
        if (j % width == 0) continue;
        sums.gradient[j] += penalty * estimate[j];
        penalised(j, j) += penalty;
      }
      Matrix bread;
      CHECK(sacpp::detail::invert(penalised, bread));
      const Vector step = sacpp::detail::times(bread, sums.gradient);
      estimate -= step;
      length = step.norm();
      for (Index j = 0; j < size; ++j) {
        const Vector row = bread.col(j);
        classical[j] = std::sqrt(row.dot(sacpp::detail::times(sums.hessian, row)));
        sandwich[j] = std::sqrt(row.dot(sacpp::detail::times(sums.meat, row)));
      }
    }
  }
};

/// The largest difference of two vectors, in the units of a third. NaN if any entry is.
inline double distance(const Vector& one, const Vector& other, const Vector& units) {
  return ((one - other).array() / units.array()).abs().maxCoeff<Eigen::PropagateNaN>();
}

}  // namespace own_losses
