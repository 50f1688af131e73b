#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// A value of a discrete distribution, and its weight.
struct Atom {
  double value = 0;
  double weight = 0;

  bool operator<(const Atom& other) const { return value < other.value; }
};

/// A discrete distribution: its atoms in ascending order.
using Atoms = std::vector<Atom>;

/// A sum of weights that falls short of a rank by less than this share of it reaches that rank. It
/// is the rounding of a sum of a million equal weights, so their unit does not move a quantile.
inline constexpr double rank_rounding = 0x1p-35;

/// The least cumulative weight that reaches a rank.
inline double least_reaching(double rank) { return rank * (1 - rank_rounding); }

/// The weighted inverse distribution function: the least value whose cumulative weight reaches a
/// rank.
class InverseCdf {
 public:
  InverseCdf() = default;

  explicit InverseCdf(Atoms ascending) : cumulative_(std::move(ascending)) {
    for (std::size_t i = 1; i < cumulative_.size(); ++i) {
      cumulative_[i].weight += cumulative_[i - 1].weight;
    }
  }

  /// Of values in any order. NaN is left out, and null weights are all 1.
  static InverseCdf of(const double* values, const double* weights, Index count) {
    Atoms atoms;
    atoms.reserve(count);
    for (Index i = 0; i < count; ++i) {
      if (!std::isnan(values[i])) atoms.push_back({values[i], weights != nullptr ? weights[i] : 1});
    }
    std::sort(atoms.begin(), atoms.end());
    return InverseCdf(std::move(atoms));
  }

  double total_weight() const { return cumulative_.empty() ? 0 : cumulative_.back().weight; }

  /// Ranks beyond either end give the extreme value. NaN if there are no values.
  double at_rank(double rank) const {
    if (cumulative_.empty()) return undefined;
    const double least = least_reaching(rank);
    return std::partition_point(cumulative_.begin(), cumulative_.end() - 1,
                                [&](const Atom& atom) { return atom.weight < least; })
        ->value;
  }

  double quantile(double level) const { return at_rank(level * total_weight()); }

  double weight_up_to(double value) const {
    const auto above = std::upper_bound(cumulative_.begin(), cumulative_.end(), Atom{value, 0});
    return above == cumulative_.begin() ? 0 : std::prev(above)->weight;
  }

 private:
  Atoms cumulative_;
};

}  // namespace sacpp::detail
