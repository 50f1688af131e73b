#pragma once

#include "sacpp/core/types.hpp"

// A field of a draw x is a small value with two members:
//   size(x_size)      how many entries theta has when x has `x_size`;
//   (theta, x, h)     writes H(theta, x) to h. The three are Eigen vectors of one orientation.

namespace sacpp::fields {

/// H = theta - x.
struct Mean {
  static constexpr Index size(Index x_size) { return x_size; }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
  }
};

}  // namespace sacpp::fields
