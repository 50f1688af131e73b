#pragma once

#include "sacpp/detail/roots/chain_root.hpp"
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
  require(!problem.omit_failed || problem.transition == nullptr,
          "nan_policy=\"omit\" needs a sample: a chain cannot go on from a state that failed");
  Root root;
  if (options.method != Method::newton) {
    root = detail::TextbookRoot(problem, options, n_draws).run();
  } else if (problem.transition != nullptr) {
    root = detail::ChainRoot(problem, options, n_draws).run(n_draws);
  } else {
    detail::DrawSource source(problem, options);
    root = detail::NewtonRoot(source, problem, options, n_draws).run();
  }
  detail::rearrange(problem.field.ascending(), root.estimate.data());
  root.trace.add(root.n_draws, root.estimate, root.std_error);
  return root;
}

}  // namespace sacpp
