#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/theory/bound_terms.hpp"

// Closed-form bounds on delta_n = E |theta_n - theta*|^2, for the steps gamma_n = c n^-a with a in
// (1/2, 1). They overflow easily, so each returns its natural logarithm.

namespace sacpp::theory {

/// The most steps that a result which is summed step by step may ask for.
inline constexpr Count max_summed_steps = 1'000'000'000;

/// If <h(theta), theta - theta*> >= mu |theta - theta*|^2 and E |H|^2 <= c (1 + |theta -
/// theta*|^2).
inline double log_mse_bound(double n, const PowerStep& step, double mu, double c,
                            double initial_error) {
  detail::require_positive(mu, "mu");
  detail::require_not_negative(c, "c");
  detail::require_not_negative(initial_error, "initial_error");
  return detail::log_two_terms(n, step, mu, std::max(c, 2 * mu * mu), initial_error + 1, c);
}

/// If delta_n <= (1 - 2 mu gamma_n + 2 L^2 gamma_n^2) delta_{n-1} + 2 sigma^2 gamma_n^2, L >= mu.
inline double log_lemma_bound(double n, const PowerStep& step, double mu, double lipschitz,
                              double noise_variance, double initial_error) {
  detail::require_positive(mu, "mu");
  require(lipschitz >= mu && lipschitz < infinity, "lipschitz must be finite and at least mu, got ",
          lipschitz);
  detail::require_not_negative(noise_variance, "noise_variance");
  detail::require_not_negative(initial_error, "initial_error");
  const double square = lipschitz * lipschitz;
  return detail::log_two_terms(n, step, mu, 2 * square, initial_error + noise_variance / square,
                               2 * noise_variance);
}

/// If delta_j <= (1 - c0 gamma_j) delta_{j-1} + gamma_j v(j) for j > n0, with c0 gamma_n0 < 1, and
/// `initial_error` is delta_n0. The steps up to n / 2 are forgotten, and the later ones leave at
/// most max v(j) / c0.
template <class Sequence>
double log_proposition_bound(Count n, const PowerStep& step, double c0, const Sequence& v,
                             double initial_error, Count n0 = 1) {
  detail::require_slow_decay(step);
  detail::require_not_negative(initial_error, "initial_error");
  require(n0 >= 1 && n / 2 >= n0 && n <= max_summed_steps,
          "n must be from 2 n0 to 10^9, with n0 at least 1, got n = ", n, " and n0 = ", n0);
  const double first_step = step(static_cast<double>(n0));
  require(c0 > 0 && c0 * first_step < 1,
          "c0 must be positive and below 1 / step(n0) = ", 1 / first_step, ", got ", c0,
          ": a larger n0 allows more");
  double early = initial_error;
  double late = 0;
  for (Count j = n0 + 1; j <= n; ++j) {
    if (j % 65536 == 0) poll_interrupt();
    const double value = v(j);
    detail::require_not_negative(value, "v");
    if (j <= n / 2) {
      early += step(static_cast<double>(j)) * value;
    } else {
      late = std::max(late, value);
    }
  }
  return detail::log_sum(detail::log_forgetting(static_cast<double>(n), step, c0) + std::log(early),
                         std::log(late / c0));
}

/// v(j) = scale (ln j)^log_power j^power. For it the proposition's bound is O(v(n)).
struct PowerLog {
  double scale = 1;
  double power = 0;
  double log_power = 0;

  double operator()(Count j) const {
    const auto at = static_cast<double>(j);
    return scale * std::pow(std::log(at), log_power) * std::pow(at, power);
  }
};

}  // namespace sacpp::theory
