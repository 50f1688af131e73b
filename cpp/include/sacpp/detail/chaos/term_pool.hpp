#pragma once

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "sacpp/detail/chaos/sparse_fit.hpp"
#include "sacpp/detail/chaos/term_prior.hpp"

namespace sacpp::detail {

/// The terms that a `PosteriorFit` chooses from, each with its prior and with what the values say
/// of it. `noise` is the variance that the residuals would give to a lone coefficient.
class TermPool {
 public:
  TermPool(const Inputs& inputs, bool noisy) : inputs_(inputs), prior_(noisy) {}

  Index size() const { return length(terms_); }
  const Terms& terms() const { return terms_; }
  double prior_variance(Index k) const { return prior_.variance(k); }
  void set_evidence(Index k, const Evidence& evidence) { evidence_[k] = evidence; }

  /// Adds a term that is new, unless its prior variance is under the least.
  void offer(const Term& term, double least_variance = 0) {
    if (known_.count(term) > 0 || !prior_.add(term, least_variance)) return;
    known_.insert(term);
    terms_.push_back(term);
    evidence_.emplace_back();
    widened_.push_back(false);
  }

  /// Offers the low degrees of each input alone, and the products of two.
  void offer_lowest() {
    constexpr Index most_paired = 30;   // Inputs. More would fill the pool with their pairs.
    constexpr Index first_degrees = 6;  // A wave may have little in its first few.
    for (int degree = 1; degree <= first_degrees && size() < crowded / 2; ++degree) {
      for (int i = 0; i < inputs_.size(); ++i) {
        if (degree <= most_degree(i)) offer({{i, degree}});
      }
    }
    for (int i = 0; i < inputs_.size() && inputs_.size() <= most_paired; ++i) {
      for (int k = 0; k < i; ++k) {
        if (most_degree(i) > 0 && most_degree(k) > 0) offer({{k, 1}, {i, 1}});
      }
    }
  }

  void learn(int steps) {
    for (int step = 0; step < steps; ++step) prior_.learn(evidence_);
  }

  /// Offers the neighbours of the terms that the values determine: two degrees up in any input, or
  /// one down.
  void widen(double noise) {
    constexpr double determined = 3;  // A prior variance over that of the estimate.
    for (Index k = 0, known = size(); k < known && size() < 2 * crowded; ++k) {
      if (widened_[k] || prior_.variance(k) < determined * evidence_[k].variance) continue;
      widened_[k] = true;
      const Term term = terms_[k];
      const double least = size() < crowded ? faint * noise : noise;
      for (int i = 0; i < inputs_.size(); ++i) {
        const int degree = degree_in(term, i);
        for (int by = 1; by <= 2 && degree + by <= most_degree(i); ++by)
          offer(term.shifted(i, by), least);
        if (degree > 0 && total_degree(term) > 1) offer(term.shifted(i, -1), least);
      }
    }
  }

  /// Whether the values could say next to nothing of a term.
  bool is_faint(Index k, double noise) const { return prior_.variance(k) < faint * noise; }

  /// The terms whose coefficients have the largest posterior mean squares.
  Indices likeliest(Index most, double noise) const {
    constexpr double least_square = 0.05;  // Of the noise. A smaller term is shrunk to nothing.
    std::vector<double> squares(size());
    Index wanted = 0;
    for (Index k = 0; k < size(); ++k) {
      const double variance = prior_.variance(k);
      const double share = variance / (variance + evidence_[k].variance);
      const double mean = share * evidence_[k].estimate;
      squares[k] = variance * (1 - share) + mean * mean;
      wanted += squares[k] > least_square * noise ? 1 : 0;
    }
    return largest_first(squares, std::min(wanted, most));
  }

 private:
  /// Each term costs a pass over the values in each round. Beyond so many, one joins only if it is
  /// expected to show, and none joins beyond twice as many.
  static constexpr Index crowded = 2500;
  static constexpr double faint = 0.01;  ///< A prior variance over the noise.

  Index most_degree(int input) const {
    return std::min<Index>(inputs_[input].max_terms() - 1, SparseFit::Settings().most_degree);
  }

  const Inputs& inputs_;
  TermPrior prior_;
  std::set<Term> known_;
  Terms terms_;  ///< The next two have an entry for each.
  std::vector<Evidence> evidence_;
  std::vector<bool> widened_;
};

}  // namespace sacpp::detail
