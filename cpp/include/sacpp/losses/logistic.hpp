#pragma once

#include "sacpp/losses/loss.hpp"

namespace sacpp::losses {

/// The negative log-likelihood of y in {0, 1} with the log-odds eta, so that
/// H = (expit(theta'x) - y) x.
///
/// With sign = 1 - 2 y it is log(1 + exp(sign eta)). Its derivatives are written in the probability
/// of the class that was not seen, which keeps its digits when it is tiny.
class Logistic final : public Elementwise<Logistic> {
 public:
  static constexpr const char* kind = "LogisticRegression";

  Logistic()
      : Elementwise(
            {Smoothness::smooth, 1, 0, 0.5, "label",
             "is neither class (0 or 1): a stream with more must name its classes at the start"}) {}

  bool admits(const Eigen::Map<const Array>& y) const override {
    return (y * (1 - y)).abs().sum() == 0;
  }

  void values(const Array& eta, const Array& y, Array& values) const override {
    values = ((1 - 2 * y) * eta).max(0.0) + logarithm(1 + exponential(-eta.abs()));
  }

  template <class T>
  void formula(const T& eta, const T& y, T& gradient, T& curvature) const {
    const T sign = 1 - 2 * y;
    const T odds_of_seen = exponential(-sign * eta);
    gradient = sign / (1 + odds_of_seen);
    curvature = odds_of_seen * gradient * gradient;
  }

  /// The probabilities of classes 0 and 1.
  Matrix inverse_link(Matrix eta) const override {
    constexpr Index run = 1024;  // It stays in the cache.
    Matrix probabilities(eta.rows(), 2);
    for (Index first = 0; first < eta.rows(); first += run) {
      Array odds = -Array::Map(&eta(first, 0), std::min(run, eta.rows() - first)).abs();
      detail::kernel.exp(odds.data(), odds.size());
      for (Index i = 0; i < odds.size(); ++i) {
        const double likelier = 1 / (1 + odds[i]);
        const Index side = eta(first + i, 0) > 0 ? 1 : 0;
        probabilities(first + i, side) = likelier;
        probabilities(first + i, 1 - side) = odds[i] * likelier;
      }
    }
    return probabilities;
  }
};

}  // namespace sacpp::losses
