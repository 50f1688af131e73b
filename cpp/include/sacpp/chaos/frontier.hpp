#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "sacpp/basis/terms.hpp"

namespace sacpp {

/// The terms next to those of a fit, and how large each is likely to be.
class Frontier {
 public:
  /// `noise` is the variance of a coefficient, which a term that was not chosen is below.
  Frontier(const Terms& terms, const Vector& coefficients, double noise)
      : noise_(noise), total_(noise) {
    for (Index k = 0; k < length(terms); ++k) {
      energy_[terms[k]] = coefficients[k] * coefficients[k];
      for (const Factor& factor : terms[k])
        involved_[factor.input] += coefficients[k] * coefficients[k];
      if (k > 0) total_ += coefficients[k] * coefficients[k];
    }
  }

  bool holds(const Term& term) const { return energy_.count(term) > 0; }

  /// A square coefficient, up to a factor common to the terms: that of a parent, times the share
  /// of the variance in the input that leads from it. In an odd or even function, the parent is two
  /// degrees down.
  double guess(const Term& term) const {
    if (total_degree(term) <= 1) return total_;
    double logs = 0;
    for (const Factor& factor : term) {
      logs += std::log(energy(shifted(term, factor.input, -1))) + std::log(share(factor.input));
    }
    double most = std::max(std::exp(logs / static_cast<double>(term.size())), 0.1 * noise_);
    for (std::size_t a = 0; a < term.size(); ++a) {
      const Term parent = shifted(term, term[a].input, -1);
      for (const Factor& factor : parent) {
        if (factor.input < term[a].input) continue;
        const Term rest = shifted(parent, factor.input, -1);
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
    std::set<Term> found;
    std::vector<Index> limits(count);
    for (int i = 0; i < count; ++i) {
      limits[i] = std::min<Index>(inputs[i].max_terms() - 1, most_degree);
      for (const auto& entry : energy_) {
        if (!matters[i] && !entry.first.empty()) break;
        const int room = static_cast<int>(
            std::min<Index>(count == 1 ? 4 : 2, limits[i] - degree_in(entry.first, i)));
        for (int by = 1; by <= room; ++by) found.insert(shifted(entry.first, i, by));
      }
      for (int other = 0; matters[i] && other < i; ++other) {
        for (const auto& entry : energy_) {
          if (!matters[other] || (!entry.first.empty() && count * count * length(energy_) > 2000))
            break;
          if (degree_in(entry.first, i) < limits[i] &&
              degree_in(entry.first, other) < limits[other]) {
            found.insert(shifted(shifted(entry.first, i, 1), other, 1));
          }
        }
      }
    }
    Terms terms;
    std::copy_if(found.begin(), found.end(), std::back_inserter(terms),
                 [&](const Term& t) { return !holds(t); });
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
    const auto entry = involved_.find(input);
    return ((entry == involved_.end() ? 0 : entry->second) + noise_ / 2) / total_;
  }

  double energy(const Term& term) const {
    const auto entry = energy_.find(term);
    return entry == energy_.end() ? noise_ / 2 : std::max(entry->second, noise_ / 2);
  }

  std::map<Term, double> energy_;
  std::map<int, double> involved_;
  double noise_;
  double total_;
};

}  // namespace sacpp
