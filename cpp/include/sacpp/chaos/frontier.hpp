#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "sacpp/basis/terms.hpp"

namespace sacpp {

/// The terms next to those of a fit, and how large each is likely to be.
class Frontier {
 public:
  /// `noise` is the variance of a coefficient, which a term that was not chosen is below.
  Frontier(const Terms& terms, const Vector& coefficients, double noise)
      : noise_(noise), total_(noise) {
    energy_.reserve(terms.size());
    for (Index k = 0; k < length(terms); ++k) {
      const double energy = coefficients[k] * coefficients[k];
      energy_.emplace_back(terms[k], energy);
      for (const Factor& factor : terms[k]) {
        if (factor.input >= length(involved_)) involved_.resize(factor.input + 1);
        involved_[factor.input] += energy;
      }
      if (k > 0) total_ += energy;
    }
    std::sort(energy_.begin(), energy_.end());
  }

  bool holds(const Term& term) const { return find(term) != nullptr; }

  /// A square coefficient, up to a factor common to the terms: that of a parent, times the share
  /// of the variance in the input that leads from it. In an odd or even function, the parent is two
  /// degrees down.
  double guess(const Term& term) const {
    if (total_degree(term) <= 1) return total_;
    double logs = 0;
    for (const Factor& factor : term) {
      logs += std::log(energy(term.shifted(factor.input, -1))) + std::log(share(factor.input));
    }
    double most = std::max(std::exp(logs / static_cast<double>(term.size())), 0.1 * noise_);
    for (std::size_t a = 0; a < term.size(); ++a) {
      const Term parent = term.shifted(term[a].input, -1);
      for (const Factor& factor : parent) {
        if (factor.input < term[a].input) continue;
        const Term rest = parent.shifted(factor.input, -1);
        most = std::max(most, 0.1 * (rest.empty() ? total_ : energy(rest)) * share(term[a].input) *
                                  share(factor.input));
      }
    }
    return most;
  }

  /// Terms a degree or two above one of the fit, in one input or, while they are few, in two. An
  /// odd or even function skips degrees. The likeliest `most` are kept.
  Terms neighbours(const Inputs& inputs, int most_degree, Index most) const {
    const int count = static_cast<int>(inputs.size());
    std::vector<bool> matters(count, count <= 24);
    for (const auto& entry : energy_) {
      for (const Factor& factor : entry.first) matters[factor.input] = true;
    }
    Terms found;
    found.reserve(std::min<Index>(4 * count * length(energy_), 4096));
    std::vector<Index> limits(count);
    for (int i = 0; i < count; ++i) {
      limits[i] = std::min<Index>(inputs[i].max_terms() - 1, most_degree);
      for (const auto& entry : energy_) {
        if (!matters[i] && !entry.first.empty()) break;
        const int room = static_cast<int>(
            std::min<Index>(count == 1 ? 4 : 2, limits[i] - degree_in(entry.first, i)));
        for (int by = 1; by <= room; ++by) found.push_back(entry.first.shifted(i, by));
      }
      for (int other = 0; matters[i] && other < i; ++other) {
        for (const auto& entry : energy_) {
          if (!matters[other] || (!entry.first.empty() && count * count * length(energy_) > 2000))
            break;
          if (degree_in(entry.first, i) < limits[i] &&
              degree_in(entry.first, other) < limits[other]) {
            found.push_back(entry.first.shifted(i, 1).shifted(other, 1));
          }
        }
      }
    }
    std::vector<const Term*> fresh;
    fresh.reserve(found.size());
    for (const Term& term : found) {
      if (!holds(term)) fresh.push_back(&term);
    }
    std::sort(fresh.begin(), fresh.end(), [](const Term* a, const Term* b) { return *a < *b; });
    Terms terms;
    terms.reserve(fresh.size());
    for (const Term* term : fresh) {
      if (terms.empty() || terms.back() != *term) terms.push_back(*term);
    }
    if (length(terms) <= most) return terms;
    std::multimap<double, Term> ranked;
    for (Term& term : terms) ranked.emplace(-guess(term), std::move(term));
    terms.clear();
    for (auto entry = ranked.begin(); length(terms) < most; ++entry) terms.push_back(entry->second);
    return terms;
  }

 private:
  /// Of the variance, in the terms with this input.
  double share(int input) const {
    return ((input < length(involved_) ? involved_[input] : 0) + noise_ / 2) / total_;
  }

  double energy(const Term& term) const {
    const double* found = find(term);
    return std::max(found == nullptr ? 0 : *found, noise_ / 2);
  }

  const double* find(const Term& term) const {
    const auto entry = std::partition_point(energy_.begin(), energy_.end(),
                                            [&](const auto& held) { return held.first < term; });
    return entry != energy_.end() && entry->first == term ? &entry->second : nullptr;
  }

  std::vector<std::pair<Term, double>> energy_;  ///< Sorted.
  std::vector<double> involved_;
  double noise_;
  double total_;
};

}  // namespace sacpp
