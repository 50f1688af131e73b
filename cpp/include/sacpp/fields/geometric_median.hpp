#pragma once

#include "sacpp/fields/mean.hpp"

namespace sacpp::fields {

/// H = (theta - x) / |theta - x|, and 0 at x = theta.
struct GeometricMedian {
  static constexpr Index size(Index x_size) { return x_size; }

  /// H = factor * (theta - x). Below the least normal number, 1 / distance would overflow.
  static double factor(double distance) {
    return distance >= std::numeric_limits<double>::min() ? 1 / distance : 0;
  }

  /// The same from the plain norm of a vector, which is found again if its squares were not safe.
  template <class Gap>
  static double factor(double norm, const Gap& gap) {
    return norm > shortest && norm < 1 / shortest ? 1 / norm : factor(gap.hypotNorm());
  }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
    h *= factor(h.norm(), h);
  }

  /// Before that factor.
  static auto entry(const double* theta, Index j) { return Mean::entry(theta, j); }

 private:
  static constexpr double shortest = 1e-150;  ///< Of the distances whose squares are safe.
};

}  // namespace sacpp::fields
