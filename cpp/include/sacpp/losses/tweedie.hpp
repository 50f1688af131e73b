#pragma once

#include "sacpp/core/options.hpp"
#include "sacpp/losses/loss.hpp"

namespace sacpp::losses {

/// The negative quasi-likelihood of a y with the mean mu = exp(eta) and a variance in proportion to
/// mu^power:
///
///   mu^(2 - power) / (2 - power) - y mu^(1 - power) / (1 - power),
///
/// where mu^0 / 0 stands for eta. So H = (mu - y) mu^(1 - power) x. It is convex for a power from 1
/// to 2.
class Tweedie : public Elementwise<Tweedie> {
 public:
  static constexpr const char* kind = "TweedieRegression";

  explicit Tweedie(const Options& options) : Tweedie(options.power, "value", true) {}

  bool admits(const Eigen::Map<const Array>& y) const override {
    return power_ < 2 ? y.minCoeff() >= 0 : y.minCoeff() > 0;
  }

  void values(const Array& eta, const Array& y, Array& values) const override {
    values = integral(eta, 2 - power_) - y * integral(eta, 1 - power_);
  }

  /// At mu = y. Where y is 0, the loss falls to 0.
  Array least_values(const Array& y) const override {
    const Array is_positive = (y > 0).cast<double>();
    Array least(y.size());
    values(logarithm(y + (1 - is_positive)), y, least);
    return least * is_positive;
  }

  template <class T>
  void formula(const T& eta, const T& y, T& gradient, T& curvature) const {
    gradient = 1.0;
    if (power_ < 2) gradient = exponential((2 - power_) * eta);
    T of_y = y;
    if (power_ > 1) of_y *= exponential((1 - power_) * eta);
    curvature = (2 - power_) * gradient + (power_ - 1) * of_y;
    gradient -= of_y;
  }

  Matrix inverse_link(Matrix eta) const override {
    detail::kernel.exp(eta.data(), eta.size());
    return eta;
  }

 protected:
  Tweedie(double power, const char* y_is, bool free_dispersion)
      : Elementwise({Smoothness::smooth, 1, 0, 0.5, y_is,
                     power < 2 ? "is negative" : "is not positive", 2 - power, free_dispersion}),
        power_(power) {
    require(power >= 1 && power <= 2, "power must be from 1 (Poisson) to 2 (gamma), got ", power,
            ": with a log link, other powers give a loss that may have several minima");
  }

 private:
  /// Of exp(rate eta) over eta.
  static Array integral(const Array& eta, double rate) {
    return rate == 0 ? eta : Array(exponential(rate * eta) / rate);
  }

  double power_;
};

/// exp(eta) - y eta, for counts or rates.
class Poisson final : public Tweedie {
 public:
  static constexpr const char* kind = "PoissonRegression";

  Poisson() : Tweedie(1, "count", false) {}
};

/// eta + y exp(-eta), for positive amounts.
class Gamma final : public Tweedie {
 public:
  static constexpr const char* kind = "GammaRegression";

  Gamma() : Tweedie(2, "value", true) {}
};

}  // namespace sacpp::losses
