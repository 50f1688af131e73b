#pragma once

#include "sacpp/core/types.hpp"

// A field of a draw x is a small value with these members:
//   size(x_size)      how many entries theta has when x has `x_size`;
//   (theta, x, h)     writes H(theta, x) to h. The three are Eigen vectors of one orientation.
//   entry(theta, j)   H_j at an array theta, as a function of the one number of x that it needs:
//                     x_j, or x itself if that is a scalar.

namespace sacpp::fields {

/// H = theta - x.
struct Mean {
  static constexpr Index size(Index x_size) { return x_size; }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
  }

  static auto entry(const double* theta, Index j) {
    return [own = theta[j]](double x) { return own - x; };
  }
};

}  // namespace sacpp::fields
