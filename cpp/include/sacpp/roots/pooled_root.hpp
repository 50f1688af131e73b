#pragma once

#include <cmath>
#include <map>
#include <vector>

#include "sacpp/detail/solvers/iterate_average.hpp"
#include "sacpp/roots/linearization.hpp"
#include "sacpp/roots/root.hpp"

namespace sacpp {

/// Pools blocks of draws that each give a Newton value, anchor - slope^-1 * mean H. The slope and
/// the noise are pooled too. Where the blocks' roots are atoms, they vote.
class PooledRoot {
 public:
  /// Unless `replicates` is 0, the errors come from the spread between at most so many batches of
  /// blocks, and not from within them.
  PooledRoot(Index size, std::size_t replicates)
      : replicates_(replicates), votes_(size), noise_(Matrix::Zero(size, size)) {}

  bool empty() const { return weight_ == 0; }
  bool has_slope() const { return inverse_.size() > 0; }
  const Matrix& inverse() const { return inverse_; }

  /// How many draws the pooled slope rests on, in effect: 1 / its squared relative error.
  double support() const { return support_; }

  /// Takes the slope of a block, to count as much as `weight`.
  void add_slope(const Linearization& model, double weight) {
    std::vector<bool> pins(votes_.size());
    for (Index j = 0; j < size(); ++j) pins[j] = model.pinned(j);
    const Matrix slope = model.slope();
    const double own_support = std::max(std::min(model.support.minCoeff(), 1e6), 1e-3);
    if (!has_slope() || pins != pins_) {
      pins_ = std::move(pins);
      slope_ = slope;
      slope_weight_ = 0;
      support_ = own_support;
      disagreement_ = 0;
    } else {
      const Matrix drift = inverse_ * (slope - slope_);
      const double excess = std::abs(drift.trace()) / static_cast<double>(size()) -
                            3 * std::sqrt(1 / own_support + 1 / support_);
      disagreement_ += 0.5 * (std::clamp(excess, 0.0, 2.0) - disagreement_);
    }
    slope_weight_ += weight;
    const double share = weight / slope_weight_;
    slope_ += share * (slope - slope_);
    support_ = 1 / ((1 - share) * (1 - share) / support_ + share * share / own_support);
    if (!invert(slope_, inverse_)) inverse_ = model.inverse;
    model.mask(inverse_);
  }

  /// Takes a block's value. An earlier slope is independent of its noise, so is used if it applies.
  void add(const Linearization& model, double weight) {
    const bool own = model.solved || !has_slope() || (model.sloped && is_pinned_somewhere());
    const Vector value = model.theta - (own ? model.inverse : inverse_) * model.controlled;
    if (empty()) origin_ = value;
    values_.extend(
        1, [&] { return WeightedSum{0, Vector::Zero(size())}; },
        [&](WeightedSum& batch, Index /*first*/, Index /*size*/) {
          batch.merge({weight, weight * (value - origin_)});
        });
    weight_ += weight;
    squared_weight_ += weight * weight;
    noise_ += weight * weight * model.covariance;
    for (Index j = 0; j < size(); ++j) {
      if (model.pinned(j)) votes_[j][model.theta[j]] += weight;
    }
  }

  /// Forgets the values, and keeps the slope.
  void forget() {
    values_ = {};
    weight_ = squared_weight_ = 0;
    noise_.setZero();
    for (auto& votes : votes_) votes.clear();
  }

  bool is_pinned(Index j) const { return voted(j) > weight_ / 2; }

  Vector estimate() const {
    Vector sum = Vector::Zero(size());
    for (const auto& batch : values_.all()) sum += batch.summary.sum;
    Vector estimate = origin_ + sum / weight_;
    for (Index j = 0; j < size(); ++j) {
      if (is_pinned(j)) estimate[j] = vote_quantile(j, 0.5);
    }
    return estimate;
  }

  StandardErrors errors() const {
    Batches<WeightedSum> batches = values_;
    if (replicates_ > 0) batches.shrink_to(replicates_);
    const auto count = static_cast<Index>(batches.all().size());
    Matrix means(size(), count);
    Vector weights(count);
    for (Index k = 0; k < count; ++k) {
      weights[k] = batches.all()[k].summary.weight;
      means.col(k) = batches.all()[k].summary.sum / weights[k];
    }
    StandardErrors errors = batch_means_error(means, weights);
    const Vector within = sandwich(inverse_, noise_) / weight_;
    for (Index j = 0; j < size(); ++j) {
      if (is_pinned(j)) {
        const double doubt =
            std::sqrt(squared_weight_) / weight_;  // Twice that of a median's rank.
        const double estimate = vote_quantile(j, 0.5);
        errors.values[j] = std::max(vote_quantile(j, 0.5 + doubt) - estimate,
                                    estimate - vote_quantile(j, 0.5 - doubt)) /
                           2;
      } else if (!pins_[j] && (replicates_ == 0 || count < 2)) {
        errors.values[j] = within[j];
      }
    }
    const double spread_dof = replicates_ > 0 && count > 1 ? errors.dof : infinity;
    errors.dof = std::max(1 / (1 / spread_dof + 2 / support_), 1.0);
    return errors;
  }

  /// Whether the slope is clear of its noise, and the same from block to block.
  bool slope_is_settled() const { return has_slope() && support_ >= 6 && disagreement_ < 0.5; }

 private:
  Index size() const { return noise_.rows(); }
  bool is_pinned_somewhere() const {
    return std::find(pins_.begin(), pins_.end(), true) != pins_.end();
  }

  double voted(Index j) const {
    double total = 0;
    for (const auto& vote : votes_[j]) total += vote.second;
    return total;
  }

  double vote_quantile(Index j, double level) const {
    double left = level * voted(j);
    for (const auto& [value, weight] : votes_[j]) {
      if ((left -= weight) <= 0) return value;
    }
    return votes_[j].rbegin()->first;
  }

  std::size_t replicates_;
  Vector origin_;
  Batches<WeightedSum> values_;
  std::vector<std::map<double, double>> votes_;
  Matrix noise_;
  double weight_ = 0;
  double squared_weight_ = 0;

  std::vector<bool> pins_;
  Matrix slope_;
  Matrix inverse_;
  double slope_weight_ = 0;
  double support_ = 0;
  double disagreement_ = 0;
};

}  // namespace sacpp
