#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/detail/chaos/sobol_draws.hpp"

namespace sacpp {

/// A row an input or a group of them, a column an entry of theta. NaN where theta does not vary.
/// Dependent inputs keep the same definitions: a first-order index may then exceed the total one.
struct SobolIndices {
  Matrix first;  ///< Var E[theta | w_i] / Var theta.
  Matrix total;  ///< E Var[theta | the other inputs] / Var theta.
  Matrix first_std_error;
  Matrix total_std_error;
};

/// Of groups of inputs, each given by their positions.
inline SobolIndices sobol_of_groups(const ChaosExpansion& expansion,
                                    std::vector<std::vector<Index>> groups) {
  const Index inputs = expansion.inputs().size();
  for (std::vector<Index>& group : groups) {
    std::sort(group.begin(), group.end());
    require(!group.empty() && group[0] >= 0 && group.back() < inputs &&
                std::adjacent_find(group.begin(), group.end()) == group.end(),
            "a group must hold some of the ", inputs, " inputs, each once");
  }
  const Matrix blank = Matrix::Zero(detail::length(groups), expansion.size());
  SobolIndices found{blank, blank, blank, blank};
  detail::SobolDraws draws(expansion);
  for (Index j = 0; j < expansion.size(); ++j) {
    draws.move_to(j);
    for (Index g = 0; g < blank.rows(); ++g) {
      std::tie(found.first(g, j), found.first_std_error(g, j)) =
          draws.index(draws.closed(groups[g]));
      std::tie(found.total(g, j), found.total_std_error(g, j)) =
          draws.index(draws.total(groups[g]));
    }
  }
  return found;
}

/// Of each input.
inline SobolIndices sobol(const ChaosExpansion& expansion) {
  std::vector<std::vector<Index>> each(expansion.inputs().size());
  for (Index i = 0; i < detail::length(each); ++i) each[i].push_back(i);
  return sobol_of_groups(expansion, std::move(each));
}

/// The first-order index of each pair less those of its two inputs, which may be negative if they
/// are dependent. Of d inputs, the pair (i, k) is in row i d + k, and 0 if i = k.
struct SecondOrderIndices {
  Matrix second;
  Matrix std_error;
};

inline SecondOrderIndices second_order_sobol(const ChaosExpansion& expansion) {
  const Index inputs = expansion.inputs().size();
  require(inputs * inputs * expansion.size() <= Index{1} << 27,
          "there can be at most 2**27 second-order indices: use group for the pairs that you need");
  const Matrix blank = Matrix::Zero(inputs * inputs, expansion.size());
  SecondOrderIndices found{blank, blank};
  detail::SobolDraws draws(expansion);
  std::vector<Array> alone(inputs);
  for (Index j = 0; j < expansion.size(); ++j) {
    draws.move_to(j);
    for (Index i = 0; i < inputs; ++i) {
      alone[i] = draws.closed({i});
      for (Index k = 0; k < i; ++k) {
        Array part = draws.closed({k, i});
        for (const Index own : {i, k})
          detail::kernel.add_scaled(-1, alone[own].data(), part.data(), part.size());
        const auto pair = draws.index(part, draws.is_correlated() ? -1 : 0);
        for (const Index row : {i * inputs + k, k * inputs + i})
          std::tie(found.second(row, j), found.std_error(row, j)) = pair;
      }
    }
  }
  return found;
}

}  // namespace sacpp
