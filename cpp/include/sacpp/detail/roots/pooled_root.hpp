#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "sacpp/detail/roots/linearization.hpp"
#include "sacpp/detail/solvers/iterate_average.hpp"
#include "sacpp/detail/stats/inverse_cdf.hpp"

namespace sacpp::detail {

/// Pools blocks of draws. Block b gives the Newton value t_b = theta_b - inverse * mean_b, and the
/// part r_b of its mean that this step leaves, which is 0 unless bounds hold the root. With t, r
/// and the slope A averaged over the blocks, the estimate is the root of r + A (theta - t) within
/// the bounds. Nothing is clipped before it is averaged, so a bound nearby adds no bias.
///
/// Along an entry where most blocks are at jumps, the estimate is the median of those jumps.
class PooledRoot {
 public:
  /// Unless `replicates` is 0, the errors come from the spread between at most so many batches of
  /// blocks, and not from within them.
  PooledRoot(Bounds bounds, Index size, std::size_t replicates)
      : bounds_(std::move(bounds)), replicates_(replicates), jumps_(size) {
    forget();
  }

  bool empty() const { return weight_ == 0; }
  bool has_slope() const { return root_.exists; }
  const Matrix& inverse() const { return root_.inverse; }
  bool is_held() const { return root_.is_held(); }

  /// Of the pooled slope: 1 / its squared relative error.
  double effective_size() const { return effective_size_; }

  /// Whether the slope is clear of its noise, and the same from block to block.
  bool slope_is_settled() const {
    return has_slope() && solved_ && effective_size_ >= least_size &&
           disagreement_ < most_disagreement;
  }

  /// Takes a block, whose slope must be known unless the pool has one. An earlier slope is
  /// independent of the block's noise, so its step uses that where it applies.
  void add(const Linearization& model, double weight) {
    const bool any_jump = std::count(at_jump_.begin(), at_jump_.end(), true) > 0;
    const bool own = model.slope.known && (model.search.made || !has_slope() || any_jump);
    const Vector step = times(own ? model.newton.inverse : root_.inverse, model.field.controlled);
    const Vector removed = times(own ? model.slope.matrix : slope_, step);
    const Mask& at_jump = own ? model.search.at_jump : at_jump_;
    if (empty()) origin_ = model.theta;
    WeightedSum block{weight, Vector(2 * size())};
    for (Index j = 0; j < size(); ++j) {
      block.sum[j] = weight * (model.theta[j] - origin_[j] - step[j]);
      block.sum[size() + j] = at_jump[j] ? 0 : weight * (model.field.controlled[j] - removed[j]);
      if (model.search.at_jump[j]) jumps_[j][model.theta[j]] += weight;
    }
    batches_.extend(
        1, [&] { return WeightedSum{0, Vector::Zero(2 * size())}; },
        [&](WeightedSum& batch, Index /*first*/, Index /*size*/) { batch.merge(block); });
    weight_ += weight;
    squared_weight_ += weight * weight;
    kernel.add_scaled(weight * weight, model.field.covariance.data(), noise_.data(), noise_.size());
    if (model.slope.known) add_slope(model, weight);
    solve(model);
  }

  /// Forgets the blocks, and keeps the slope.
  void forget() {
    batches_ = {};
    weight_ = squared_weight_ = 0;
    noise_.setZero(size(), size());
    for (auto& jumps : jumps_) jumps.clear();
  }

  Vector estimate() const {
    Vector estimate = root_.theta;
    for (Index j = 0; j < size(); ++j) {
      const InverseCdf jumps = jumps_of(j);
      if (jumps.total_weight() > weight_ / 2) estimate[j] = jumps.quantile(0.5);
    }
    return estimate;
  }

  /// The least of `bound_margins`.
  double bound_margin() const {
    const Vector margins = bound_margins(bounds_, field(), root_, covariance());
    return *std::min_element(margins.begin(), margins.end());
  }

  /// The degrees of freedom allow for the noise in the slope, and in the spread between batches.
  /// A variance on v degrees of freedom has the relative variance 2 / v. Here it is spread /
  /// slope^2, and the slope's relative variance is 1 / effective size, which squaring multiplies
  /// by 4. So 2 / dof = 2 / spread_dof + 4 / effective size, as in Satterthwaite's rule.
  StandardErrors errors() const {
    StandardErrors errors{root_errors(bounds_, field(), root_, covariance())};
    for (Index j = 0; j < size(); ++j) {
      const InverseCdf jumps = jumps_of(j);
      if (jumps.total_weight() > weight_ / 2) {
        // Half the way to the levels that are two standard errors from a median's.
        const double levels = std::sqrt(squared_weight_) / weight_;
        const double median = jumps.quantile(0.5);
        errors.values[j] =
            std::max(jumps.quantile(0.5 + levels) - median, median - jumps.quantile(0.5 - levels)) /
            2;
      } else if (at_jump_[j]) {
        errors.values[j] = std::sqrt(covariance_between(batches())(j, j));
      }
    }
    const auto count = static_cast<double>(batches().size());
    const double spread_dof = replicates_ > 0 && count > 1 ? count - 1 : infinity;
    errors.dof = std::max(1 / (1 / spread_dof + 2 / effective_size_), 1.0);
    return errors;
  }

 private:
  // Empirical: a slope needs a relative error under 40%, and recent blocks must agree within half.
  // Stricter limits give up on short runs that are sound, and looser ones trust a slope of noise.
  static constexpr double least_size = 6;
  static constexpr double most_disagreement = 0.5;

  using Batch = Batches<WeightedSum>::Batch;

  Index size() const { return static_cast<Index>(jumps_.size()); }

  LinearField field() const {
    const double error = *std::max_element(column_errors_.begin(), column_errors_.end());
    return {value_, residual_, slope_, at_jump_, std::min(error, 1.0)};
  }

  void add_slope(const Linearization& model, double weight) {
    constexpr double negligible = 1e-3;  // Keeps the inverse of an effective size finite.
    const Mask& at_jump = model.search.at_jump;
    if (!has_slope() || !std::equal(at_jump.begin(), at_jump.end(), at_jump_.begin())) {
      at_jump_ = at_jump;
      slope_ = model.slope.matrix;
      column_errors_.setZero(size());
      slope_weight_ = disagreement_ = 0;
    }
    Matrix change = model.slope.matrix;
    kernel.add_scaled(-1, slope_.data(), change.data(), change.size());
    if (slope_weight_ > 0)
      note_disagreement(change, std::max(model.slope.effective_size, negligible));
    const double share = weight / (slope_weight_ += weight);
    kernel.add_scaled(share, change.data(), slope_.data(), slope_.size());
    for (Index j = 0; j < size(); ++j) {
      const double own_size =
          std::clamp(model.slope.column_sizes[j], negligible, FieldSlope::most_size);
      column_errors_[j] = std::hypot((1 - share) * column_errors_[j], share / std::sqrt(own_size));
    }
  }

  /// A block's slope differs from the pool's by the share trace(inverse * change) / size. What
  /// passes three standard errors counts, up to 2, in a mean that halves the weight of earlier
  /// blocks.
  void note_disagreement(const Matrix& change, double own_size) {
    constexpr double noise_errors = 3;  // Noise alone seldom passes so many.
    constexpr double most_excess = 2;   // So that one wild block is outweighed two blocks later.
    double trace = 0;
    for (Index k = 0; k < size(); ++k) {
      for (Index j = 0; j < size(); ++j) trace += root_.inverse(k, j) * change(j, k);
    }
    const double excess = std::abs(trace) / static_cast<double>(size()) -
                          noise_errors * std::sqrt(1 / own_size + 1 / effective_size_);
    disagreement_ += (std::clamp(excess, 0.0, most_excess) - disagreement_) / 2;
  }

  void solve(const Linearization& latest) {
    value_ = origin_;
    residual_.setZero(size());
    for (const Batch& batch : batches_.all()) {
      kernel.add_scaled(1 / weight_, batch.summary.sum.data(), value_.data(), size());
      kernel.add_scaled(1 / weight_, &batch.summary.sum[size()], residual_.data(), size());
    }
    LinearRoot root = linear_root(bounds_, field(), has_slope() ? root_.theta : latest.theta);
    solved_ = root.exists;
    if (solved_) {
      root_ = std::move(root);
    } else if (!has_slope()) {
      root_ = latest.newton;
    }
    // The column of an entry that is clearly held does not matter.
    const Vector margins =
        is_held() ? bound_margins(bounds_, field(), root_, covariance()) : Vector::Zero(size());
    effective_size_ = infinity;
    for (Index j = 0; j < size(); ++j) {
      if (margins[j] < -clear_margin) continue;
      effective_size_ = std::min(effective_size_, std::pow(column_errors_[j], -2));
    }
  }

  InverseCdf jumps_of(Index j) const {
    Atoms jumps;
    for (const auto& [value, weight] : jumps_[j]) jumps.push_back({value, weight});
    return InverseCdf(std::move(jumps));
  }

  std::vector<Batch> batches() const {
    Batches<WeightedSum> joined = batches_;
    if (replicates_ > 0) joined.shrink_to(replicates_);
    return std::move(joined.all());
  }

  /// Of the pooled mean field.
  Matrix covariance() const {
    if (replicates_ > 0 && batches_.all().size() > 1) return covariance_between(batches());
    Matrix within = noise_;
    within *= 1 / (weight_ * weight_);
    return within;
  }

  /// By batch means, from each batch's linear field at the pooled value. NaN for one batch.
  /// `batch_means_error` gives the roots of its diagonal, but the root's sandwich needs all of it.
  Matrix covariance_between(const std::vector<Batch>& batches) const {
    const auto count = static_cast<Index>(batches.size());
    Matrix deviations(count, size());
    Vector weights(count);
    Vector gap(size());
    for (Index k = 0; k < count; ++k) {
      const auto& [weight, sum] = batches[k].summary;
      for (Index j = 0; j < size(); ++j) gap[j] = value_[j] - origin_[j] - sum[j] / weight;
      const Vector change = times(slope_, gap);
      for (Index j = 0; j < size(); ++j)
        deviations(k, j) = sum[size() + j] / weight - residual_[j] + change[j];
      weights[k] = count > 1 ? weight / weight_ / static_cast<double>(count - 1) : undefined;
    }
    return gram_matrix(deviations, weights.data());
  }

  Bounds bounds_;
  std::size_t replicates_;

  Vector origin_;                                ///< The first block's theta.
  Batches<WeightedSum> batches_;                 ///< Of t_b - origin, stacked on r_b.
  std::vector<std::map<double, double>> jumps_;  ///< For each entry, the weight at each jump.
  Matrix noise_;                                 ///< The sum of weight^2 * covariance.
  double weight_ = 0;
  double squared_weight_ = 0;

  Mask at_jump_;  ///< In the blocks that the slope comes from.
  Matrix slope_;
  double slope_weight_ = 0;
  double effective_size_ = 0;
  Vector column_errors_;  ///< The relative standard error of each column of the slope.
  double disagreement_ = 0;

  Vector value_;     ///< t.
  Vector residual_;  ///< r.
  LinearRoot root_;
  bool solved_ = false;  ///< If not, the pooled slope is singular and `root_` is an earlier one.
};

}  // namespace sacpp::detail
