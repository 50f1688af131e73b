#pragma once

#include "sacpp/detail/roots/draws.hpp"
#include "sacpp/detail/roots/local_solver.hpp"

namespace sacpp::theory {

/// J^-1 Sigma J^-T: the covariance of the normal limit of sqrt(n) (estimate - root), for the
/// M-estimate and for averaged iterates. The slope J and Sigma = Cov H are measured on the rows of
/// x, at their own root, which is sought from `theta0`. The finite differences span several
/// standard errors, so H may be an indicator.
inline Matrix asymptotic_covariance(const Field& field, const RowMatrix& x, const Vector& theta0) {
  RootOptions options;
  options.theta0 = theta0;
  options.validate();
  const Shape shape = detail::shape_with({}, Draws(x), x.rows(), field, options);
  require(shape.theta <= 200, "theta can have at most 200 entries, got ", shape.theta);
  require(x.rows() > 2 * shape.theta, "x needs more than ", 2 * shape.theta, " rows, got ",
          x.rows());
  detail::StoredSample sample(field, shape, x.data(), x.rows());
  detail::LocalSolver solver(Bounds(), 1);
  solver.settings = {5, 1.4};  // The slope is the result, so its steps are wide and held closely.
  detail::Linearization& model = solver.models[0];
  const Vector start = options.start(shape.theta);
  model.restart(start, detail::default_steps(start));
  solver.centre(sample, {0});
  if (!model.field.is_finite()) detail::throw_not_finite(start.data(), start.size());
  solver.solve(sample, {0});
  require(!model.search.failed && !model.search.any_jump(),
          "on these rows the field has no root with a regular slope, so there is no normal limit");
  Matrix covariance = detail::sandwich(model.newton.inverse, model.field.covariance);
  covariance *= static_cast<double>(x.rows());
  return covariance;
}

}  // namespace sacpp::theory
