#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sacpp/basis/term.hpp"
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
/// known say how large the others are. The effects have priors of their own.
class TermPrior {
 public:
  explicit TermPrior(bool noisy) : noisy_(noisy) {}

  Index size() const { return length(variances_); }
  double variance(Index k) const { return variances_[k]; }

  /// Adds a term that is not the constant, unless its variance would be under `least`.
  bool add(const Term& term, double least) {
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
    const double variance = std::exp(std::min(design_.open_row_times(effects_), most_log));
    if (!(variance >= least)) {
      design_.drop_open_row();
      return false;
    }
    enter(own, size(), 0, 1);
    design_.close_row();
    variances_.push_back(variance);
    return true;
  }

  /// A damped scoring step towards the effects that maximise their prior times the product of
  /// N(estimate_k; 0, variance_k + lambda_k). With r = lambda / (variance + lambda) and
  /// z^2 = estimate^2 / (variance + lambda), a term's score is r (z^2 - 1) / 2. Its weight is
  /// r (z^2 + 1) / 4, so that no term asks for a step of over 2.
  void learn(const std::vector<Evidence>& evidence) {
    constexpr double most_change = 6;       // Of a log variance: the weights hold no further.
    constexpr double least_weight = 0.005;  // A term with less is not worth its time.
    Numbers precisions(effects_.size()), gradient(effects_.size());
    for (std::size_t e = 0; e < effects_.size(); ++e) {
      const auto [mean, deviation] = hyperprior(kinds_[e]);
      const double gap = mean - effects_[e];
      precisions[e] = 1 / (deviation * deviation);
      gradient[e] = is_cauchy(kinds_[e]) ? 2 * gap / (deviation * deviation + gap * gap)
                                         : precisions[e] * gap;
    }
    Rows informative;
    Numbers weights, scores;
    for (Index k = 0; k < size(); ++k) {
      const double total = evidence[k].variance + variances_[k];
      const double share = variances_[k] / total;
      const double square = evidence[k].estimate * evidence[k].estimate / total;
      const double weight = share * (square + 1) / 4;
      if (!(weight > least_weight)) continue;
      informative.copy_row(design_, k);
      weights.push_back(weight);
      scores.push_back(share * (square - 1) / 2);
    }
    informative.add_transposed_times(scores, gradient);
    const Numbers move = informative.solve(weights, precisions, std::move(gradient));
    double change = most_change;
    for (const double own : informative.times(move)) change = std::max(change, std::abs(own));
    kernel.add_scaled(most_change / change, move.data(), effects_.data(), length(move));
    variances_ = design_.times(effects_);
    for (double& log : variances_) log = std::clamp(log, least_log, most_log);
    kernel.exp(variances_.data(), size());
  }

 private:
  using Numbers = std::vector<double>;

  /// A sparse matrix Z, with a row a term and a column an effect. Entries go to an open last row.
  struct Rows {
    std::vector<int> starts{0};
    std::vector<int> columns;
    Numbers values;

    Index size() const { return length(starts) - 1; }
    SparseRows view() const { return {starts.data(), columns.data(), values.data()}; }
    void close_row() { starts.push_back(static_cast<int>(columns.size())); }
    void drop_open_row() { columns.resize(starts.back()), values.resize(starts.back()); }

    void copy_row(const Rows& other, Index k) {
      const int first = other.starts[k], end = other.starts[k + 1];
      columns.insert(columns.end(), other.columns.begin() + first, other.columns.begin() + end);
      values.insert(values.end(), other.values.begin() + first, other.values.begin() + end);
      close_row();
    }

    double open_row_times(const Numbers& x) const {
      double sum = 0;
      for (Index e = starts.back(); e < length(columns); ++e) sum += values[e] * x[columns[e]];
      return sum;
    }

    Numbers times(const Numbers& x) const {
      Numbers image(size());
      kernel.add_sparse_times(view(), size(), x.data(), image.data());
      return image;
    }

    void add_transposed_times(const Numbers& y, Numbers& out) const {
      kernel.add_sparse_transposed_times(view(), size(), y.data(), length(out), out.data());
    }

    /// Roughly solves (Z' diag(weights) Z + diag(ridge)) x = residual, by conjugate gradients that
    /// are preconditioned by the diagonal.
    Numbers solve(const Numbers& weights, const Numbers& ridge, Numbers residual) const {
      constexpr int iterations = 6;  // The next scoring step makes up for an unfinished one.
      const Index count = length(ridge);
      Numbers diagonal = ridge, direction(count), image(count), x(count);
      for (Index k = 0; k < size(); ++k) {
        for (int e = starts[k]; e < starts[k + 1]; ++e)
          diagonal[columns[e]] += values[e] * values[e] * weights[k];
      }
      double before = infinity;
      for (int iteration = 0; iteration < iterations; ++iteration) {
        double norm = 0;
        for (Index e = 0; e < count; ++e) norm += residual[e] * residual[e] / diagonal[e];
        if (!(norm > epsilon)) break;
        for (Index e = 0; e < count; ++e) {
          direction[e] = residual[e] / diagonal[e] + norm / before * direction[e];
          image[e] = ridge[e] * direction[e];
        }
        Numbers changes = times(direction);
        for (Index k = 0; k < size(); ++k) changes[k] *= weights[k];
        add_transposed_times(changes, image);
        const double step = norm / kernel.dot(direction.data(), image.data(), count);
        kernel.add_scaled(step, direction.data(), x.data(), count);
        kernel.add_scaled(-step, image.data(), residual.data(), count);
        before = norm;
      }
      return x;
    }
  };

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

  struct Hyperprior {
    double mean;
    double deviation;
  };

  /// The prior of each kind of effect, for values of variance 1: without noise, and with it. They
  /// are empirical, and accuracy changes little within a factor of 1.5 of the deviations. Wider
  /// ones follow the noise, and narrower ones miss a model's form. Noise hides all but a few terms,
  /// so it leaves less to learn the effects from.
  static constexpr Hyperprior hyperpriors[][2] = {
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

  static constexpr double least_log = -200;  ///< Keeps the variances normal numbers.
  static constexpr double most_log = 1;      ///< No term is much larger than the values.

  const Hyperprior& hyperprior(Kind kind) const { return hyperpriors[kind][noisy_ ? 1 : 0]; }

  /// An effect's prior is normal, unless values with no noise can show that an input or a pair does
  /// nothing at all: that needs Cauchy's tails. Its steps keep the normal curvature, or an effect
  /// whose terms have become too small to see would leap back to its mean.
  bool is_cauchy(Kind kind) const { return !noisy_ && (kind == input || kind == pair); }

  /// Adds an effect to the open row. `first` and `second` tell apart those of one kind.
  void enter(Kind kind, Index first, Index second, double value) {
    if (value == 0) return;
    const auto key = static_cast<std::uint64_t>((first << 32 | second << 8) + kind);
    const auto [place, is_new] = places_.try_emplace(key, static_cast<int>(effects_.size()));
    if (is_new) {
      effects_.push_back(hyperprior(kind).mean);
      kinds_.push_back(kind);
    }
    design_.columns.push_back(place->second);
    design_.values.push_back(value);
  }

  bool noisy_;
  std::unordered_map<std::uint64_t, int> places_;
  Numbers effects_;
  std::vector<Kind> kinds_;  ///< Of the effects.
  Rows design_;              ///< log lambda = design_ effects_.
  Numbers variances_;
};

}  // namespace sacpp::detail
