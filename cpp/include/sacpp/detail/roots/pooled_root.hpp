#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/roots/linearization.hpp"
#include "sacpp/detail/stats/tails.hpp"
#include "sacpp/roots/root.hpp"

namespace sacpp::detail {

/// Pools blocks of draws, each of which gave the mean h_b of H at its own theta_b. With theta, h
/// and the slope A averaged over the blocks, the estimate is the root of h + A (t - theta) within
/// the bounds. Nothing is clipped before it is averaged, so a bound nearby adds no bias.
class PooledRoot {
 public:
  /// The first block, which must have a slope. Its entries at jumps stay there.
  PooledRoot(Bounds bounds, const Linearization& model, double weight)
      : bounds_(std::move(bounds)),
        at_jump_(model.search.at_jump),
        theta_(model.theta),
        mean_(model.field.controlled),
        covariance_(model.field.covariance),
        slope_(model.slope.matrix),
        column_errors_(Vector::Zero(theta_.size())),
        root_(model.newton) {
    add(model, weight);
  }

  LinearField field() const {
    const double error = *std::max_element(column_errors_.begin(), column_errors_.end());
    return {theta_, mean_, slope_, at_jump_, std::min(error, 1.0)};
  }

  const LinearRoot& root() const { return root_; }
  Vector estimate() const { return projected(bounds_, root_.theta); }
  Vector margins() const { return bound_margins(bounds_, field(), root_, covariance_); }
  Vector errors() const { return root_errors(bounds_, field(), root_, covariance_); }

  /// The root within only those bounds that clearly hold it. It says what the draws leave open.
  LinearRoot released() const {
    if (!root_.is_held()) return root_;
    const Vector margin = margins();
    if (root_.ridge.size() > 0 && margin[0] <= -clear_margin) return root_;
    const LinearRoot found = released_root(field(), root_, margin, clear_margin);
    return found.exists ? found : root_;
  }

  /// Of each column of the pooled slope: 1 / its squared relative error. It is 0 if the slope is
  /// singular, and infinite for an entry that is clearly held, whose column does not matter.
  const Vector& column_sizes() const { return column_sizes_; }
  double effective_size() const {
    return *std::min_element(column_sizes_.begin(), column_sizes_.end());
  }

  /// Takes a block, and its slope if that was measured.
  void add(const Linearization& model, double weight) {
    const double share = weight / (weight_ += weight);
    move_towards(theta_, model.theta, share);
    move_towards(mean_, model.field.controlled, share);
    covariance_ *= (1 - share) * (1 - share);
    kernel.add_scaled(share * share, model.field.covariance.data(), covariance_.data(),
                      covariance_.size());
    if (model.slope.known) add_slope(model.slope, weight);
    solve();
  }

  /// The next block, or the next slope, takes the place of all so far.
  void forget_blocks() { weight_ = 0; }
  void forget_slope() { slope_weight_ = 0; }

  /// Puts other means in the place of the blocks', with the covariance of that of H.
  void replace_blocks(Vector theta, Vector mean, Matrix covariance) {
    theta_ = std::move(theta);
    mean_ = std::move(mean);
    covariance_ = std::move(covariance);
    solve();
  }

  /// The skewness of each entry of the estimate, from that of each row's mean. The rows are taken
  /// as independent, which keeps it within theirs.
  Vector skewness(const Vector& of_rows) const {
    Vector found(theta_.size());
    Vector parts(theta_.size());
    const Matrix inverse = released().inverse;
    for (Index j = 0; j < found.size(); ++j) {
      for (Index i = 0; i < parts.size(); ++i)
        parts[i] = -inverse(j, i) * std::sqrt(covariance_(i, i));
      const double norm = parts.norm();
      found[j] = 0;
      for (Index i = 0; norm > 0 && i < parts.size(); ++i)
        found[j] += std::pow(parts[i] / norm, 3) * of_rows[i];
    }
    return found;
  }

  /// The estimate with the sandwich's errors, lengthened into the tails of this skewness.
  Root result(const Vector& skewness) const {
    Root root;
    root.estimate = estimate();
    root.below = root.above = errors();
    for (Index j = 0; j < theta_.size(); ++j) {
      root.below[j] *= skew_factor(-skewness[j]);
      root.above[j] *= skew_factor(skewness[j]);
    }
    root.take_longer_sides();
    root.take_correlation(sandwich(root_.inverse, covariance_));
    root.converged = true;
    if (root_.is_held()) root.mark_at_bound();
    return root;
  }

 private:
  /// An entry that is the same in all blocks stays exact.
  template <class Dense>
  static void move_towards(Dense& mean, const Dense& value, double share) {
    for (Index i = 0; i < mean.size(); ++i)
      mean.data()[i] += share * (value.data()[i] - mean.data()[i]);
  }

  void add_slope(const FieldSlope& slope, double weight) {
    constexpr double negligible = 1e-3;  // Keeps the inverse of an effective size finite.
    const double share = weight / (slope_weight_ += weight);
    move_towards(slope_, slope.matrix, share);
    for (Index j = 0; j < theta_.size(); ++j) {
      const double size = std::clamp(slope.column_sizes[j], negligible, FieldSlope::most_size);
      column_errors_[j] = std::hypot((1 - share) * column_errors_[j], share / std::sqrt(size));
    }
  }

  void solve() {
    LinearRoot root = linear_root(bounds_, field(), root_.theta);
    column_sizes_.setZero(theta_.size());
    if (!root.exists) return;
    root_ = std::move(root);
    const Vector margin = root_.is_held() ? margins() : Vector::Zero(theta_.size());
    for (Index j = 0; j < theta_.size(); ++j)
      column_sizes_[j] = margin[j] < -clear_margin ? infinity : std::pow(column_errors_[j], -2);
  }

  Bounds bounds_;
  Mask at_jump_;
  Vector theta_;
  Vector mean_;
  Matrix covariance_;  ///< Of `mean_`.
  double weight_ = 0;

  Matrix slope_;
  Vector column_errors_;  ///< The relative standard error of each column of the slope.
  double slope_weight_ = 0;
  Vector column_sizes_;
  LinearRoot root_;
};

}  // namespace sacpp::detail
