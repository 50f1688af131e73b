#pragma once

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>
#include <vector>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/core/kernel.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp {

using Indices = std::vector<Index>;

/// The mean of a column of H, its standard error, and how far one draw could move that mean.
struct Reading {
  double mean = undefined;
  double error = 0;
  double grain = 0;
  double least = 0;  ///< The extreme values.
  double most = 0;
};

/// One pass, for independent values. The order of the sums does not depend on the address.
template <bool WithGrain>
SACPP_KERNEL Reading read(const double* values, Index n) {
  using Lanes = Eigen::Array<double, WithGrain ? 8 : 16, 1>;
  const double origin = values[0];
  Lanes sum = Lanes::Zero();
  Lanes squares = sum;
  Lanes least = sum;
  Lanes most = sum;
  const auto add = [&](const Lanes& lanes) {
    sum += lanes;
    squares += lanes.square();
    if constexpr (WithGrain) {
      least = least.min(lanes);
      most = most.max(lanes);
    }
  };
  Index i = 0;
  for (; i + sum.size() <= n; i += sum.size()) add(Eigen::Map<const Lanes>(values + i) - origin);
  Lanes rest = Lanes::Zero();
  for (Index k = 0; i + k < n; ++k) rest[k] = values[i + k] - origin;
  add(rest);
  const auto count = static_cast<double>(n);
  const double shift = sum.sum() / count;
  const double variance =
      std::max(squares.sum() / count - shift * shift, 0.0) / std::max(count - 1, 1.0);
  if (!std::isfinite(origin + shift + variance)) return {};
  return {origin + shift, std::sqrt(variance), (most.maxCoeff() - least.minCoeff()) / count,
          origin + least.minCoeff(), origin + most.maxCoeff()};
}

/// Groups of draws, on each of which H can be evaluated at any theta with the same noise.
class Trial {
 public:
  explicit Trial(const Shape& shape) : shape_(shape) {}
  virtual ~Trial() = default;

  const Shape& shape() const { return shape_; }

  /// The rows of H that a group gives.
  virtual Index rows(Index group) const = 0;

  /// Stacks the rows of H of each of `groups`, at the matching column of theta. The last call
  /// marked `central` is the one that a group's chains go on from.
  virtual void evaluate(const Indices& groups, const Matrix& theta, bool central,
                        Eigen::Ref<Matrix> h) = 0;

  /// Whether the rows are steps of a chain, so that they are dependent and each call costs draws.
  virtual bool serial() const { return false; }

  /// A group's stored draws, if its rows are draws.
  virtual const double* draws(Index /*group*/) const { return nullptr; }

 private:
  Shape shape_;
};

/// Draws that are kept in memory.
class StoredTrial final : public Trial {
 public:
  StoredTrial(const Field& field, const Shape& shape, Runs groups)
      : Trial(shape), field_(field), groups_(std::move(groups)) {}

  Index rows(Index group) const override { return groups_[group].rows; }
  const double* draws(Index group) const override { return groups_[group].x; }

  void evaluate(const Indices& groups, const Matrix& theta, bool /*central*/,
                Eigen::Ref<Matrix> h) override {
    runs_.clear();
    for (const Index group : groups) {
      runs_.push_back(groups_[group]);
      runs_.back().theta = &theta(0, static_cast<Index>(runs_.size()) - 1);
    }
    field_.evaluate(shape(), runs_, h);
  }

 private:
  const Field& field_;
  Runs groups_;
  Runs runs_;
};

/// The budget cannot pay for another evaluation.
struct OutOfDraws : std::exception {};

/// Chains that are run again from the same states, with the same seeds, at each theta. A row of H
/// is the mean over a group's chains after one step.
class ChainTrial final : public Trial {
 public:
  struct Plan {
    Index burn_in = 0;
    Index steps = 0;
    std::uint64_t seed = 0;
    Count budget = 0;
  };

  /// The rows of `states` are shared equally among the groups, which have a row of w each.
  ChainTrial(const RootProblem& problem, const Shape& shape, const RowMatrix& states, RowMatrix w,
             Plan plan)
      : Trial(shape),
        problem_(problem),
        start_(states),
        end_(states),
        w_(std::move(w)),
        chains_(states.rows() / w_.rows()),
        plan_(plan) {}

  Count spent() const { return spent_; }
  const RowMatrix& states() const { return end_; }
  Index rows(Index /*group*/) const override { return plan_.steps; }
  bool serial() const override { return true; }

  void evaluate(const Indices& groups, const Matrix& theta, bool central,
                Eigen::Ref<Matrix> h) override {
    const Index count = theta.cols();
    const Count cost = count * chains_ * (plan_.burn_in + plan_.steps);
    if (cost > plan_.budget - spent_) throw OutOfDraws();
    spent_ += cost;
    const RowMatrix thetas = theta.transpose();
    RowMatrix x(count * chains_, shape().x);
    RowMatrix w(count, w_.cols());
    for (Index k = 0; k < count; ++k) {
      x.middleRows(k * chains_, chains_) = start_.middleRows(groups[k] * chains_, chains_);
      w.row(k) = w_.row(groups[k]);
    }
    Runs runs(count);
    Matrix each(x.rows(), shape().theta);
    for (Index t = -plan_.burn_in; t < plan_.steps; ++t) {
      poll_interrupt();
      problem_.transition->advance(Random(plan_.seed, t + plan_.burn_in)(), thetas, w, x);
      if (central) require_finite_rows(x, "the states that transition returns");
      if (t < 0) continue;
      for (Index k = 0; k < count; ++k) {
        runs[k] = {&thetas(k, 0), w.data() + k * w.cols(), &x(k * chains_, 0), chains_};
      }
      problem_.field.evaluate(shape(), runs, each);
      for (Index k = 0; k < count; ++k) {
        h.row(k * plan_.steps + t) = each.middleRows(k * chains_, chains_).colwise().mean();
      }
    }
    for (Index k = 0; central && k < count; ++k) {
      end_.middleRows(groups[k] * chains_, chains_) = x.middleRows(k * chains_, chains_);
    }
  }

 private:
  const RootProblem& problem_;
  RowMatrix start_;
  RowMatrix end_;
  RowMatrix w_;
  Index chains_;
  Plan plan_;
  Count spent_ = 0;
};

/// The first states of `chains` chains: the rows of x0 in turn.
inline RowMatrix first_states(const RowMatrix& x0, Index chains) {
  if (x0.size() == 0) return RowMatrix::Zero(chains, 1);
  RowMatrix states(chains, x0.cols());
  for (Index i = 0; i < chains; ++i) states.row(i) = x0.row(i % x0.rows());
  return states;
}

/// How many times the variance of a series' mean exceeds that of independent values, by the means
/// of up to 16 batches.
inline double serial_inflation(const double* values, Index n) {
  const Index batches = std::min<Index>(16, n);
  const Index size = n / batches;
  const Vector means = Eigen::Map<const Matrix>(values, size, batches).colwise().mean();
  const double ratio = read<false>(means.data(), batches).error / read<false>(values, n).error;
  return ratio > 1 ? ratio * ratio : 1;
}

}  // namespace sacpp
