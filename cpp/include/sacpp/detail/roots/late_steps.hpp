#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "sacpp/detail/roots/chain_mixing.hpp"
#include "sacpp/detail/roots/textbook_errors.hpp"

namespace sacpp::detail {

/// Checks a Robbins-Monro run on chains, from the second half of its steps. Each gives the mean of
/// H at the iterate, and at the estimate, which unlike the iterates is too slow to follow the
/// chains. Write d for the iterate less the estimate, and D for the difference of those two means.
class LateSteps {
 public:
  LateSteps(const RootOptions& options, const ChainCount& count, Count steps, Count budget)
      : options_(options),
        steps_(static_cast<double>(steps)),
        at_estimate_(count, steps, budget),
        iterates_(steps / most_batches + 1) {}

  /// A step went from `before` to `after`, with `h` at the first.
  void add_step(const double* before, const Vector& after, double gain, const Matrix& h) {
    before_ = Vector::Map(before, after.size());
    gain_ = gain;
    mean_.resize(after.size());
    for (Index j = 0; j < mean_.size(); ++j) mean_[j] = sample_mean(&h(0, j), h.rows()).mean;
    field_.add(mean_);
    iterates_.add(after.data(), after);
    if (options_.scales_itself() || !is_on_boundary(options_.bounds, after))
      return projected_.add(mean_);
    Vector passed(after.size());
    for (Index j = 0; j < after.size(); ++j) passed[j] = (before[j] - after[j]) / gain;
    projected_.add(passed);
  }

  /// H of the same states at the estimate.
  void add_estimate(const Vector& estimate, const Matrix& h) {
    at_estimate_.add(estimate.data(), h);
    add_to_tails(h);
    sums_.resize(estimate.size());
    for (Index j = 0; j < estimate.size(); ++j) {
      const double d = before_[j] - estimate[j];
      const double change = mean_[j] - sample_mean(&h(0, j), h.rows()).mean;
      Sums& sums = sums_[j];
      sums = {sums.d + d, sums.change + change, sums.squares + d * d, sums.products + d * change};
      pull_ += gain_ * d * change;
    }
  }

  /// A run has arrived if its steps have no drift. A mean of H that remains is held by the bounds.
  void check(Root& root) const {
    if (projected_.empty() || !not_zero(projected_).empty())
      return root.give_up_on_steps("the field's mean is not yet zero");
    const ChainErrors errors = at_estimate_.errors({});
    if (!errors.fault.empty()) return root.give_up(errors.fault);
    if (const std::string fault = tail_fault(); !fault.empty()) return root.give_up(fault);
    if (options_.step && options_.method == Method::averaged && !allow_for_memory(root))
      return root.give_up_on_steps("the iterates move too slowly to show their error");
    for (Vector* side : {&root.below, &root.above}) *side *= std::hypot(1.0, bias(errors.values));
    if (root.correlation.size() == 0) root.take_correlation(iterates_.covariance());
    root.converged = true;
    for (const Index j : not_zero(field_)) {
      root.mark_at_bound();
      if (ball_around(options_.bounds, root.estimate) == nullptr)
        root.below[j] = root.above[j] = undefined;
    }
    root.take_longer_sides();
  }

 private:
  static constexpr Count most_batches = 128;  ///< As many as `serial_mean` uses.

  /// Of one entry: d, D, d^2 and d D.
  struct Sums {
    double d = 0;
    double change = 0;
    double squares = 0;
    double products = 0;
  };

  /// Steps are joined into blocks, since the tails are measured from each block's median. A last
  /// part of a block is left out.
  void add_to_tails(const Matrix& h) {
    constexpr Index least_rows = 128;
    const auto steps = std::min(least_rows / h.rows() + 1, static_cast<Index>(steps_));
    block_.resize(steps * h.rows(), h.cols());
    for (Index j = 0; j < h.cols(); ++j)
      std::copy_n(&h(0, j), h.rows(), &block_(joined_ * h.rows(), j));
    joined_ = (joined_ + 1) % steps;
    if (joined_ == 0) tails_.add(block_);
  }

  /// Why the central limit theorem does not hold, or empty. A row that no draw moves may be a
  /// constraint, unless it is the only one.
  std::string tail_fault() const {
    for (Index i = 0; i < block_.cols(); ++i) {
      const Tails& row = tails_.row(i);
      if (row.is_rare() && (row.events() > 0 || block_.cols() == 1))
        return rare_event_note(row.events(), row.count());
      if (std::string note = heavy_tail_note(row); !note.empty()) return note;
    }
    return "";
  }

  static Indices not_zero(const IterateAverage& series) {
    const Vector mean = series.mean();
    const Vector errors = series.std_error().values;
    return those(first_indices(mean.size()),
                 [&](Index j) { return !(std::abs(mean[j]) <= significant_gap * errors[j]); });
  }

  /// Iterates that follow the chains have a biased mean. A linear field would give D = b d, so the
  /// bias in H is the intercept of D's regression on d. This is the largest, in standard errors.
  double bias(const Vector& errors) const {
    double most = 0;
    for (Index j = 0; j < errors.size(); ++j) {
      const auto [d, change, squares, products] = sums_[j];
      const double spread = squares - d * d / steps_;
      const double slope = spread > 0 ? (products - d * change / steps_) / spread : 0;
      if (errors[j] > 0) most = std::max(most, std::abs(change - slope * d) / steps_ / errors[j]);
    }
    return most;
  }

  /// Batch means understate the error of slow iterates, so it is at least that of their
  /// autocorrelation time. False if they may only be drifting: neither that time nor the sum of
  /// gain * slope shows that they forget their place several times over.
  bool allow_for_memory(Root& root) const {
    constexpr double least_times = 4;  // A pure drift is worth about 3 batches.
    double squares = 0;
    for (const Sums& sums : sums_) squares += sums.squares;
    const bool pulled = pull_ * steps_ > least_times * squares;
    const Matrix iterates = iterates_.residuals();
    for (Index j = 0; j < iterates.cols(); ++j) {
      const SerialMean half = serial_mean(&iterates(0, j), iterates.rows());
      if (!pulled && half.effective_batches < least_times) return false;
      root.below[j] = root.above[j] = std::max(root.below[j], half.std_error / std::sqrt(2.0));
      root.dof = std::min(root.dof, half.effective_batches);
    }
    return true;
  }

  const RootOptions& options_;
  double steps_;
  IterateAverage field_;      ///< The means of H at the iterates.
  IterateAverage projected_;  ///< The part of each that the projection let through.
  ChainMixing at_estimate_;
  FieldTails tails_;  ///< Of H at the estimate.
  Matrix block_;
  Index joined_ = 0;  ///< The steps in that block.
  FieldSeries iterates_;
  std::vector<Sums> sums_;
  double pull_ = 0;  ///< The sum of gain * d'D.
  Vector before_;    ///< This and the next two are of the last step.
  Vector mean_;
  double gain_ = 0;
};

}  // namespace sacpp::detail
