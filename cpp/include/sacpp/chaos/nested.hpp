#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/assemble.hpp"
#include "sacpp/detail/chaos/nested_roots.hpp"

namespace sacpp {

/// The double Monte Carlo that the learner replaces: draws `outer` values of w, solves the sample
/// equation of `inner` draws at each, and regresses the roots on the terms by least squares. Those
/// are fixed by `setup.truncation` or, with none, chosen by the data. The errors leave out the bias
/// of the inner roots, which is of order 1 / inner.
///
/// If the roots are near a box or outside a ball, the same draws are made and solved again, with
/// what all the roots together say of the bounds.
inline ChaosExpansion nested_monte_carlo(const RootProblem& problem, const LearnerSetup& setup,
                                         Index outer, Index inner) {
  using namespace detail;
  setup.validate();
  const Inputs& inputs = setup.inputs;
  require(outer >= 2 && outer <= 1 << 22, "n_outer must be from 2 to 2**22, got ", outer);
  require(inner >= 1 && inner <= 1 << 26, "n_inner must be from 1 to 2**26, got ", inner);
  const Terms fixed =
      setup.truncation ? first_terms(inputs, setup.terms_at(*setup.truncation, 1)) : Terms();
  require(3 * length(fixed) <= 2 * outer && outer * length(fixed) <= 1 << 27,
          "n_outer must be at least 1.5 times the terms, and their product at most 2**27");
  Random random(stream_seed(setup.options.seed, SeedFamily::inputs, 0));
  RowMatrix w(outer, inputs.size());
  std::generate_n(w.data(), w.size(), [&] { return random.uniform(); });
  w = inputs.quantile(w);
  TermValues values(inputs);
  values.move_to(w);
  const Array ones = Array::Constant(outer, 1);

  PointValues roots = nested_roots(problem, setup, w, inner, {}, {});
  if (is_bounded(setup.box())) {
    const Matrix margins = expected_margins(inputs, w, ones, ones, roots, values);
    if (std::count(margins.data(), margins.data() + margins.size(), 0.0) < margins.size()) {
      roots = nested_roots(problem, setup, w, inner, margins, {});
    }
  }
  std::vector<FittedEntry> entries(roots.entries());
  double lambda = 0;
  for (int step = 1;; ++step) {
    double squares = 0;
    for (Index j = 0; j < roots.entries(); ++j) {
      entries[j] = ShrunkFit(inputs, values, column_of(roots.value, j), ones, ones, fixed,
                             SparseFit::Settings::for_terms(fixed))
                       .result();
      squares += entries[j].series.squared_norm();
    }
    if (setup.ball() == nullptr || step == most_multiplier_steps) break;
    const double norm = std::sqrt(squares);
    if (meets_radius(lambda, norm, setup.ball()->radius())) break;
    lambda = next_multiplier(roots, ones, lambda, norm, setup.ball()->radius());
    roots = nested_roots(problem, setup, w, inner, {}, ridge_of(roots, lambda));
  }
  ChaosExpansion expansion = assemble(setup, std::move(entries), fixed);
  expansion.n_draws = outer * inner;
  expansion.ascending = problem.field.ascending();
  return expansion;
}

}  // namespace sacpp
