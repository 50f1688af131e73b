#pragma once

#include <algorithm>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/readahead.hpp"
#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

/// A step must wait for the slope of the one before, but only for one product with it:
///
///   theta'z = shrink * before'z - gain * slope * shrink * row'z,
///
/// and one loop over the coefficients makes both dot products and takes that earlier step. Their
/// last register never goes to memory.
template <class Gradient>
SACPP_KERNEL void step_through_rows_with(const RowSteps& steps, bool has_intercept,
                                         const Gradient& gradient, StepBefore& last) {
  const Index features = steps.x.rows;
  const Index whole = (features - 1) / lanes * lanes;
  const Index first = has_intercept ? 1 : 0;
  const auto lead = static_cast<double>(first);
  const bool averaged = steps.sum != nullptr;
  Vector padded = Vector::Zero(3 * (whole + lanes));
  double* const coef = padded.data();
  double* const sums = coef + whole + lanes;
  double* const spare = sums + whole + lanes;
  std::copy_n(last.before + first, features, coef);
  std::copy_n(last.row, features, spare);
  if (averaged) std::copy_n(steps.sum + first, features, sums);

  // A row's last register runs into the next rows, which are masked, or past the end of X.
  double room[lanes] = {};
  std::fill_n(room, features - whole, 1.0);
  const Lanes mask = load(room);
  const double* const end = steps.x.data + features * steps.x.cols;
  const auto tail_of = [&](const double* x) {
    if (end - x >= whole + lanes) return multiply(load(x + whole), mask);
    std::copy(x + whole, x + features, room);
    return load(room);
  };

  const double* row = spare;
  Lanes row_tail = load(row + whole);
  Lanes coef_tail = load(coef + whole);
  Lanes sums_tail = load(sums + whole);
  double intercept = has_intercept ? last.before[0] : 0;
  double intercept_sum = has_intercept && averaged ? steps.sum[0] : 0;
  double slope = last.slope;
  RowStep owed{0, last.gain, last.shrink, 0};  // The sum has its iterate already.

  // Each takes the owed step for some of theta, and adds the result to the sum.
  const auto moved = [&](const Lanes& before, const Lanes& x) {
    return multiply_add(splat(-owed.gain * owed.shrink * slope), x,
                        multiply(splat(owed.shrink), before));
  };
  const auto settle = [&](Index j, double* to) {
    const Lanes now = moved(load(coef + j), load(row + j));
    store(to + j, now);
    if (averaged) store(sums + j, multiply_add(splat(owed.weight), now, load(sums + j)));
  };
  const auto settle_tail = [&] {
    coef_tail = moved(coef_tail, row_tail);
    sums_tail = multiply_add(splat(owed.weight), coef_tail, sums_tail);
    intercept = multiply_add(-owed.gain * lead, slope, intercept);
    intercept_sum = multiply_add(owed.weight, intercept, intercept_sum);
  };

  Readahead ahead;
  for (const RowStep *step = steps.at, *stop = step + steps.count; step < stop; ++step) {
    const double* const x = steps.x.data + features * step->row;
    const Lanes x_tail = tail_of(x);
    Lanes fitted = multiply(coef_tail, x_tail);
    Lanes overlap = multiply(row_tail, x_tail);
    for (Index j = 0; j < whole; j += lanes) {
      fitted = multiply_add(load(coef + j), load(x + j), fitted);
      overlap = multiply_add(load(row + j), load(x + j), overlap);
      settle(j, coef);
      ahead.tick<2>();
    }
    ahead.tick<2>();
    const double offset = steps.offsets != nullptr ? steps.offsets[step->row] : 0;
    const double eta =
        multiply_add(-owed.gain * multiply_add(owed.shrink, sum(overlap), lead), slope,
                     multiply_add(owed.shrink, sum(fitted), intercept + offset));
    settle_tail();
    slope = gradient(eta, steps.y[step->row]);
    owed = *step;
    row = x;
    row_tail = x_tail;
  }

  store(coef + whole, coef_tail);
  if (has_intercept) last.before[0] = intercept;
  std::copy_n(coef, features, last.before + first);
  std::copy_n(row, features, last.row);
  last = {last.before, last.row, slope, owed.gain, owed.shrink};

  for (Index j = 0; j < whole; j += lanes) settle(j, spare);
  settle_tail();
  store(spare + whole, coef_tail);
  store(sums + whole, sums_tail);
  if (has_intercept) steps.theta[0] = intercept;
  std::copy_n(spare, features, steps.theta + first);
  if (averaged && has_intercept) steps.sum[0] = intercept_sum;
  if (averaged) std::copy_n(sums, features, steps.sum + first);
}

inline void step_through_rows(const RowSteps& steps, bool intercept, ScalarGradient gradient,
                              StepBefore& last) {
  const auto residual = [](double eta, double y) { return eta - y; };
  const auto called = [gradient](double eta, double y) {
    return gradient.of(gradient.loss, eta, y);
  };
  gradient.of == nullptr ? step_through_rows_with(steps, intercept, residual, last)
                         : step_through_rows_with(steps, intercept, called, last);
}

}  // namespace sacpp::detail::kernels
