#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/summaries/condense.hpp"

namespace sacpp {

inline double total_weight(const Atoms& atoms) {
  double total = 0;
  for (const Atom& atom : atoms) total += atom.weight;
  return total;
}

/// The atoms of both, in order, with equal values joined. Which list is next is unpredictable, so
/// there is no branch on it.
inline Atoms merged(const Atoms& one, const Atoms& two) {
  Atoms both(one.size() + two.size());
  const Atom* a = one.data();
  const Atom* b = two.data();
  const Atom* const a_end = a + one.size();
  const Atom* const b_end = b + two.size();
  Atom* out = both.data();
  while (a != a_end && b != b_end) {
    const bool second = *b < *a;
    *out = *(second ? b : a);
    if (a->value == b->value) out->weight += (b++)->weight;
    ++out;
    a += static_cast<int>(!second);
    b += static_cast<int>(second);
  }
  both.resize(std::copy(b, b_end, std::copy(a, a_end, out)) - both.data());
  return both;
}

/// How much weight one atom may stand for, as a share of the whole. The unit is the sampling error
/// of a rank, sqrt(F (1 - F) / rows), so that a summary's own error stays a fraction of it.
class Resolution {
 public:
  /// About `budget` atoms cover the ranks far from every level.
  Resolution(std::vector<double> levels, double budget)
      : levels_(std::move(levels)), budget_(budget) {
    std::sort(levels_.begin(), levels_.end());
    for (const double level : levels_) floor_ = std::min(floor_, level * (1 - level));
  }

  double sampling_error(double share, double rows) const {
    return std::sqrt(std::max(share * (1 - share), floor_) / rows);
  }

  /// The least sampling error, as a share of some `rows`, that any stream which holds them can have
  /// at a level that falls at `share` of them. It is never above that of a median.
  double least_error(double share, double rows) const {
    const auto next = std::lower_bound(levels_.begin(), levels_.end(), share);
    double variance = 0.25;
    if (next != levels_.end()) variance = std::min(variance, *next * (1 - share));
    if (next != levels_.begin()) variance = std::min(variance, (1 - *std::prev(next)) * share);
    return std::sqrt(variance / rows);
  }

  /// The share allowed far from every level, which is where a drifting stream may move one to.
  double coarsest(double share, double rows) const {
    return sampling_error(share, std::min(rows / (fine * fine), budget_ * budget_ / 25));
  }

  double allowed(double share, double rows) const {
    const double coarse = coarsest(share, rows);
    const auto next = std::lower_bound(levels_.begin(), levels_.end(), share);
    double distance = next != levels_.end() ? *next - share : 1;
    if (next != levels_.begin()) distance = std::min(distance, share - *std::prev(next));
    const double finest = std::max(fine * sampling_error(share, rows), coarse / 256);
    return std::min(std::max(distance / 32, finest), coarse);
  }

  /// Joins neighbours as far as allowed. The survivor is drawn by weight, so ranks stay unbiased.
  void compress(Atoms& atoms, double rows, Random random) const {
    if (atoms.empty()) return;
    const double total = total_weight(atoms);
    using namespace kernels;
    Atom* out = atoms.data();
    auto value = splat<Narrow>(out->value);
    auto weight = splat<Narrow>(out->weight);
    double passed = out->weight;
    double limit = 0;
    double renew_at = 0;
    for (std::size_t i = 1; i < atoms.size(); ++i) {
      if (passed >= renew_at) {
        const double below = passed - first_lane(weight);
        limit = total * allowed(below / total, rows);
        renew_at = passed + 16 * limit;
      }
      const Atom next = atoms[i];
      passed += next.weight;
      *out = {first_lane(value), first_lane(weight)};
      // Whether two join is unpredictable, so it is a mask and not a branch.
      const auto more = splat<Narrow>(next.weight);
      const Narrow joined = add(weight, more);
      out += static_cast<int>(first_lane(joined) > limit);
      weight = if_at_most(joined, splat<Narrow>(limit), joined, more);
      value = if_at_most(multiply(splat<Narrow>(random.uniform()), weight), more,
                         splat<Narrow>(next.value), value);
    }
    *out = {first_lane(value), first_lane(weight)};
    atoms.resize(out + 1 - atoms.data());
  }

 private:
  static constexpr double fine = 0.3;

  std::vector<double> levels_;
  double budget_;
  double floor_ = 0.25;
};

}  // namespace sacpp
