#pragma once

#include "sacpp/core/types.hpp"

namespace sacpp::fields {

/// H = (theta - x) / |theta - x|, and 0 at x = theta.
struct GeometricMedian {
  static constexpr Index size(Index x_size) { return x_size; }

  /// H = factor * (theta - x). Below the least normal number, 1 / distance would overflow.
  static double factor(double distance) {
    return distance >= std::numeric_limits<double>::min() ? 1 / distance : 0;
  }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
    double distance = h.norm();
    if (!(distance > shortest && distance < 1 / shortest)) distance = h.hypotNorm();
    h *= factor(distance);
  }

 private:
  static constexpr double shortest = 1e-150;  ///< Of the distances whose squares are safe.
};

}  // namespace sacpp::fields
