#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"

namespace sacpp {

/// The mean of a column of H, its standard error, and how far one draw could move that mean.
struct Reading {
  double mean = undefined;
  double error = 0;
  double grain = 0;
  double least = 0;  ///< The extreme values.
  double most = 0;
};

/// One pass, for independent values. The order of the sums does not depend on the address.
template <bool WithGrain>
SACPP_KERNEL Reading read(const double* values, Index n) {
  using Lanes = Eigen::Array<double, kernels::lanes, 1>;
  struct Sums {
    Lanes sum = Lanes::Zero(), squares = sum, least = sum, most = sum;

    void add(const Sums& other) {
      sum += other.sum, squares += other.squares;
      if constexpr (WithGrain) least = least.min(other.least), most = most.max(other.most);
    }
  };
  const double origin = values[0];
  const auto add = [&](Sums& sums, Index first) {
    const Lanes shifted = Lanes::Map(values + first) - origin;
    sums.add({shifted, shifted.square(), shifted, shifted});
  };
  constexpr Index step = kernels::lanes;
  Sums a, b, c;  // Apart, so that the additions do not wait for each other.
  Index i = 0;
  for (; i + 3 * step <= n; i += 3 * step) add(a, i), add(b, i + step), add(c, i + 2 * step);
  for (; i + step <= n; i += step) add(a, i);
  b.add(c), a.add(b);
  double sum = a.sum.sum();
  double squares = a.squares.sum();
  double least = WithGrain ? a.least.minCoeff() : 0;
  double most = WithGrain ? a.most.maxCoeff() : 0;
  for (; i < n; ++i) {
    const double shifted = values[i] - origin;
    sum += shifted, squares += shifted * shifted;
    if constexpr (WithGrain) least = std::min(least, shifted), most = std::max(most, shifted);
  }
  const auto count = static_cast<double>(n);
  const double shift = sum / count;
  const double variance = std::max(squares / count - shift * shift, 0.0) / std::max(count - 1, 1.0);
  if (!std::isfinite(origin + shift + variance)) return {};
  return {origin + shift, std::sqrt(variance), (most - least) / count, origin + least,
          origin + most};
}

/// Some values of which only a reading is kept.
struct PartialReading {
  Index count = 0;
  Reading reading;

  /// The reading of these values and `n` others together.
  Reading with(const Reading& others, Index n) const {
    if (count == 0 || std::isnan(others.mean)) return others;
    const auto own = static_cast<double>(count);
    const auto added = static_cast<double>(n);
    const double share = 1 / (own + added);
    const double gap = others.mean - reading.mean;
    const double squares = reading.error * reading.error * own * (own - 1) +
                           others.error * others.error * added * (added - 1) +
                           gap * gap * own * added * share;
    if (!std::isfinite(squares)) return {};
    const double least = std::min(reading.least, others.least);
    const double most = std::max(reading.most, others.most);
    return {reading.mean + gap * added * share, std::sqrt(squares * share / (own + added - 1)),
            (most - least) * share, least, most};
  }
};

/// How many times the variance of a series' mean exceeds that of independent values, by the means
/// of up to 16 batches.
inline double serial_inflation(const double* values, Index n) {
  const Index batches = std::min<Index>(16, n);
  const Index size = n / batches;
  const Vector means = Eigen::Map<const Matrix>(values, size, batches).colwise().mean();
  const double ratio = read<false>(means.data(), batches).error / read<false>(values, n).error;
  return ratio > 1 ? ratio * ratio : 1;
}

}  // namespace sacpp
