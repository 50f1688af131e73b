#pragma once

#include "sacpp/losses/loss.hpp"

namespace sacpp::losses {

/// -log p_y, for y in {0, ..., classes - 1}. Class 0 is the reference: eta_k = log(p_(k + 1) /
/// p_0). The gradient is p - 1{y}, and the curvature diag(p) - p p'.
class Multinomial final : public Loss {
 public:
  explicit Multinomial(Index classes)
      : Loss({Smoothness::smooth, classes - 1, 0, 0.5, "label", "is none of the classes"}),
        classes_(classes) {}

  bool admits(const Eigen::Map<const Array>& y) const override {
    return std::all_of(y.begin(), y.end(), [&](double label) {
      return label >= 0 && label < static_cast<double>(classes_) &&
             label == static_cast<int>(label);
    });
  }

  void values(const Array& eta, const Array& y, Array& values) const override {
    const Odds odds = odds_of(eta.data(), y.size());
    values = logarithm(odds.totals) + odds.largest;
    for (Index i = 0; i < y.size(); ++i) {
      if (y[i] > 0) values[i] -= eta[(static_cast<Index>(y[i]) - 1) * y.size() + i];
    }
  }

  /// 1 - p_k is the sum of the other probabilities, which keeps its digits when it is tiny.
  void derivatives(const Array& eta, const Array& y, Array& gradient,
                   Array& curvature) const override {
    const Index n = y.size();
    const Index predictors = classes_ - 1;
    const Matrix all = probabilities(eta.data(), n);
    const auto p = [&](Index k) { return Array::Map(&all(0, k + 1), n); };
    Array others(n);
    for (Index k = 0; k < predictors; ++k) {
      others = p(-1);
      for (Index l = 0; l < predictors; ++l) {
        if (l == k) continue;
        others += p(l);
        Array::Map(&curvature[(k * predictors + l) * n], n) = -p(k) * p(l);
      }
      Array::Map(&curvature[k * (predictors + 1) * n], n) = p(k) * others;
      for (Index i = 0; i < n; ++i) {
        gradient[k * n + i] = y[i] == static_cast<double>(k + 1) ? -others[i] : all(i, k + 1);
      }
    }
  }

  Matrix inverse_link(Matrix eta) const override { return probabilities(eta.data(), eta.rows()); }

  /// By the delta method on each class's log-odds against all the others.
  Matrix intervals(const Matrix& eta, const Array& spread) const override {
    const Index n = eta.rows();
    const Index predictors = classes_ - 1;
    const Matrix p = probabilities(eta.data(), n);
    Matrix ends(n, 2 * classes_);
    Vector slopes(predictors);
    for (Index i = 0; i < n; ++i) {
      for (Index own = 0; own < classes_; ++own) {
        double others = 0;
        for (Index k = 0; k < classes_; ++k) others += k == own ? 0 : p(i, k);
        for (Index k = 0; k < predictors; ++k) slopes[k] = k + 1 == own ? 1 : -p(i, k + 1) / others;
        double square = 0;
        for (Index e = 0; e < predictors * predictors; ++e) {
          square += slopes[e / predictors] * slopes[e % predictors] * spread[e * n + i];
        }
        const double factor = std::exp(std::sqrt(std::abs(square)));
        ends(i, 2 * own) = 1 / (1 + others / p(i, own) * factor);
        ends(i, 2 * own + 1) = 1 / (1 + others / p(i, own) / factor);
      }
    }
    return ends;
  }

 private:
  /// Each class's odds against the row's likeliest, whose eta is `largest`.
  struct Odds {
    Matrix each;
    Array totals;
    Array largest;
  };

  Odds odds_of(const double* eta, Index n) const {
    Odds odds{Matrix(n, classes_), Array::Zero(n), Array::Zero(n)};
    const auto column = [&](Index k) { return Array::Map(odds.each.data() + k * n, n); };
    column(0).setZero();
    std::copy_n(eta, n * (classes_ - 1), odds.each.data() + n);
    for (Index k = 1; k < classes_; ++k) odds.largest = odds.largest.max(column(k));
    for (Index k = 0; k < classes_; ++k) {
      column(k) = exponential(column(k) - odds.largest);
      odds.totals += column(k);
    }
    return odds;
  }

  Matrix probabilities(const double* eta, Index n) const {
    Odds odds = odds_of(eta, n);
    const Array inverse = odds.totals.inverse();
    for (Index k = 0; k < classes_; ++k) Array::Map(odds.each.data() + k * n, n) *= inverse;
    return std::move(odds.each);
  }

  Index classes_;
};

}  // namespace sacpp::losses
