#pragma once

#include "sacpp/roots/local_solver.hpp"

namespace sacpp::theory {

/// J^-1 Sigma J^-T: the covariance of the normal limit of sqrt(n) (estimate - root), for the
/// M-estimate and for averaged iterates. The slope J and Sigma = Cov H are measured on the rows of
/// x, at their own root, which is sought from `theta0`. The finite differences span several
/// standard errors, so H may be an indicator.
inline Matrix asymptotic_covariance(const Field& field, const RowMatrix& x, const Vector& theta0) {
  RootOptions options;
  options.theta0 = theta0;
  options.validate();
  const Shape shape = shape_with({}, Draws(x), x.rows(), field, options);
  require(shape.theta <= 200, "theta can have at most 200 entries, got ", shape.theta);
  require(x.rows() > 2 * shape.theta, "x needs more than ", 2 * shape.theta, " rows, got ",
          x.rows());
  StoredTrial trial(field, shape, {{nullptr, nullptr, x.data(), x.rows()}});
  LocalSolver solver(Limits(Bounds(), shape.theta));
  solver.settings = {5, 1.4, false};
  Linearization& model = solver.models.emplace_back();
  const Vector start = options.start(shape.theta);
  model.restart(start, blind_probes(start));
  solver.centre(trial, {0});
  if (!all_finite(model.mean)) throw_not_finite(start);
  solver.solve(trial, {0});
  require(!model.failed && model.sloped && !model.any_pinned(),
          "on these rows the field has no root with a regular slope, so there is no normal limit");
  return static_cast<double>(x.rows()) * model.inverse * model.covariance *
         model.inverse.transpose();
}

}  // namespace sacpp::theory
