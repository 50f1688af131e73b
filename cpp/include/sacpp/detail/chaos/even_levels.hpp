#pragma once

#include "sacpp/detail/base/quasi_random.hpp"

namespace sacpp::detail {

/// So many evenly spread points of the unit cube: midpoints for one input, else Sobol's sequence.
class EvenLevels {
 public:
  EvenLevels(Index inputs, Index points)
      : sequence_(inputs), points_(static_cast<double>(points)) {}

  /// Writes the points from `first` on, one a row.
  void operator()(Index first, RowMatrix& levels) const {
    if (levels.cols() > 1) return sequence_.fill(0, first, levels);
    for (Index k = 0; k < levels.rows(); ++k) {
      levels(k, 0) = (static_cast<double>(first + k) + 0.5) / points_;
    }
  }

 private:
  QuasiRandom sequence_;
  double points_;
};

}  // namespace sacpp::detail
