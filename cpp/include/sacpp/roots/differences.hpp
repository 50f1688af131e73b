#pragma once

#include <algorithm>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/roots/trial.hpp"

namespace sacpp {

/// How H of each draw changes between two points.
class Differences {
 public:
  /// Writes H at `upper` less H at `lower` to `h`, for `groups` of so many rows in all; the points
  /// have a column for each. A long group goes in slices, which stay in the cache until they are
  /// subtracted.
  void take(Trial& trial, const Indices& groups, Index rows, const Matrix& lower,
            const Matrix& upper, Matrix& h) {
    const Index size = upper.rows();
    const Index most = std::min(rows, trial.rows_per_call());
    make_room(h, rows, size);
    make_room(below_, most, size);
    lower_sums_.setZero(size, upper.cols());
    const auto subtract_below = [&](Index k, Index first, Index first_below, Index n) {
      for (Index i = 0; i < size; ++i)
        lower_sums_(i, k) += subtract(&h(first, i), &below_(first_below, i), n);
    };
    if (rows > most) {
      for (Index first = 0; first < rows; first += most) {
        const Index n = std::min(most, rows - first);
        trial.evaluate_slice(groups[0], lower, first, below_.topRows(n));
        trial.evaluate_slice(groups[0], upper, first, h.middleRows(first, n));
        subtract_below(0, first, 0, n);
      }
      return;
    }
    trial.evaluate(groups, lower, false, below_.topRows(rows));
    trial.evaluate(groups, upper, false, h.topRows(rows));
    for (Index k = 0, first = 0; k < upper.cols(); first += trial.rows(groups[k++]))
      subtract_below(k, first, first, trial.rows(groups[k]));
  }

  /// The sums of H at the lower points, one column a group.
  const Matrix& lower_sums() const { return lower_sums_; }

 private:
  /// Takes `lower` from `upper`, and returns the sum of `lower`.
  SACPP_KERNEL static double subtract(double* upper, const double* lower, Index n) {
    using Lanes = Eigen::Array<double, 2 * kernels::lanes, 1>;
    Lanes sums = Lanes::Zero();
    Index i = 0;
    for (; i + sums.size() <= n; i += sums.size()) {
      sums += Lanes::Map(lower + i);
      Lanes::Map(upper + i) -= Lanes::Map(lower + i);
    }
    double sum = sums.sum();
    for (; i < n; ++i) sum += lower[i], upper[i] -= lower[i];
    return sum;
  }

  Matrix below_;
  Matrix lower_sums_;
};

}  // namespace sacpp
