#pragma once

#include "sacpp/detail/base/indices.hpp"

namespace sacpp::detail {

/// Numbered systems of equations that Newton's method solves side by side, so that one call of a
/// costly field can serve them all. Each keeps its own theta.
class NewtonSystems {
 public:
  virtual ~NewtonSystems() = default;

  /// Finds the Newton step of each system, and returns those that are not solved yet.
  virtual Indices find_steps(const Indices& open) = 0;

  /// Moves each system to theta + share * step if that lowers its merit function: a loss, or a
  /// norm of the equations. Returns those that want a shorter step.
  virtual Indices try_steps(const Indices& open, double share) = 0;

  /// Ends an iteration, in which no step helped the `stuck` systems. Returns those that go on.
  virtual Indices after_steps(const Indices& open, const Indices& stuck) = 0;
};

/// Newton's method with backtracking. A step is tried whole, halved twice, and then quartered until
/// it is less than `least_share` of itself: a near miss loses little, and a wild one ends soon.
inline void damped_newton(NewtonSystems& systems, Indices open, int iterations,
                          double least_share) {
  for (; iterations > 0 && !open.empty(); --iterations) {
    open = systems.find_steps(open);
    Indices stuck = open;
    for (double share = 1; share >= least_share && !stuck.empty(); share /= share > 0.25 ? 2 : 4) {
      stuck = systems.try_steps(stuck, share);
    }
    if (!open.empty()) open = systems.after_steps(open, stuck);
  }
}

/// One system alone.
class NewtonSystem : private NewtonSystems {
 public:
  void solve(int iterations, double least_share) {
    damped_newton(*this, {0}, iterations, least_share);
  }

 private:
  /// False if there is no step to take.
  virtual bool find_step() = 0;

  /// False if it wants a shorter step.
  virtual bool try_step(double share) = 0;

  /// Whether it has another way on when no step helps.
  virtual bool goes_on_when_stuck() const { return false; }

  Indices find_steps(const Indices& open) final { return find_step() ? open : Indices(); }

  Indices try_steps(const Indices& open, double share) final {
    return try_step(share) ? Indices() : open;
  }

  Indices after_steps(const Indices& open, const Indices& stuck) final {
    return stuck.empty() || goes_on_when_stuck() ? open : Indices();
  }
};

}  // namespace sacpp::detail
