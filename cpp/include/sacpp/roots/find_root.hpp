#pragma once

#include "sacpp/detail/roots/newton_root.hpp"
#include "sacpp/detail/roots/textbook_root.hpp"
#include "sacpp/roots/root.hpp"

namespace sacpp {

/// Solves E H(theta, X) = 0 with at most `n_draws` draws. It keeps no state, so threads may run
/// many at once, each with its own simulator.
inline Root find_root(const RootProblem& problem, Count n_draws, const RootOptions& options = {}) {
  options.validate();
  require(n_draws >= 1, "n_draws must be at least 1, got ", n_draws);
  require((problem.simulator != nullptr) != (problem.transition != nullptr),
          "give either sample or transition");
  if (options.method == Method::newton) return detail::NewtonRoot(problem, options).run(n_draws);
  return detail::TextbookRoot(problem, options, n_draws).run();
}

}  // namespace sacpp
