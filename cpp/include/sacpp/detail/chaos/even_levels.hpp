#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/basis/inputs.hpp"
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

/// Each input's quantiles at the levels 1 / cells, 2 / cells, ..., and a value near its top. It has
/// a column an input.
inline Matrix cell_edges(const Inputs& inputs, Index cells) {
  const Index points = 64 * cells;
  RowMatrix levels(points, inputs.size());
  EvenLevels(inputs.size(), points)(0, levels);
  const RowMatrix w = inputs.quantile(levels);
  Matrix edges(cells, inputs.size());
  std::vector<double> column(points);
  for (Index j = 0; j < w.cols(); ++j) {
    for (Index i = 0; i < points; ++i) column[i] = w(i, j);
    std::sort(column.begin(), column.end());
    for (Index cell = 0; cell < cells; ++cell)
      edges(cell, j) = column[(cell + 1) * points / cells - 1];
  }
  return edges;
}

}  // namespace sacpp::detail
