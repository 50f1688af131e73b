#pragma once

#include <functional>
#include <numeric>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

using Indices = std::vector<Index>;

/// 0, 1, ..., count - 1.
inline Indices first_indices(Index count) {
  Indices all(count);
  std::iota(all.begin(), all.end(), Index{0});
  return all;
}

/// The indices that pass a test.
inline Indices those(const Indices& indices, const std::function<bool(Index)>& test) {
  Indices passed;
  passed.reserve(indices.size());
  for (const Index index : indices) {
    if (test(index)) passed.push_back(index);
  }
  return passed;
}

}  // namespace sacpp::detail
