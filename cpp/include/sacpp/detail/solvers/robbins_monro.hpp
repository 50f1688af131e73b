#pragma once

#include <limits>
#include <optional>
#include <utility>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/projections.hpp"
#include "sacpp/core/schedules.hpp"
#include "sacpp/detail/solvers/iterate_average.hpp"

namespace sacpp::detail {

/// theta_t = project(theta_{t-1} - gain_t * H_t), where the caller supplies H_t: the mean of a
/// field over a mini-batch at theta_{t-1}. If `averaged`, the estimate is the mean of theta_1..t.
/// A step is one such move. Its size is the gain, whose schedule is the user's option `step`.
class RobbinsMonro {
 public:
  RobbinsMonro() = default;

  RobbinsMonro(Vector theta0, PowerStep schedule, bool averaged, Bounds bounds = {})
      : theta_(std::move(theta0)),
        schedule_(schedule),
        bounds_(std::move(bounds)),
        averaged_(averaged) {
    require(all_finite(theta_), "theta0 must be finite");
  }

  const Vector& theta() const { return theta_; }
  bool is_unbounded() const { return std::holds_alternative<Unbounded>(bounds_); }
  Count steps() const { return steps_; }
  const IterateAverage& average() const { return average_; }
  Vector estimate() const { return average_.empty() ? theta_ : average_.mean(); }

  /// The gain of the next step, or of one so far `ahead` of it. Gains are made a block at a time,
  /// at fixed values of t, so that they do not depend on how the steps are grouped into calls.
  double gain(Index ahead = 0) {
    const Count step = steps_ + ahead;
    if (step < gains_first_ || step >= gains_first_ + gains_.size()) {
      gains_first_ = step - step % gains_.size();
      schedule_.fill(static_cast<double>(gains_first_ + 1), gains_);
    }
    return gains_[step - gains_first_];
  }

  /// One step: theta -= length * direction. For H = h * direction, the length is gain() * h. It
  /// stands for `count` steps, at most `room()`, and the new iterate has this weight in the
  /// average.
  void step(double length, const double* direction, double weight = 1, Index count = 1) {
    kernel.add_scaled(-length, direction, theta_.data(), theta_.size());
    count_step(weight, count);
  }

  /// Takes `count` steps without bounds, at most `room()`: `take(theta, batch)` moves theta and,
  /// unless the batch is null, adds each iterate to it.
  template <class Take>
  void run(Index count, const Take& take) {
    take(theta_, averaged_ ? &average_.batch_for(count, theta_.size()) : nullptr);
    steps_ += count;
  }

  Count room() const { return averaged_ ? average_.room() : std::numeric_limits<Count>::max(); }

  void drop_burn_in() { average_.drop_burn_in(); }

  /// One step, where `descend(theta, gain)` subtracts gain * H in place. The new iterate counts
  /// `weight` times in the average.
  template <class Descend>
  void move(const Descend& descend, double weight = 1) {
    descend(theta_, gain());
    count_step(weight);
  }

  /// Adds coordinates, which start at 0.
  void grow(Index size) {
    theta_.conservativeResizeLike(Vector::Zero(size));
    average_.grow(size);
  }

  /// Starts again from `theta` and forgets the average. The gains go on shrinking.
  void restart(Vector theta) {
    theta_ = std::move(theta);
    average_ = {};
  }

  /// Pools a run on other draws: the iterates are averaged in proportion to their steps, unless the
  /// other's `weight` out of 1 is given.
  void merge(const RobbinsMonro& other, std::optional<double> weight = {}) {
    if (other.steps_ == 0) return;
    steps_ += other.steps_;
    const double share =
        weight.value_or(static_cast<double>(other.steps_) / static_cast<double>(steps_));
    theta_ = (1 - share) * theta_ + share * other.theta_;
    average_.merge(other.average_);
  }

  /// Call once a block: an overflow is never undone by later steps.
  void require_finite() const {
    if (!all_finite(theta_)) diverged();
  }

  [[noreturn]] void diverged() const {
    throw DivergenceError(message("the iterates diverged after about ", steps_,
                                  " steps: use a smaller step, or the default method=\"newton\""));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("theta", theta_)("step", schedule_)
        .choice("bounds", bounds_, {"unbounded", "box", "ball"})("averaged", averaged_)(
            "steps", steps_)("average", average_);
    archive.expect(steps_ >= 0 && steps_ < Count{1} << 60 && average_.has_size(theta_.size()));
  }

 private:
  using Gains = Eigen::Array<double, 64, 1, Eigen::DontAlign>;

  void count_step(double weight, Index count = 1) {
    steps_ += count;
    if (!is_unbounded()) project(bounds_, theta_);
    if (averaged_) average_.add(theta_, weight, count);
  }

  Vector theta_;
  PowerStep schedule_;
  Bounds bounds_;
  bool averaged_ = false;
  Count steps_ = 0;
  IterateAverage average_;
  Gains gains_ = Gains::Zero();
  Count gains_first_ = -Gains::SizeAtCompileTime;
};

}  // namespace sacpp::detail
