#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/shrinkage.hpp"
#include "sacpp/detail/chaos/sparse_fit.hpp"

namespace sacpp::detail {

/// One entry of theta, with the parts of its error that `ExpansionErrors` names.
struct FittedEntry {
  Series series;
  Matrix factor;
  Terms truncated;
  std::vector<double> truncation_variances;
  double lack_of_fit = 0;
  Array residuals;  ///< For the correlation of the entries' noise. May be empty.
  std::string warning;

  static FittedEntry unknown(std::string warning) {
    return {{{Term()}, Matrix::Constant(1, 1, undefined)},
            Matrix(1, 0),
            {},
            {},
            infinity,
            {},
            std::move(warning)};
  }
};

/// A stepwise fit, and what the terms next to it add: to the estimate, and to its error.
class ShrunkFit : public SparseFit {
 public:
  using SparseFit::SparseFit;

  /// Lets in each term of the frontier by its posterior mean, as a ridge penalty.
  void shrink_in() {
    constexpr double least_factor = 0.15;  // A term that is shrunk more is not worth its column.
    constexpr Index most_shrunk = 200;
    constexpr double negligible = 1e-3;  // Of a coefficient's variance.
    if (settings_.fixed || frontier_.empty() || is_exact()) return;
    const std::vector<NoisyCoefficient> shrunk = shrunk_coefficients();
    const CommonRatio ratio = common_ratio(shrunk, regression_.size() > 1);
    const bool varies = regression_.size() > 1 || ratio.is_positive;
    const Index room = varies ? std::min(points() / 3 - regression_.size(), most_shrunk) : 0;
    // Donoho and Johnstone's universal threshold on t^2, which few terms of pure noise pass.
    const double noise_limit = 2 * std::log(static_cast<double>(length(frontier_) + 1));
    Terms weak;
    std::vector<double> penalties;
    for (Index k = 0; k < length(frontier_); ++k) {
      const double factor = shrunk[k].factor;
      const bool joins = factor > least_factor && length(weak) < room && is_seen(frontier_[k].term);
      if (joins) weak.push_back(frontier_[k].term), shrunk_dof_ += factor;
      if (joins) penalties.push_back(frontier_[k].norm * (1 - factor) / factor);
      const double left =
          shrunk[k].mean_square_error(joins ? factor : 0, ratio.largest, noise_limit);
      if (!(left > negligible * variance())) continue;
      truncated_.push_back(frontier_[k].term);
      truncation_variances_.push_back(left * unit_ * unit_);
    }
    if (weak.empty()) return;
    regression_.take(regression_.candidates(std::move(weak)), first_indices(length(penalties)),
                     penalties);
  }

  /// A shrunk term counts in part.
  double used_dof() const { return static_cast<double>(length(chosen())) + shrunk_dof_; }

  /// Each column of `biases` is one that the values may share. The others are as in
  /// `TermRegression`.
  FittedEntry result(const Matrix& biases = {}, double more_noise = 0, double skewness = 0) const {
    return {{terms(), coefficients()},
            error_factor(biases, more_noise, skewness),
            truncated_,
            truncation_variances_,
            hidden_bias(),
            residuals(),
            {}};
  }

 private:
  /// The frontier's coefficients, and then the fit's of degree 2 or more, which inform their prior.
  std::vector<NoisyCoefficient> shrunk_coefficients() const {
    const Frontier sizes = frontier();
    const Matrix inverse = regression_.inverse_gram();
    const double noise = variance();
    std::vector<NoisyCoefficient> all;
    all.reserve(frontier_.size());
    for (const Scored& one : frontier_) {
      all.push_back({one.score / one.norm, noise / one.norm, sizes.expected_square(one.term)});
    }
    for (Index k = 0; k < regression_.size(); ++k) {
      if (total_degree(terms()[k]) <= 1) continue;
      all.push_back({regression_.coefficients()[k], inverse(k, k) * noise,
                     sizes.expected_square(terms()[k])});
    }
    shrink(all);
    return all;
  }

  /// Each term that is left out is a bias too: unless the weights are the importances, it shifts
  /// the fit.
  Matrix error_factor(const Matrix& biases, double more_noise, double skewness) const {
    Terms absent;
    std::vector<double> sizes;
    for (Index k = 0; k < length(truncated_); ++k) {
      if (std::find(terms().begin(), terms().end(), truncated_[k]) != terms().end()) continue;
      absent.push_back(truncated_[k]);
      sizes.push_back(std::sqrt(truncation_variances_[k]));
    }
    const Index first = length(absent);
    absent.resize(first + biases.cols());
    sizes.resize(absent.size(), 1);
    Matrix shifts = values_.of(absent);
    for (Index k = 0; k < biases.cols(); ++k) set_column(shifts, first + k, &biases(0, k));
    for (Index k = 0; k < shifts.cols(); ++k) {
      for (Index i = 0; i < points(); ++i)
        shifts(i, k) *= sizes[k] / unit_ * regression_.root_weights()[i];
    }
    Matrix factor = regression_.error_factor(shifts, more_noise, skewness);
    factor *= unit_;
    return factor;
  }

  /// The mean square bias that no neighbouring term can show. A series in d inputs that is cut at
  /// its best length has a squared bias of d / (2 s) of its variance, if the function has s
  /// derivatives. This takes s = 1, for each term that joins inputs: the rest of such a series is
  /// spread over many small terms. In one input the neighbours hold that rest, unless the input is
  /// unbounded: its far points then keep the next terms at 0, even where the bulk needs them.
  double hidden_bias() const {
    Index dimensions = 0;
    for (const Term& term : chosen()) {
      const auto inputs = static_cast<Index>(term.size());
      if (inputs > 1 || (total_degree(term) > 1 && !inputs_[term.begin()->input].bounded()))
        dimensions += inputs;
    }
    return settings_.fixed ? 0 : static_cast<double>(dimensions) / 2 * variance() * unit_ * unit_;
  }

  Terms truncated_;                           ///< The terms of the frontier that may matter,
  std::vector<double> truncation_variances_;  ///< and the mean square error that each leaves.
  double shrunk_dof_ = 0;
};

}  // namespace sacpp::detail
