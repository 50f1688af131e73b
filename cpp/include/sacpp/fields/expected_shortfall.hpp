#pragma once

#include <algorithm>

#include "sacpp/fields/quantile.hpp"

namespace sacpp::fields {

/// theta = (v, s), the value at risk and the expected shortfall of the upper tail:
/// H = (1{x <= v} - level, s - v - max(x - v, 0) / (1 - level)).
class ExpectedShortfall {
 public:
  ExpectedShortfall() = default;
  explicit ExpectedShortfall(double level) : quantile_(level) {}

  double level() const { return quantile_.level(); }

  static constexpr Index size(Index x_size) {
    if (x_size != 1) throw InputError("ExpectedShortfall needs scalar draws, of shape (n,)");
    return 2;
  }

  auto entry(const double* theta, Index j) const {
    return [quantile = quantile_, j, v = theta[0], s = theta[1], scale = 1 / (1 - level())](
               double x) { return j == 0 ? quantile(v, x) : s - v - std::max(x - v, 0.0) * scale; };
  }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    const double both[2] = {theta[0], theta[1]};
    for (const Index j : {0, 1}) h[j] = entry(both, j)(x[0]);
  }

 private:
  Quantile quantile_;
};

}  // namespace sacpp::fields
