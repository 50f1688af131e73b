#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "sacpp/basis/term.hpp"
#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp::detail {

/// What the values say of one coefficient, leaving its own prior aside: a normal estimate.
struct Evidence {
  double estimate = 0;
  double variance = infinity;
};

/// The prior N(0, lambda_k) of each term's coefficient, learnt from the values (empirical Bayes).
/// log lambda_k is a sum of effects: of the term's degree and number of inputs, of each of its
/// inputs and their degrees, of each pair of them, and of the term itself. So the terms that are
/// known say how large the others are. The effects have normal priors of their own.
class TermPrior {
 public:
  explicit TermPrior(bool noisy) : noisy_(noisy) {}

  Index size() const { return length(variances_); }
  double variance(Index k) const { return variances_[k]; }

  /// Adds a term that is not the constant, unless its variance would be under `least`.
  bool add(const Term& term, double least) {
    const auto first = length(entries_);
    const auto order = static_cast<double>(term.size());
    enter(level, 0, 0, 1);
    enter(degree, 0, 0, total_degree(term) - 1);
    enter(interaction, 0, 0, order - 1);
    enter(each_degree, total_degree(term), 0, 1);
    enter(parity, 0, 0, total_degree(term) % 2 == 0 ? 1 : 0);
    for (const Factor& factor : term) {
      enter(input, factor.input, 0, 1);
      enter(input_degree, factor.input, 0, factor.degree - 1);
      enter(input_parity, factor.input, 0, factor.degree % 2 == 0 ? 1 : 0);
      enter(input_interaction, factor.input, 0, order > 1 ? 1 : 0);
      enter(function, factor.input, factor.degree, 1);
      for (const Factor* other = term.begin(); other != &factor; ++other)
        enter(pair, factor.input, other->input, 1 / std::sqrt(order - 1));
    }
    const double variance = std::exp(std::min(sum(first, length(entries_), effects_), most_log));
    if (!(variance >= least)) {
      entries_.resize(first);
      return false;
    }
    enter(own, size(), 0, 1);
    starts_.push_back(length(entries_));
    variances_.push_back(variance);
    return true;
  }

  /// A damped scoring step towards the effects that maximise their prior times the product of
  /// N(estimate_k; 0, variance_k + lambda_k). With r = lambda / (variance + lambda) and
  /// z^2 = estimate^2 / (variance + lambda), a term's score is r (z^2 - 1) / 2. Its weight is
  /// r (z^2 + 1) / 4, so that no term asks for a step of over 2.
  void learn(const std::vector<Evidence>& evidence) {
    constexpr int iterations = 6;      // The next step makes up for an unfinished one.
    constexpr double most_change = 3;  // Of a log variance.
    std::vector<double> residual(effects_.size()), diagonal = precisions_;
    for (std::size_t e = 0; e < effects_.size(); ++e)
      residual[e] = precisions_[e] * (means_[e] - effects_[e]);
    Indices informative;
    std::vector<double> weights;
    for (Index k = 0; k < size(); ++k) {
      const double total = evidence[k].variance + variances_[k];
      const double share = variances_[k] / total;
      const double square = evidence[k].estimate * evidence[k].estimate / total;
      const double weight = share * (square + 1) / 4;
      if (!(weight > least_weight)) continue;
      informative.push_back(k);
      weights.push_back(weight);
      for (Index e = starts_[k]; e < starts_[k + 1]; ++e) {
        residual[entries_[e].effect] += entries_[e].value * share * (square - 1) / 2;
        diagonal[entries_[e].effect] += entries_[e].value * entries_[e].value * weight;
      }
    }
    // Conjugate gradients, preconditioned by the diagonal.
    std::vector<double> direction(effects_.size()), image(effects_.size()), move(effects_.size());
    double before = infinity;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      double norm = 0;
      for (std::size_t e = 0; e < image.size(); ++e)
        norm += residual[e] * residual[e] / diagonal[e];
      if (!(norm > epsilon)) break;
      for (std::size_t e = 0; e < image.size(); ++e) {
        direction[e] = residual[e] / diagonal[e] + norm / before * direction[e];
        image[e] = precisions_[e] * direction[e];
      }
      for (Index place = 0; place < length(informative); ++place) {
        const Index k = informative[place];
        const double change = weights[place] * sum(starts_[k], starts_[k + 1], direction);
        for (Index e = starts_[k]; e < starts_[k + 1]; ++e)
          image[entries_[e].effect] += entries_[e].value * change;
      }
      const double step = norm / kernel.dot(direction.data(), image.data(), length(image));
      kernel.add_scaled(step, direction.data(), move.data(), length(image));
      kernel.add_scaled(-step, image.data(), residual.data(), length(image));
      before = norm;
    }
    double rise = most_change;
    for (const Index k : informative)
      rise = std::max(rise, std::abs(sum(starts_[k], starts_[k + 1], move)));
    kernel.add_scaled(most_change / rise, move.data(), effects_.data(), length(move));
    for (Index k = 0; k < size(); ++k)
      variances_[k] = std::clamp(sum(starts_[k], starts_[k + 1], effects_), least_log, most_log);
    kernel.exp(variances_.data(), size());
  }

 private:
  /// The kinds of effect, in the order of `hyperpriors`.
  enum Kind : std::uint8_t {
    level,
    degree,
    parity,
    each_degree,
    interaction,
    input,
    input_degree,
    input_parity,
    input_interaction,
    function,
    pair,
    own
  };

  struct Normal {
    double mean;
    double deviation;
  };

  /// The prior of each kind of effect, for values of variance 1: without noise, and with it. They
  /// are empirical, and accuracy changes little within a factor of 1.5 of the deviations. Wider
  /// ones follow the noise, and narrower ones miss a model's form. Noise hides all but a few terms,
  /// so it leaves less to learn the effects from.
  static constexpr Normal hyperpriors[][2] = {
      {{-3, 4}, {-4, 4}},        // level
      {{-1.5, 1.5}, {-3, 0.7}},  // degree
      {{0, 1}, {0, 1}},          // parity
      {{0, 0.5}, {0, 0.7}},      // each_degree
      {{-0.5, 2}, {-0.5, 1}},    // interaction
      {{0, 2}, {0, 0.7}},        // input
      {{0, 1}, {0, 0.3}},        // input_degree
      {{0, 1.5}, {0, 0.3}},      // input_parity
      {{0, 1}, {0, 0.3}},        // input_interaction
      {{0, 1}, {0, 0.3}},        // function
      {{0, 1}, {0, 0.3}},        // pair
      {{0, 0.6}, {0, 0.3}},      // own
  };

  struct Entry {
    Index effect;
    double value;
  };

  static constexpr double least_weight = 0.005;  ///< A term with less is not worth its time.
  static constexpr double least_log = -200;      ///< Keeps the variances normal numbers.
  static constexpr double most_log = 1;          ///< No term is much larger than the values.

  void enter(Kind kind, Index first, Index second, double value) {
    if (value == 0) return;
    const auto key = static_cast<std::uint64_t>((first << 32 | second << 8) + kind);
    const auto [place, is_new] = places_.try_emplace(key, length(effects_));
    if (is_new) {
      const auto [mean, deviation] = hyperpriors[kind][noisy_ ? 1 : 0];
      effects_.push_back(mean);
      means_.push_back(mean);
      precisions_.push_back(1 / (deviation * deviation));
    }
    entries_.push_back({place->second, value});
  }

  double sum(Index first, Index end, const std::vector<double>& effects) const {
    double total = 0;
    for (Index e = first; e < end; ++e) total += entries_[e].value * effects[entries_[e].effect];
    return total;
  }

  bool noisy_;
  std::unordered_map<std::uint64_t, Index> places_;
  std::vector<double> effects_;  ///< This and the next two have an entry an effect.
  std::vector<double> means_;
  std::vector<double> precisions_;
  std::vector<Entry> entries_;  ///< Those of term k are from starts_[k] to starts_[k + 1].
  Indices starts_{0};
  std::vector<double> variances_;
};

}  // namespace sacpp::detail
