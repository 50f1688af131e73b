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

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h[0] = quantile_(theta[0], x[0]);
    h[1] = theta[1] - theta[0] - std::max(x[0] - theta[0], 0.0) * (1 / (1 - level()));
  }

 private:
  Quantile quantile_;
};

}  // namespace sacpp::fields
