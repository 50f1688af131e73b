#pragma once

#include <algorithm>
#include <utility>

#include "sacpp/detail/linalg/products.hpp"

namespace sacpp::detail {

/// Consecutive columns of a symmetric matrix whose block is diagonal. In a Gram matrix they are the
/// levels of a factor, since no row has two.
struct DiagonalRun {
  Index first = 0;
  Index count = 0;

  /// The longest in a lower triangle. It is empty if it would be too short to save any work.
  explicit DiagonalRun(const Matrix& lower) {
    constexpr Index shortest = 64;
    const Index size = lower.rows();
    for (Index begin = 0, end = 0; size - begin >= shortest; begin = end) {
      Index limit = size;
      for (end = begin; end < limit; ++end) {
        const double* const column = &lower(0, end);
        limit = std::find_if(column + end + 1, column + limit, [](double x) { return x != 0; }) -
                column;
      }
      if (end - begin < std::max(shortest, count + 1)) continue;
      first = begin;
      count = end - begin;
    }
  }

  Index end() const { return first + count; }

  bool holds(Index column) const { return column >= first && column < end(); }
};

/// a m, for a symmetric m. It skips the zeros of m's diagonal run.
inline Matrix times_symmetric(const Matrix& a, const Matrix& m) {
  const DiagonalRun run(m);
  if (run.count == 0) return product(a, m);
  Matrix out = Matrix::Zero(a.rows(), m.cols());
  for (const auto& [first, count] :
       {std::pair{Index{0}, run.first}, {run.end(), m.rows() - run.end()}}) {
    add_product(1, a.middleCols(first, count), m.middleRows(first, count), out);
    add_product(1, a.middleCols(run.first, run.count), m.block(run.first, first, run.count, count),
                out.middleCols(first, count));
  }
  for (Index j = run.first; j < run.end(); ++j)
    kernel.add_scaled(m(j, j), a.col(j).data(), out.col(j).data(), a.rows());
  return out;
}

}  // namespace sacpp::detail
