#pragma once

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp::fields {

/// H = 1{x <= theta} - level, in each coordinate.
class Quantile {
 public:
  Quantile() = default;
  explicit Quantile(double level) : level_(checked_probability(level, "level")) {}

  double level() const { return level_; }
  static constexpr Index size(Index x_size) { return x_size; }

  double operator()(double theta, double x) const { return (x <= theta ? 1.0 : 0.0) - level_; }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    for (Index j = 0; j < x.size(); ++j) h[j] = (*this)(theta[j], x[j]);
  }

  auto entry(const double* theta, Index j) const {
    return [*this, own = theta[j]](double x) { return (*this)(own, x); };
  }

 private:
  double level_ = 0.5;
};

}  // namespace sacpp::fields
