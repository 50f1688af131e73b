#pragma once

#include <algorithm>

#include "sacpp/core/types.hpp"

namespace sacpp::fields {

/// H = (theta - x) / |theta - x|, and 0 at x = theta.
struct GeometricMedian {
  static constexpr Index size(Index x_size) { return x_size; }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
    double distance = h.norm();
    if (!(distance > shortest && distance < 1 / shortest)) distance = h.hypotNorm();
    if (distance > 0) h /= distance;
  }

  void in_place(const double* theta, Eigen::Ref<Matrix> x) const {
    using Lanes = Eigen::Array<double, 16, 1>;
    for (Index first = 0; first < x.rows(); first += 16) {
      const auto column = [&](Index j) { return Lanes::Map(&x(first, j)); };
      Lanes distance = Lanes::Zero();
      for (Index j = 0; first + 16 <= x.rows() && j < x.cols(); ++j)
        distance += (theta[j] - column(j)).square();
      if (distance.minCoeff() > shortest * shortest && distance.sum() < 1 / (shortest * shortest)) {
        const Lanes inverse = distance.sqrt().inverse();
        for (Index j = 0; j < x.cols(); ++j) column(j) = (theta[j] - column(j)) * inverse;
      } else {
        for (Index i = first; i < std::min(first + 16, x.rows()); ++i)
          (*this)(Eigen::RowVectorXd::Map(theta, x.cols()), x.row(i), x.row(i));
      }
    }
  }

  template <class Archive>
  void serialize(Archive& /*archive*/) {}

 private:
  static constexpr double shortest = 1e-150;  ///< Of the distances whose squares are safe.
};

}  // namespace sacpp::fields
