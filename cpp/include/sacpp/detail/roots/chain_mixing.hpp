#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "sacpp/detail/roots/field_series.hpp"
#include "sacpp/detail/roots/field_tails.hpp"
#include "sacpp/detail/stats/mixing.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp::detail {

/// How many chains a run has, and whether they are alike.
struct ChainCount {
  Count chains;
  /// The count is the method's own, so no callback can tell one row from another. Rows that are
  /// given may each have their own law, as latent data do.
  bool exchangeable;

  /// Unless they are given, they grow as the cube root of the budget, and so their length as its
  /// power 2/3. More chains share the cost of a call of Python, but only length forgets a start.
  ChainCount(const RootOptions& options, Count budget)
      : chains(options.x0.rows() > 1 ? options.x0.rows() : options.batch(1)),
        exchangeable(chains == 1) {
    constexpr double root_a_chain = 4;  // Empirical: a queue at load 0.95 then mixes in 1e7 draws.
    if (exchangeable && options.scales_itself())
      chains =
          std::max<Count>(std::llround(std::cbrt(static_cast<double>(budget)) / root_a_chain), 1);
    require(chains <= budget, "n_draws must be at least the number of chains, ", chains);
  }
};

/// What the steps of a block of chains say of the mean of each row of H.
struct ChainErrors {
  Vector values;
  Vector skewness;
  double dof = infinity;
  std::string fault;  ///< Empty if the chains have mixed.
};

/// Watches H on a block of chains. Its mean over the block is one series, which gives the errors
/// whether the chains are independent or interact. Its means over groups of chains are more series,
/// which together show the autocorrelation time better.
class ChainMixing {
 public:
  /// For about so many steps, out of a whole budget.
  ChainMixing(const ChainCount& count, Count steps, Count budget)
      : series(steps / most_batches + 1), groups_(series), count_(count), budget_(budget) {}

  FieldSeries series;

  /// Takes a step, whose rows of H begin at `first`.
  void add(const double* theta, const Matrix& h, Index first = 0) {
    const auto chains = static_cast<Index>(count_.chains);
    const Index groups = std::min(chains, most_groups);
    mean_.setZero(h.cols());
    gaps_.resize(groups * h.cols());
    for (Index j = 0; j < h.cols(); ++j) {
      for (Index g = 0; g < groups; ++g) {
        const Index from = g * chains / groups;
        const Index size = (g + 1) * chains / groups - from;
        const double sum = std::accumulate(&h(first + from, j), &h(first + from, j) + size, 0.0);
        gaps_[j * groups + g] = sum / static_cast<double>(size);
        mean_[j] += sum;
      }
      mean_[j] /= static_cast<double>(chains);
      for (Index g = 0; g < groups; ++g) gaps_[j * groups + g] -= mean_[j];
    }
    series.add(theta, mean_);
    groups_.add(gaps_.data(), gaps_);
  }

  /// With the changes of theta taken out by this slope, unless it is empty. They have mixed if
  /// each is worth `least` independent batches.
  ChainErrors errors(const Matrix& slope, double least = least_effective_batches) const {
    // The block's own series is a noisier witness, but only it shows a slow mode that all share.
    constexpr double block_noise = 3;
    const Matrix residuals = series.residuals(slope);
    Matrix of_groups = groups_.residuals();
    const Index batches = residuals.rows();
    ChainErrors errors{Vector(residuals.cols()), Vector(residuals.cols()), infinity, ""};
    auto effective = static_cast<double>(batches);
    for (Index j = 0; j < residuals.cols() && batches > 1; ++j) {
      const SerialMean found = serial_mean(&residuals(0, j), batches);
      errors.values[j] = found.std_error;
      errors.skewness[j] = found.skewness;
      errors.dof = std::min(errors.dof, found.dof);
      const Index groups = of_groups.cols() / residuals.cols();
      for (Index g = 0; g < groups; ++g)
        kernel.add_scaled(1, &residuals(0, j), &of_groups(0, j * groups + g), batches);
      effective = std::min(
          {effective, block_noise * found.effective_batches,
           effective_batches(&of_groups(0, j * groups), batches, groups, count_.exchangeable)});
    }
    if (effective < least) {
      errors.fault = note(message("each is worth ", std::floor(effective),
                                  " independent batches, and needs ", least),
                          effective / least);
    }
    return errors;
  }

  /// For chains whose length is this share of the least that would do. A short run understates the
  /// autocorrelation time, so the advice has a margin.
  std::string note(const std::string& evidence, double share) const {
    constexpr double margin = 4;
    constexpr double least_share = 0.05;  // One batch of 20: a run shows no longer time.
    const double longer = margin / std::max(share, least_share);
    const double more = count_.exchangeable && count_.chains > 1 ? std::pow(longer, 1.5) : longer;
    return message("the chains are too short to mix: ", evidence, "; use n_draws of about ",
                   std::llround(rounded_up(more * static_cast<double>(budget_))),
                   count_.exchangeable ? " or more" : " or more, or fewer chains");
  }

 private:
  static constexpr Count most_batches = 1024;  ///< So that `batch_means` can cut them evenly.
  static constexpr Index most_groups = 16;     ///< They give the time within about 15%.

  FieldSeries groups_;  ///< Of each group's mean less the block's.
  ChainCount count_;
  Count budget_;
  Vector mean_;
  Vector gaps_;
};

}  // namespace sacpp::detail
