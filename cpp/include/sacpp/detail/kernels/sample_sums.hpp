#pragma once

#include <algorithm>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

/// Three sets of sums at a time, so that the additions need not wait for each other.
SACPP_KERNEL inline SampleSums sample_sums(const double* values, Index count) {
  using Eigen::internal::pmax, Eigen::internal::pmin;
  constexpr Index sets = 3;
  Lanes sums[sets], squares[sets], least[sets], most[sets];
  for (Index k = 0; k < sets; ++k) sums[k] = squares[k] = least[k] = most[k] = splat(0);
  const Lanes shift = splat(-values[0]);
  const auto take = [&](Index k, Index first) {
    const Lanes value = add(load(values + first), shift);
    sums[k] = add(sums[k], value);
    squares[k] = multiply_add(value, value, squares[k]);
    least[k] = pmin(least[k], value);
    most[k] = pmax(most[k], value);
  };
  Index i = 0;
  for (; i + sets * lanes <= count; i += sets * lanes) {
    SACPP_UNROLL
    for (Index k = 0; k < sets; ++k) take(k, i + k * lanes);
  }
  for (; i + lanes <= count; i += lanes) take(0, i);
  SampleSums found{sum(add(add(sums[0], sums[1]), sums[2])),
                   sum(add(add(squares[0], squares[1]), squares[2])),
                   Eigen::internal::predux_min(pmin(pmin(least[0], least[1]), least[2])),
                   Eigen::internal::predux_max(pmax(pmax(most[0], most[1]), most[2]))};
  for (; i < count; ++i) {
    const double value = values[i] - values[0];
    found = {found.sum + value, found.squares + value * value, std::min(found.least, value),
             std::max(found.most, value)};
  }
  return found;
}

}  // namespace sacpp::detail::kernels
