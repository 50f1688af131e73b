#pragma once

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>

#include "sacpp/chaos/assemble.hpp"
#include "sacpp/roots/local_solver.hpp"

namespace sacpp {

/// The double Monte Carlo that the learner replaces: draws `outer` values of w, solves the sample
/// equation of `inner` draws at each, and regresses the roots on the terms by least squares. Those
/// are fixed by `setup.truncation` or, with none, chosen by the data. The errors leave out the bias
/// of the inner roots, which is of order 1 / inner.
inline ChaosExpansion nested_monte_carlo(const RootProblem& problem, const LearnerSetup& setup,
                                         Index outer, Index inner) {
  setup.validate();
  const Inputs& inputs = setup.inputs;
  const RootOptions& options = setup.options;
  require(outer >= 2 && outer <= 1 << 22, "n_outer must be from 2 to 2**22, got ", outer);
  require(inner >= 1 && inner <= 1 << 26, "n_inner must be from 1 to 2**26, got ", inner);
  const Terms fixed =
      setup.truncation ? first_terms(inputs, setup.terms_at(*setup.truncation, 1)) : Terms();
  require(3 * length(fixed) <= 2 * outer && outer * length(fixed) <= 1 << 27,
          "n_outer must be at least 1.5 times the terms, and their product at most 2**27");
  Random random(stream_seed(options.seed, SeedFamily::inputs, 0));
  RowMatrix w(outer, inputs.size());
  std::generate_n(w.data(), w.size(), [&] { return random.uniform(); });
  w = inputs.quantile(w);

  Shape shape{0, 0, 0, inputs.size()};
  std::optional<LocalSolver> solver;
  Matrix roots;
  Vector start;
  for (Index first = 0, count = 0; first < outer; first += count) {
    count = std::min(std::max<Index>((1 << 15) / inner, 1), outer - first);
    Request request{stream_seed(options.seed, SeedFamily::draws, first), count * inner,
                    RowMatrix(count * inner, shape.w), RowMatrix(count * inner, 0)};
    for (Index g = 0; g < count; ++g)
      request.w.middleRows(g * inner, inner).rowwise() = w.row(first + g);
    const RowMatrix nothing(count * inner, 0);
    const Draws draws =
        problem.simulator != nullptr ? problem.simulator->draw(std::move(request)) : Draws(nothing);
    shape = shape_with(shape, draws, count * inner, problem.field, options);
    if (!solver) {
      require(shape.theta <= most_measured_entries, "theta can have at most ",
              most_measured_entries, " entries, got ", shape.theta);
      solver.emplace(setup.limits(shape.theta));
      solver->models.resize(count);
      roots.resize(outer, shape.theta);
      start = solver->limits().clip(options.start(shape.theta));
    }
    Runs runs;
    Indices groups(count);
    std::iota(groups.begin(), groups.end(), 0);
    for (const Index g : groups) {
      runs.push_back({nullptr, &w(first + g, 0), draws.data + g * inner * draws.cols, inner});
      solver->models[g].restart(start, blind_probes(start));
    }
    StoredTrial trial(problem.field, shape, std::move(runs));
    solver->centre(trial, groups);
    for (const Index g : groups) {
      if (!all_finite(solver->models[g].mean)) throw_not_finite(start);
    }
    solver->solve(trial, groups);
    for (const Index g : groups) {
      const Linearization& model = solver->models[g];
      require<DivergenceError>(!model.failed, "the ", inner, " draws at w = ", w.row(first + g),
                               " have no root");
      roots.row(first + g) = model.theta - model.inverse * model.mean;
    }
  }

  TermValues values(inputs);
  values.move_to(w);
  const Array ones = Array::Ones(outer);
  std::deque<SparseFit> fits;
  std::vector<const SparseFit*> entries(shape.theta);
  for (Index j = 0; j < shape.theta; ++j) {
    entries[j] =
        &fits.emplace_back(inputs, values, roots.col(j), ones, ones, fixed,
                           fixed.empty() ? SparseFit::Settings()
                                         : SparseFit::Settings{length(fixed), 0, infinity, true});
  }
  ChaosExpansion expansion = assemble(setup, entries, fixed, ones, Vector::Zero(shape.theta));
  expansion.n_draws = outer * inner;
  return expansion;
}

}  // namespace sacpp
