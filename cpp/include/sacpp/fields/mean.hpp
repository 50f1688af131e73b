#pragma once

#include "sacpp/core/types.hpp"

// A field of a draw x is a small value with two members:
//   size(x_size)      how many entries theta has when x has `x_size`;
//   (theta, x, h)     writes H(theta, x) to h. The three are Eigen vectors of one orientation.
// If theta is shaped like x, a third lets vector draws be taken many at a time:
//   in_place(theta, x)  replaces each row of a block of draws, stored by columns, by its H.
// A field may also declare itself `monotone` in a scalar theta, which shortens the search for a
// root.

namespace sacpp::fields {

/// H = theta - x.
struct Mean {
  static constexpr Index size(Index x_size) { return x_size; }

  template <class Theta, class Draw, class Out>
  void operator()(const Theta& theta, const Draw& x, Out&& h) const {
    h = theta - x;
  }

  void in_place(const double* theta, Eigen::Ref<Matrix> x) const {
    for (Index j = 0; j < x.cols(); ++j) (*this)(theta[j], x.col(j).array(), x.col(j).array());
  }

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

}  // namespace sacpp::fields
