#pragma once

#include <algorithm>
#include <utility>

#include "sacpp/detail/chaos/bounds_fit.hpp"
#include "sacpp/detail/chaos/inner_solver.hpp"

namespace sacpp::detail {

/// The inner loop of `nested_monte_carlo`: the root of `inner` draws at each row of w. The draws
/// depend only on the seed. `margins` and `ridge` are as in a `Forecast`, or empty.
inline PointValues nested_roots(const RootProblem& problem, const LearnerSetup& setup,
                                const RowMatrix& w, Index inner, Matrix margins,
                                const Vector& ridge) {
  constexpr Index rows_a_call = 1 << 15;  // They stay in the cache.
  const RidgedField field(problem.field, ridge);
  Shape shape{0, 0, 0, w.cols()};
  PointValues roots;
  PointValues found;
  for (Index first = 0, count = 0; first < w.rows(); first += count) {
    count = std::min(std::max<Index>(rows_a_call / inner, 1), w.rows() - first);
    const Index rows = count * inner;
    Request request{stream_seed(setup.options.seed, SeedFamily::draws, first), rows,
                    RowMatrix(rows, shape.w), RowMatrix(rows, 0)};
    for (Index g = 0; g < count; ++g)
      repeat_row(&w(first + g, 0), shape.w, inner, &request.w(g * inner, 0));
    const RowMatrix nothing(rows, 0);
    const Draws draws =
        problem.simulator != nullptr ? problem.simulator->draw(std::move(request)) : Draws(nothing);
    shape = shape_with(shape, draws, rows, problem.field, setup.options);
    require(shape.theta <= most_measured_entries, "theta can have at most ", most_measured_entries,
            " entries, got ", shape.theta);
    if (first == 0) roots.reset(w.rows(), shape.theta);
    if (margins.size() == 0) margins.setZero(w.rows(), shape.theta);
    LocalSolver solver = inner_local_solver(setup, count);
    const Vector start = projected(solver.bounds(), setup.options.start(shape.theta));
    const Indices groups = first_indices(count);
    Runs runs(count);
    for (const Index g : groups) {
      runs[g] = {nullptr, &w(first + g, 0), draws.data + g * inner * draws.cols, inner};
      solver.models[g].restart(start, default_steps(start));
    }
    StoredSample sample(field, shape, std::move(runs));
    solver.centre(sample, groups);
    for (const Linearization& model : solver.models) {
      if (!model.field.is_finite()) throw_not_finite(start.data(), start.size());
    }
    solver.solve(sample, groups);
    for (const Index g : groups) {
      const Linearization& model = solver.models[g];
      if (model.search.failed ||
          !write_newton_value(model, model.slope.known ? model.slope.matrix : Matrix(),
                              solver.bounds(), margins, first + g, found)) {
        throw DivergenceError(message("the ", inner, " draws at w = ",
                                      point_text(&w(first + g, 0), shape.w), " have no root"));
      }
      roots.copy_row(found, 0, first + g);
    }
  }
  return roots;
}

}  // namespace sacpp::detail
