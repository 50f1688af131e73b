#pragma once

#include "sacpp/losses/loss.hpp"

// Losses that the library does not have, written as a user would write them.

namespace own_losses {

using sacpp::Array;
using sacpp::Index;
using sacpp::Matrix;
using sacpp::Smoothness;
using sacpp::losses::exponential;

/// exp(eta) - y eta, so that H = (exp(theta'x) - y) x.
class Poisson final : public sacpp::losses::Elementwise<Poisson> {
 public:
  static constexpr const char* kind = "OwnPoisson";

  Poisson() : Elementwise({Smoothness::smooth, 1, 0, 0.5, "count", "is negative"}) {}

  bool admits(const Eigen::Map<const Array>& y) const override { return y.minCoeff() >= 0; }

  void values(const Array& eta, const Array& y, Array& values) const override {
    values = exponential(eta) - y * eta;
  }

  template <class T>
  void formula(const T& eta, const T& y, T& gradient, T& curvature) const {
    curvature = exponential(eta);
    gradient = curvature - y;
  }

  Matrix inverse_link(Matrix eta) const override { return exponential(eta.array()); }
};

/// -log p_y for y in {0, 1, 2}, where eta_k = log(p_(k + 1) / p_0).
class ThreeClasses final : public sacpp::Loss {
 public:
  static constexpr const char* kind = "OwnThreeClasses";

  ThreeClasses() : Loss({Smoothness::smooth, 2, 0, 0.5, "label", "is not 0, 1 or 2"}) {}

  bool admits(const Eigen::Map<const Array>& y) const override {
    return (y * (y - 1) * (y - 2)).abs().sum() == 0;
  }

  void values(const Array& eta, const Array& y, Array& values) const override {
    const Matrix p = inverse_link(Matrix::Map(eta.data(), y.size(), 2));
    for (Index i = 0; i < y.size(); ++i) values[i] = -std::log(p(i, static_cast<Index>(y[i])));
  }

  /// The gradient is p - 1{y}, and the curvature diag(p) - p p'.
  void derivatives(const Array& eta, const Array& y, Array& gradient,
                   Array& curvature) const override {
    const Index n = y.size();
    const Matrix p = inverse_link(Matrix::Map(eta.data(), n, 2));
    for (Index i = 0; i < n; ++i) {
      const double one = p(i, 1);
      const double two = p(i, 2);
      gradient[i] = one - (y[i] == 1 ? 1 : 0);
      gradient[n + i] = two - (y[i] == 2 ? 1 : 0);
      curvature[i] = one * (1 - one);
      curvature[n + i] = curvature[2 * n + i] = -one * two;
      curvature[3 * n + i] = two * (1 - two);
    }
  }

  Matrix inverse_link(Matrix eta) const override {
    Matrix p(eta.rows(), 3);
    for (Index i = 0; i < eta.rows(); ++i) {
      const double one = exponential(eta(i, 0));
      const double two = exponential(eta(i, 1));
      const double base = p(i, 0) = 1 / (1 + one + two);
      p(i, 1) = one * base;
      p(i, 2) = two * base;
    }
    return p;
  }
};

}  // namespace own_losses
