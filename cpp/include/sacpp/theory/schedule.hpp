#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "sacpp/theory/bounds.hpp"

namespace sacpp::theory {

/// The chaos learner with steps t^-a, truncation t^b and batches t^p, on a problem whose
/// coefficients past L have squares that sum to O(L^-decay), and a basis whose first L squares sum
/// to O(L^q) at worst.
struct Schedule {
  double a;
  double b;
  double p;
  double decay;
  double q;
};

struct Condition {
  std::string name;
  std::string formula;
  bool holds;
  std::string reason;
};

/// The sufficient conditions for convergence, and the open range of b that they allow.
struct ScheduleCheck {
  std::vector<Condition> conditions;
  double b_low;
  double b_high;
  double a_low;  ///< Some b is allowed for each a above this, up to 1.
};

inline ScheduleCheck check_schedule(const Schedule& schedule) {
  const auto [a, b, p, decay, q] = schedule;
  detail::require_not_negative(a, "a");
  detail::require_not_negative(b, "b");
  detail::require_not_negative(p, "p");
  require(decay > 0, "decay must be positive, got ", decay);
  require(q >= 1, "q is at least 1 for an orthonormal basis, got ", q);
  ScheduleCheck check{
      {}, std::max(2 * (1 - a) / decay, 0.0), std::max((2 * a - 1 + p) / q, 0.0), 1};
  // Where the two limits on b meet.
  if (q < infinity) check.a_low = std::max(0.5, (2 * q / decay + 1 - p) / (2 * q / decay + 2));
  // The limits are strict, and rounding must not carry a b that lies on one across it.
  constexpr double margin = 1e-12;
  const auto add = [&](const char* name, const char* formula, bool holds, const char* if_so,
                       const char* if_not) {
    check.conditions.push_back({name, formula, holds, holds ? if_so : if_not});
  };
  add("reach", "a <= 1", a <= 1, "the steps sum to infinity",
      "the steps have a finite sum, so the iterates can stall short of the root");
  add("damping", "a > 1/2", a > 0.5, "the squared steps have a finite sum",
      "the squared steps sum to infinity, so the noise is not damped");
  add("truncation", "b > 2 (1 - a) / decay", b > check.b_low + margin,
      "terms are added fast enough for the bias to vanish",
      b == 0 ? "the truncation is fixed, so the terms left out remain as a bias"
             : "terms are added too slowly, so the bias of those left out builds up");
  add("variance", "b < (2 a - 1 + p) / q", b < check.b_high - margin,
      "the noise of the added terms stays summable",
      q == infinity ? "the basis is unbounded, so no b will do unless the draws are weighted"
                    : "terms are added too fast for their noise: lower b, or raise a or p");
  return check;
}

}  // namespace sacpp::theory
