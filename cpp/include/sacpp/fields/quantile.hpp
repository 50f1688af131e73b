#pragma once

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp::fields {

/// H = 1{x <= theta} - level, in each coordinate.
class Quantile {
 public:
  Quantile() = default;
  explicit Quantile(double level) : level_(checked_probability(level, "level")) {}

  static constexpr bool monotone = true;

  double level() const { return level_; }
  static constexpr Index size(Index x_size) { return x_size; }

  double operator()(double theta, double x) const {
    return static_cast<double>(x <= theta) - level_;
  }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    for (Index j = 0; j < x.size(); ++j) h[j] = (*this)(theta[j], x[j]);
  }

  void in_place(const double* theta, Eigen::Ref<Matrix> x) const {
    const Quantile field = *this;  // A copy, which the stores cannot change.
    for (Index j = 0; j < x.cols(); ++j) {
      double* const column = x.col(j).data();
      const double bound = theta[j];
      for (Index i = 0, rows = x.rows(); i < rows; ++i) column[i] = field(bound, column[i]);
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("level", level_);
    archive.expect(level_ > 0 && level_ < 1);
  }

 private:
  double level_ = 0.5;
};

}  // namespace sacpp::fields
