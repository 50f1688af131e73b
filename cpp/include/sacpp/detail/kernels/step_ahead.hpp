#pragma once

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

SACPP_KERNEL inline NextProducts step_ahead(double factor, const double* x, const double* next,
                                            double* y, Index count) {
  Lanes before = splat(0);
  Lanes direction = splat(0);
  Index i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Lanes old = load(y + i);
    before = multiply_add(old, load(next + i), before);
    direction = multiply_add(load(x + i), load(next + i), direction);
    store(y + i, multiply_add(splat(factor), load(x + i), old));
  }
  NextProducts rest{0, 0};
  for (Index k = 0; k < lanes - 1 && i < count; ++k, ++i) {
    rest = {rest.before + y[i] * next[i], rest.direction + x[i] * next[i]};
    y[i] += factor * x[i];
  }
  return {rest.before + sum(before), rest.direction + sum(direction)};
}

}  // namespace sacpp::detail::kernels
