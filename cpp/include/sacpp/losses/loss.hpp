#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp {

/// How a loss bends. It decides which exact solver and which estimate of curvature serve it.
enum class Smoothness : std::uint8_t {
  quadratic,         ///< (eta - y)^2 / 2, which a QR factor sums up exactly.
  smooth,            ///< Twice differentiable, and it bends over a change of about 1 in eta.
  piecewise_linear,  ///< Linear on each side of eta = y, with slopes -level and 1 - level.
};

/// All that the solvers know of a loss, beside its values and derivatives.
struct LossProperties {
  Smoothness smoothness = Smoothness::smooth;

  /// K, the linear predictors of a row.
  Index predictors = 1;

  /// How y may be rescaled. If loss(a eta + b, a y + b) = a^degree loss(eta, y), y is standardised
  /// as X is. If there is no such power this is 0, and y keeps its units.
  int degree = 0;

  /// The quantile that a piecewise linear loss estimates. Other losses ignore it.
  double level = 0.5;

  /// For the message "y has the value 2 at row 7, which this loss does not take".
  const char* y_is = "value";
  const char* refusal = "this loss does not take";

  /// For a log link, the d with loss(eta + log a, a y) = a^d loss(eta, y) but for a term in y. The
  /// solvers then measure the loss in the unit of the mean y, and know that only a row with y = 0
  /// can be fitted ever better.
  std::optional<double> log_degree = {};

  /// Whether the variance of y is known only up to a factor, which classical errors then estimate.
  bool free_dispersion = false;
};

/// The loss of one row of a regression, as a convex function of its linear predictors
/// eta_k = theta_k'x + offset. Its gradient times x is the regression's field H.
///
/// Each member takes a block of n rows. `eta` and `gradient` have n K entries, predictor after
/// predictor, and `curvature` has n K^2, with d2 loss / d eta_k d eta_l at (k K + l) n. Results
/// have their sizes already.
class Loss {
 public:
  explicit Loss(const LossProperties& properties) : properties_(properties) {}
  virtual ~Loss() = default;

  const LossProperties& properties() const { return properties_; }

  /// Whether each of these finite y is in the loss's range.
  virtual bool admits(const Eigen::Map<const Array>& /*y*/) const { return true; }

  /// The loss, up to a term in y alone.
  virtual void values(const Array& eta, const Array& y, Array& values) const = 0;

  /// The least of it that any eta gives each y, from which the deviance is measured.
  virtual Array least_values(const Array& y) const { return Array::Zero(y.size()); }

  /// Its first and second derivatives in eta.
  virtual void derivatives(const Array& eta, const Array& y, Array& gradient,
                           Array& curvature) const = 0;

  /// The first derivative for one row and one predictor, which a recursion must wait for. Override
  /// it where a block of one row would cost more.
  virtual double gradient_at(double eta, double y) const {
    Array gradient(1);
    Array curvature(1);
    derivatives(Array::Constant(1, eta), Array::Constant(1, y), gradient, curvature);
    return gradient[0];
  }

  /// The inverse link, one row for each row of eta: the fitted mean or quantile, or the probability
  /// of each class.
  virtual Matrix inverse_link(Matrix eta) const { return eta; }

  /// The low and the high end of an interval for each fitted value, side by side. `spread` is each
  /// row's covariance of eta, laid out as a curvature is, times the square of its critical value.
  /// With one predictor, the value is the inverse link's last.
  virtual Matrix intervals(const Matrix& eta, const Array& spread) const {
    Matrix ends(eta.rows(), 2);
    for (const Index side : {0, 1}) {
      Matrix end = eta;
      Array::Map(end.data(), end.size()) += (side == 0 ? -1.0 : 1.0) * spread.sqrt();
      ends.col(side) = inverse_link(std::move(end)).rightCols(1);
    }
    return ends;
  }

 private:
  LossProperties properties_;
};

namespace losses {

/// Within this exponent, a product of two exponentials is neither infinite nor subnormal.
inline constexpr double largest_exponent = 300;

/// exp(x), with x held within the largest exponent.
inline double exponential(double x) {
  if (std::abs(x) > largest_exponent) return std::exp(std::copysign(largest_exponent, x));
  return std::exp(x);
}

template <class Values>
typename Values::PlainObject exponential(const Eigen::ArrayBase<Values>& x) {
  typename Values::PlainObject result = x.max(-largest_exponent).min(largest_exponent);
  detail::kernel.exp(result.data(), result.size());
  return result;
}

inline Array logarithm(Array x) {
  detail::kernel.log(x.data(), x.size());
  return x;
}

/// A loss of one predictor whose derivatives are a formula,
///
///   template <class T> void formula(const T& eta, const T& y, T& gradient, T& curvature) const;
///
/// where T is a number, for the row of a recursion, or a short Eigen array.
template <class Self>
class Elementwise : public Loss {
 public:
  SACPP_KERNEL void derivatives(const Array& eta, const Array& y, Array& gradient,
                                Array& curvature) const final {
    constexpr int run = 24;  // Whole registers of any width, and few enough for the stack.
    using Run = Eigen::Array<double, run, 1>;
    Index i = 0;
    for (Run first, second; i + run <= y.size(); i += run) {
      self().formula(Run(Run::Map(&eta[i])), Run(Run::Map(&y[i])), first, second);
      Run::Map(&gradient[i]) = first;
      Run::Map(&curvature[i]) = second;
    }
    for (; i < y.size(); ++i) self().formula(eta[i], y[i], gradient[i], curvature[i]);
  }

  double gradient_at(double eta, double y) const final {
    double gradient = 0;
    double curvature = 0;
    self().formula(eta, y, gradient, curvature);
    return gradient;
  }

 private:
  explicit Elementwise(const LossProperties& properties) : Loss(properties) {}
  friend Self;

  const Self& self() const { return static_cast<const Self&>(*this); }
};

}  // namespace losses
}  // namespace sacpp
