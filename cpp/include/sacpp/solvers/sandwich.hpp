#pragma once

#include <cmath>
#include <vector>

#include "sacpp/fields/distance.hpp"
#include "sacpp/fields/logistic.hpp"
#include "sacpp/fields/pinball.hpp"
#include "sacpp/solvers/problem.hpp"
#include "sacpp/solvers/result.hpp"

namespace sacpp {

/// The sums behind the covariance J^-1 Sigma J^-1 of an M-estimate.
struct Sandwich {
  Matrix hessian;  ///< J
  Matrix meat;     ///< Sigma, the sum of the gradients' outer products.
  Vector gradient;
  double curvature = 0;        ///< The rows' summed curvature.
  double slope = 0;            ///< Their summed absolute slope.
  double flattest = infinity;  ///< Their least absolute slope.

  explicit Sandwich(Index size)
      : hessian(Matrix::Zero(size, size)), meat(hessian), gradient(Vector::Zero(size)) {}

  template <class Field>
  static Sandwich at(const Field& field, const FramedRows& rows, const fields::Point& point) {
    const auto add = [&](Sandwich& sum, const Block& block, const Design& design,
                         fields::Terms& terms) {
      field.expand(design, point, terms);
      const Design& directions = terms.directions;
      const Array weights = row_weights(block);
      sum.flattest = std::min(sum.flattest, terms.slope.abs().minCoeff());
      sum.slope += (weights * terms.slope.abs()).sum();
      const Array pulls = weights * terms.slope;
      directions.add_transposed_times(pulls.data(), sum.gradient);
      terms.slope *= pulls;
      terms.curvature *= weights;
      sum.curvature += terms.curvature.sum();
      add_gram(directions, terms.slope.data(), sum.meat);
      add_gram(directions, terms.curvature.data(), sum.hessian);
      if (terms.isotropic.size() > 0) {
        sum.hessian.diagonal().array() += (weights * terms.isotropic).sum();
      }
    };
    Sandwich sums = rows.reduce(Sandwich(rows.size()), add);
    mirror(sums.hessian);
    mirror(sums.meat);
    return sums;
  }

  void merge(const Sandwich& other) {
    hessian += other.hessian;
    meat += other.meat;
    gradient += other.gradient;
    curvature += other.curvature;
    slope += other.slope;
    flattest = std::min(flattest, other.flattest);
  }
};

/// What a field makes of its sums: the inverse of J, Sigma if the model is right, and the entries
/// that the rows leave unbounded.
struct Bread {
  Matrix inverse;
  Matrix classical_meat;
  std::vector<Index> separated;
};

namespace detail {

/// The raw entries that move along a direction in which `gram` is flat.
inline std::vector<Index> unbounded_entries(const Problem& problem, const Matrix& gram,
                                            const Cholesky& factor) {
  const Array sizes = problem.moments.diagonal().array().sqrt();
  Mask unbounded = Mask::Constant(problem.size(), false);
  for (const Index k : marked(factor.dropped() && !problem.collinear)) {
    Vector flat = -factor.solve(gram.col(k));
    flat[k] = 1;
    const Array effects = flat.array().abs() * sizes;
    flat = (effects > 1e-6 * effects.maxCoeff()).select(flat, 0.0);
    const Array raw = problem.coordinates.uncentre(flat).array().abs();
    unbounded = unbounded || raw > 1e-6 * flat.array().abs().max(1e-300);
  }
  return marked(unbounded);
}

}  // namespace detail

/// Rows that are fitted with certainty carry no information. Where the others leave a direction
/// free, the classes are separated along it.
inline Bread bread_of(const fields::Logistic& field, const Problem& problem,
                      const fields::Point& point, const Sandwich& sums) {
  const double certain = 1e-5 * std::clamp(4 * sums.slope / problem.weight, 1e-3, 1.0);
  const Matrix hessian = problem.penalised(sums.hessian);
  if (sums.flattest > certain) {
    return {Cholesky(hessian, problem.collinear).inverse(), sums.hessian, {}};
  }
  const Matrix informative = problem.penalised(
      problem.gram([&](const Block& block, const Design& design, fields::Terms& terms) -> Array {
        field.expand(design, point, terms);
        return (terms.slope.abs() > certain).select(row_weights(block), 0.0);
      }));
  const Cholesky factor(informative, problem.collinear);
  return {Cholesky(hessian, factor.dropped()).inverse(), sums.hessian,
          detail::unbounded_entries(problem, informative, factor)};
}

/// If every row lies on the plane there is no density, and no error either.
inline Bread bread_of(const fields::Pinball& field, const Problem& problem,
                      const fields::Point& point, const Sandwich& sums) {
  const Matrix classical_meat = field.level() * (1 - field.level()) * problem.moments;
  if (point.bandwidth == 0) return {0 * problem.moments, classical_meat, {}};
  // The floor keeps a direction that no row near the plane informs from passing for a known one.
  const Matrix floor = 1e-6 * sums.curvature / problem.weight * problem.moments;
  return {Cholesky(problem.penalised(sums.hessian + floor), problem.collinear).inverse(),
          classical_meat,
          {}};
}

/// When one direction holds nearly all the spread, the curvature along it is a density, which needs
/// the point's smoothing. Across it, smoothing would hide how few rows decide the median.
inline Bread bread_of(const fields::Distance& field, const Problem& problem,
                      const fields::Point& point, const Sandwich& sums) {
  const Index size = problem.size();
  Vector main = sums.meat.diagonal().cwiseSqrt() + sums.meat.col(0);
  for (int step = 0; step < 30; ++step) main = (sums.meat * main).normalized();
  if (main.dot(sums.meat * main) <= 0.9 * sums.meat.trace()) {
    return {Cholesky(sums.hessian).inverse(), sums.meat, {}};
  }
  const Matrix across = Matrix::Identity(size, size) - main * main.transpose();
  const Matrix sharp = Sandwich::at(field, problem, {point.theta}).hessian;
  const Matrix hessian =
      across * sharp * across + main.dot(sums.hessian * main) * main * main.transpose();
  return {Cholesky(hessian).inverse(), sums.meat, {}};
}

/// Summed gradients (one column a batch) of consecutive batches of rows, and the batches' sizes.
struct BatchScores {
  Matrix sums;
  Vector sizes;

  /// `influence` maps a sum of gradients to the change of theta that it causes.
  StandardErrors errors(const Coordinates& coordinates, const Matrix& influence) const {
    const Vector inverse_shares = sizes.sum() / sizes.array();
    StandardErrors result = batch_means_error(
        coordinates.uncentre(influence * sums * inverse_shares.asDiagonal()), sizes);
    result.values = coordinates.to_raw_units(result.values);
    return result;
  }
};

/// Gives the entries that the rows cannot settle their standard errors.
inline void mark_unsettled(Result& result, double weight) {
  const auto rank = static_cast<double>(result.estimate.size() - Index(result.collinear.size()));
  if (!(weight > rank) || !result.converged) result.errors.values.setConstant(undefined);
  for (const Index j : result.collinear) result.errors.values[j] = undefined;
  for (const Index j : result.separated) result.errors.values[j] = infinity;
}

}  // namespace sacpp
