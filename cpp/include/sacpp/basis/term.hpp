#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <tuple>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp {

namespace detail {

template <class Container>
Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

}  // namespace detail

/// The function B_degree of one input, for a degree above 0.
struct Factor {
  int input = 0;
  int degree = 1;

  bool operator<(const Factor& other) const {
    return std::tie(input, degree) < std::tie(other.input, other.degree);
  }
  bool operator==(const Factor& other) const {
    return input == other.input && degree == other.degree;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("input", input)("degree", degree);
  }
};

/// A product of factors in increasing inputs. The empty one is the constant 1. A search for terms
/// makes thousands of them, so a few factors are held with no allocation.
class Term {
 public:
  Term() = default;
  Term(std::initializer_list<Factor> factors) { assign(factors); }

  std::size_t size() const { return many_.empty() ? count_ : many_.size(); }
  bool empty() const { return size() == 0; }
  const Factor* begin() const { return many_.empty() ? few_.data() : many_.data(); }
  const Factor* end() const { return begin() + size(); }
  const Factor& operator[](std::size_t k) const { return begin()[k]; }
  const Factor& back() const { return end()[-1]; }

  bool operator==(const Term& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }
  bool operator!=(const Term& other) const { return !(*this == other); }
  bool operator<(const Term& other) const {
    return std::lexicographical_compare(begin(), end(), other.begin(), other.end());
  }

  /// The term with its degree in one input changed `by` so much.
  Term shifted(int input, int by) const {
    Term term;
    const Factor* factor = begin();
    for (; factor != end() && factor->input < input; ++factor) term.append(*factor);
    if (factor != end() && factor->input == input) by += factor++->degree;
    if (by != 0) term.append({input, by});
    for (; factor != end(); ++factor) term.append(*factor);
    return term;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    std::vector<Factor> factors(begin(), end());
    archive("factors", factors);
    if (archive.loading()) assign(factors);
  }

 private:
  template <class Factors>
  void assign(const Factors& factors) {
    count_ = 0;
    many_.clear();
    for (const Factor factor : factors) append(factor);
  }

  void append(Factor factor) {
    if (count_ < few_.size()) {
      few_[count_++] = factor;
      return;
    }
    if (many_.empty()) many_.assign(few_.begin(), few_.end());
    many_.push_back(factor);
  }

  std::array<Factor, 4> few_;
  std::size_t count_ = 0;
  std::vector<Factor> many_;  ///< All the factors, once they are more.
};

using Terms = std::vector<Term>;

inline int total_degree(const Term& term) {
  int total = 0;
  for (const Factor& factor : term) total += factor.degree;
  return total;
}

inline int degree_in(const Term& term, Index input) {
  for (const Factor& factor : term) {
    if (factor.input == input) return factor.degree;
  }
  return 0;
}

/// The order of terms: by total degree, and then higher degrees in earlier inputs first.
inline bool precedes(const Term& a, const Term& b) {
  if (total_degree(a) != total_degree(b)) return total_degree(a) < total_degree(b);
  return std::lexicographical_compare(
      a.begin(), a.end(), b.begin(), b.end(),
      [](Factor x, Factor y) { return std::tie(x.input, y.degree) < std::tie(y.input, x.degree); });
}

}  // namespace sacpp
