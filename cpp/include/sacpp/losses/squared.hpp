#pragma once

#include "sacpp/losses/loss.hpp"

namespace sacpp::losses {

/// (eta - y)^2 / 2, so that H = (theta'x - y) x.
class Squared final : public Elementwise<Squared> {
 public:
  static constexpr const char* kind = "LinearRegression";

  Squared() : Elementwise({Smoothness::quadratic, 1, 2, 0.5, "", "", {}, true}) {}

  void values(const Array& eta, const Array& y, Array& values) const override {
    values = (eta - y).square() / 2;
  }

  template <class T>
  void formula(const T& eta, const T& y, T& gradient, T& curvature) const {
    gradient = eta - y;
    curvature = 1.0;
  }
};

}  // namespace sacpp::losses
