#pragma once

#include <optional>

#include "sacpp/detail/fits/newton.hpp"
#include "sacpp/detail/fits/preprocessing.hpp"
#include "sacpp/detail/fits/weiszfeld.hpp"

namespace sacpp::detail {

/// Minimises a problem by the solver for its kind of objective.
inline Solution minimise(const Problem& problem, const std::optional<Vector>& start,
                         Precision precision) {
  const Vector zero = Vector::Zero(problem.size());
  switch (problem.objective.kind()) {
    case Objective::Kind::quadratic:
      return solve_normal_equations(problem, start.value_or(zero));
    case Objective::Kind::piecewise_linear:
      return PreprocessedFit(problem).solve(start, precision);
    case Objective::Kind::distance:
      return WeiszfeldFit(problem, start ? *start : zero,
                          weiszfeld_tolerance_for(precision, problem.effective_rows),
                          weiszfeld_iterations)
          .solution();
    case Objective::Kind::smooth:
      break;
  }
  if (start) {
    Solution warm = NewtonFit::run(problem, *start, precision);
    if (warm.converged) return warm;
  }
  return NewtonFit::run(problem, problem.flat_start, precision);
}

/// A parameter of other coordinates, as a start for this problem.
inline Vector start_from(const Vector& theta, const Coordinates& from, const Problem& problem) {
  Vector start = CoordinateChange(from, problem.coordinates).parameter(theta);
  for (const Index j : marked(problem.collinear)) start[j] = 0;
  return start;
}

}  // namespace sacpp::detail
