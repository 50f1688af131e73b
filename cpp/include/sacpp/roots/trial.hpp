#pragma once

#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <utility>
#include <vector>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/roots/problem.hpp"
#include "sacpp/roots/reading.hpp"

namespace sacpp {

using Indices = std::vector<Index>;

/// Grows work space for H. Its columns are aligned, and fall on different sets of the cache.
inline void make_room(Matrix& h, Index rows, Index cols) {
  if (h.rows() < rows || h.cols() != cols) h.resize((rows + rows / 4) / 16 * 16 + 24, cols);
}

/// Groups of draws, on each of which H can be evaluated at any theta with the same noise.
class Trial {
 public:
  /// Values of a scalar theta over which some draws of a group keep their H.
  struct Window {
    double low = -infinity;
    double high = infinity;
    PartialReading constant;
  };

  explicit Trial(const Shape& shape) : shape_(shape) {}
  virtual ~Trial() = default;

  const Shape& shape() const { return shape_; }

  /// The rows of H that a group gives, without those set aside.
  virtual Index rows(Index group) const = 0;
  virtual PartialReading set_aside(Index /*group*/) const { return {}; }
  Index size(Index group) const { return rows(group) + set_aside(group).count; }

  /// Lets a group give only the rows listed as live, while theta is within a window.
  virtual void narrow(Index /*group*/, const Window& /*window*/, const Indices& /*live*/) {}

  /// Call before evaluating a group at theta: outside its window, it gives all its rows again.
  virtual void admit(Index /*group*/, double /*theta*/) {}

  /// Sets `part` to each run of groups that is best evaluated at once, and calls `use(its rows)`.
  template <class Use>
  void in_parts(const Indices& groups, Indices& part, const Use& use) const {
    const Index most = rows_per_call();
    for (auto next = groups.begin(); next != groups.end();) {
      part.clear();
      Index total = 0;
      for (; next != groups.end() && (part.empty() || total + rows(*next) <= most); ++next) {
        part.push_back(*next);
        total += rows(*next);
      }
      use(total);
    }
  }

  /// Stacks the rows of H of each of `groups`, at the matching column of theta. The last call
  /// marked `central` is the one that a group's chains go on from.
  virtual void evaluate(const Indices& groups, const Matrix& theta, bool central,
                        Eigen::Ref<Matrix> h) = 0;

  /// As `Field::is_monotone`.
  virtual bool is_monotone() const { return false; }

  /// How many rows are best evaluated at once.
  virtual Index rows_per_call() const { return std::numeric_limits<Index>::max(); }

  /// Some rows of a group that has more than that, from its `first`.
  virtual void evaluate_slice(Index /*group*/, const Matrix& /*theta*/, Index /*first*/,
                              Eigen::Ref<Matrix> /*h*/) {}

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

  PartialReading set_aside(Index group) const override {
    return narrowed_.empty() ? PartialReading() : narrowed_[group].window.constant;
  }

  void narrow(Index group, const Window& window, const Indices& live) override {
    if (std::isnan(window.constant.reading.mean)) return;
    narrowed_.resize(groups_.size());
    Narrowed& narrowed = narrowed_[group];
    Run& run = groups_[group];
    const Index stride = shape().stride();
    narrowed = {window, run, Vector(static_cast<Index>(live.size()) * stride)};
    for (Index j = 0; j < stride; ++j) {
      for (std::size_t k = 0; k < live.size(); ++k)
        narrowed.x[static_cast<Index>(k) * stride + j] = run.x[live[k] * stride + j];
    }
    run.x = narrowed.x.data();
    run.rows = static_cast<Index>(live.size());
  }

  void admit(Index group, double theta) override {
    if (narrowed_.empty()) return;
    Window& window = narrowed_[group].window;
    if (window.constant.count == 0 || (theta >= window.low && theta <= window.high)) return;
    groups_[group] = narrowed_[group].whole;
    window = {};
  }

  void evaluate(const Indices& groups, const Matrix& theta, bool /*central*/,
                Eigen::Ref<Matrix> h) override {
    runs_.clear();
    for (const Index group : groups) {
      runs_.push_back(groups_[group]);
      runs_.back().theta = &theta(0, static_cast<Index>(runs_.size()) - 1);
    }
    field_.evaluate(shape(), runs_, h);
  }

  bool is_monotone() const override { return field_.is_monotone(); }

  Index rows_per_call() const override {
    return std::max<Index>(field_.values_per_call() / shape().theta / 16 * 16, 256);
  }

  void evaluate_slice(Index group, const Matrix& theta, Index first,
                      Eigen::Ref<Matrix> h) override {
    const Run& run = groups_[group];
    runs_.assign(1, {theta.data(), run.w, run.x + first * shape().stride(), h.rows()});
    field_.evaluate(shape(), runs_, h);
  }

 private:
  struct Narrowed {
    Window window;
    Run whole;
    Vector x;  ///< The live draws.
  };

  const Field& field_;
  Runs groups_;
  std::vector<Narrowed> narrowed_;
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

}  // namespace sacpp
