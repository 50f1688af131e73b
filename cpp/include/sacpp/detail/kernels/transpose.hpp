#pragma once

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/readahead.hpp"
#include "sacpp/detail/kernels/table.hpp"

namespace sacpp::detail::kernels {

/// Copies rows that lie `stride` doubles apart into the columns of `out`. It asks for the next few
/// rows as it goes, since a strided read defeats the processor's own guess.
SACPP_KERNEL inline void transpose(const double* rows, Index stride, Strided<double> out) {
  const Index count = out.rows;
  const Index width = out.cols;
  const Index soon = Index{sizeof(double)} * stride * std::max<Index>(2 * lanes, 512 / (width + 1));
  Readahead ahead;
  Index i = 0;
  // A tile of narrow rows reads on into later ones, so the final rows are left to the plain loop.
  const Index tiled = width >= lanes ? count - lanes + 1 : stride == width ? count - 2 * lanes : 0;
  for (; i < tiled; i += lanes) {
    for (Index next = 0; next < width; next += lanes) {
      const Index j = width >= lanes ? std::min(next, width - lanes) : 0;
      Tile tile;
      for (Index k = 0; k < lanes; ++k) {
        const double* from = rows + (i + k) * stride + j;
        if (next % 8 == 0) prefetch(reinterpret_cast<std::uintptr_t>(from) + soon);
        tile.packet[k] = load(from);
      }
      ahead.tick<lanes >= 8 ? 6 : 1>();
      Eigen::internal::ptranspose(tile);
      for (Index k = 0; k < lanes; ++k) {
        if (k < width) store(out.data + i + (j + k) * out.stride, tile.packet[k]);
      }
    }
  }
  for (; i < count; ++i) {
    for (Index j = 0; j < width; ++j) out.data[i + j * out.stride] = rows[i * stride + j];
  }
}

}  // namespace sacpp::detail::kernels
