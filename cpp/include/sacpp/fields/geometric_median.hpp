#pragma once

#include "sacpp/core/types.hpp"

namespace sacpp::fields {

/// H = (theta - x) / |theta - x|, and 0 at x = theta.
struct GeometricMedian {
  static constexpr Index size(Index x_size) { return x_size; }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
    double distance = h.norm();
    if (!(distance > 1e-150 && distance < 1e150)) distance = h.hypotNorm();
    if (distance > 0) h /= distance;
  }

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

}  // namespace sacpp::fields
