#pragma once

#include <utility>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"

namespace sacpp {

struct Descent {
  Vector theta;
  Count iterations = 0;
  bool converged = false;
};

/// theta -= step(t) * gradient(theta), projected, until a step is shorter than `tolerance` times
/// the step size and the first gradient's length.
template <class Gradient>
Descent gradient_descent(const Gradient& gradient, Vector theta0, PowerStep step,
                         Count max_iterations = 10'000, double tolerance = 1e-10,
                         Bounds bounds = {}) {
  require(tolerance >= 0, "tol must not be negative, got ", tolerance);
  detail::RobbinsMonro solver(std::move(theta0), step, false, std::move(bounds));
  double first_length = 0;
  while (solver.steps() < max_iterations) {
    poll_interrupt();
    const Vector before = solver.theta();
    const Vector slope = gradient(before);
    require(slope.size() == before.size(), "gradient must return ", before.size(), " values, got ",
            slope.size());
    if (solver.steps() == 0) {
      require(all_finite(slope), "gradient returned NaN or infinity at theta0");
      first_length = slope.hypotNorm();
    }
    const double gain = solver.gain();
    solver.step(gain, slope.data());
    require<DivergenceError>(all_finite(solver.theta()), "gradient descent diverged at step ",
                             solver.steps(), ": use a smaller step");
    if ((solver.theta() - before).hypotNorm() <= tolerance * gain * first_length) {
      return {solver.theta(), solver.steps(), true};
    }
  }
  return {solver.theta(), solver.steps(), false};
}

}  // namespace sacpp
