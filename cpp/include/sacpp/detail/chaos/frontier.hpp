#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "sacpp/basis/terms.hpp"
#include "sacpp/detail/base/indices.hpp"

namespace sacpp::detail {

/// The places of the `most` largest keys, largest first, and the earlier first among equals.
inline Indices largest_first(const std::vector<double>& keys, Index most) {
  std::vector<std::pair<double, Index>> ranks(keys.size());
  for (Index k = 0; k < length(keys); ++k) ranks[k] = {std::isnan(keys[k]) ? 0 : -keys[k], k};
  std::nth_element(ranks.begin(), ranks.begin() + most, ranks.end());
  std::sort(ranks.begin(), ranks.begin() + most);
  Indices places(most);
  for (Index k = 0; k < most; ++k) places[k] = ranks[k].second;
  return places;
}

/// The terms next to those of a fit, and how large each is likely to be.
class Frontier {
 public:
  /// `noise` is the variance of a coefficient. The square of one that was not chosen is below it.
  Frontier(const Terms& terms, const Vector& coefficients, double noise)
      : terms_(terms), squares_(terms.size()), noise_(noise), total_(noise) {
    std::sort(terms_.begin(), terms_.end());
    for (Index k = 0; k < length(terms); ++k) {
      const double square = squares_[place_of(terms[k])] = coefficients[k] * coefficients[k];
      for (const Factor& factor : terms[k]) {
        if (factor.input >= length(by_input_)) by_input_.resize(factor.input + 1);
        by_input_[factor.input] += square;
      }
      if (k > 0) total_ += square;
    }
  }

  bool holds(const Term& term) const { return place_of(term) >= 0; }

  /// A term's squared coefficient, up to a factor common to the terms. It is the geometric mean,
  /// over the term's inputs i, of the square one degree down in i times the total Sobol index of i.
  /// An odd or even function has nothing one degree down, so a tenth of the like from two degrees
  /// down will do.
  double expected_square(const Term& term) const {
    // Empirical. More finds the terms of an odd or even function sooner, and shrinks noise less.
    constexpr double tenth = 0.1;
    if (total_degree(term) <= 1) return total_;
    double logs = 0;
    for (const Factor& factor : term) {
      logs +=
          std::log(square(term.shifted(factor.input, -1))) + std::log(total_index(factor.input));
    }
    double most = std::max(std::exp(logs / static_cast<double>(term.size())), tenth * noise_);
    for (const Factor& first : term) {
      const Term parent = term.shifted(first.input, -1);
      for (const Factor& second : parent) {
        if (second.input < first.input) continue;
        const Term rest = parent.shifted(second.input, -1);
        most = std::max(most, tenth * (rest.empty() ? total_ : square(rest)) *
                                  total_index(first.input) * total_index(second.input));
      }
    }
    return most;
  }

  /// Terms a few degrees above one of the fit in one input, or a degree above in two. The
  /// likeliest `most` are kept.
  Terms neighbours(const Inputs& inputs, int most_degree, Index most) const {
    // These hold the search to a few thousand candidates.
    constexpr int most_idle_inputs = 24;  // Among more, an input in no term is tried only alone.
    // Beyond so many, two inputs are raised only from the constant.
    constexpr Index most_pairs = 2000;
    const int count = static_cast<int>(inputs.size());
    const int most_rise = count == 1 ? 4 : 2;  // One input has few neighbours, and can afford more.
    const bool all_pairs = Index{count} * count * length(terms_) <= most_pairs;
    std::vector<bool> matters(count, count <= most_idle_inputs);
    for (const Term& term : terms_) {
      for (const Factor& factor : term) matters[factor.input] = true;
    }
    Terms found;
    const auto add = [&](Term term) {
      if (!holds(term)) found.push_back(std::move(term));
    };
    Indices limits(count);
    for (int i = 0; i < count; ++i) {
      limits[i] = std::min<Index>(inputs[i].max_terms() - 1, most_degree);
      for (const Term& term : terms_) {
        if (!matters[i] && !term.empty()) break;
        const Index room = limits[i] - degree_in(term, i);
        for (int by = 1; by <= most_rise && by <= room; ++by) add(term.shifted(i, by));
        for (int other = 0; matters[i] && room > 0 && (all_pairs || term.empty()) && other < i;
             ++other) {
          if (matters[other] && degree_in(term, other) < limits[other])
            add(term.shifted(i, 1).shifted(other, 1));
        }
      }
    }
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    if (length(found) <= most) return found;
    std::vector<double> expected(found.size());
    for (Index k = 0; k < length(found); ++k) expected[k] = expected_square(found[k]);
    Terms likeliest;
    for (const Index k : largest_first(expected, most)) likeliest.push_back(found[k]);
    return likeliest;
  }

 private:
  double total_index(int input) const {
    return ((input < length(by_input_) ? by_input_[input] : 0) + noise_ / 2) / total_;
  }

  double square(const Term& term) const {
    const Index place = place_of(term);
    return std::max(place < 0 ? 0 : squares_[place], noise_ / 2);
  }

  /// Negative if the fit lacks it.
  Index place_of(const Term& term) const {
    const auto at = std::lower_bound(terms_.begin(), terms_.end(), term);
    return at != terms_.end() && *at == term ? at - terms_.begin() : -1;
  }

  Terms terms_;                   ///< Sorted.
  std::vector<double> squares_;   ///< Of their coefficients.
  std::vector<double> by_input_;  ///< The sum of those whose terms hold each input.
  double noise_;
  double total_;  ///< The variance of the fit, and the noise.
};

}  // namespace sacpp::detail
