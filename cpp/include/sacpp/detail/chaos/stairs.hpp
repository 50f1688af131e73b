#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// A quantile of counts or of rounded values climbs in stairs as w varies. A smooth curve through
/// stairs of height h misses them by h^2 / 12 in mean square, where h is the gap between the draws
/// on either side of it. This is the mean of that over the `fitted` values.
///
/// It is infinite if one atom stands alone, as the 0 of a claim does: the quantile then rests on it
/// over some range of w, and no gap tells how far a curve is from that.
inline double squared_miss_of_stairs(Array draws, const Array& fitted) {
  constexpr Index alone = 4;  // Its draws over those of any other atom. A lattice's are more even.
  std::sort(draws.begin(), draws.end());
  std::vector<Index> ties{0};
  for (auto first = draws.begin(); first != draws.end(); first += ties.back())
    ties.push_back(std::upper_bound(first, draws.end(), *first) - first);
  std::partial_sort(ties.begin(), ties.begin() + 2, ties.end(), std::greater());
  if (ties[0] > alone * ties[1]) return infinity;
  double squares = 0;
  for (const double value : fitted) {
    const auto above = std::upper_bound(draws.begin(), draws.end(), value);
    if (above != draws.begin() && above != draws.end()) squares += std::pow(*above - above[-1], 2);
  }
  return squares / (12 * static_cast<double>(fitted.size()));
}

}  // namespace sacpp::detail
