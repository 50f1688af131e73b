#pragma once

#include <algorithm>

#include "sacpp/detail/stats/inverse_cdf.hpp"

namespace sacpp::detail {

inline double total_weight(const Atoms& atoms) {
  double total = 0;
  for (const Atom& atom : atoms) total += atom.weight;
  return total;
}

/// The value is at least the last one.
inline void append_atom(Atoms& atoms, double value, double weight) {
  if (!atoms.empty() && atoms.back().value == value) {
    atoms.back().weight += weight;
  } else {
    atoms.push_back({value, weight});
  }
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

}  // namespace sacpp::detail
