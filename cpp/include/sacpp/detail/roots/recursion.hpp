#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/roots/control_variates.hpp"
#include "sacpp/detail/roots/draws.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"

namespace sacpp::detail {

inline constexpr Count never = Count{1} << 61;  ///< A step that no run reaches.

/// The first step after `t` at which a growth has another value.
inline Count next_change(const PowerGrowth& growth, Count t) {
  if (growth.exponent() == 0) return never;
  const Count value = growth(t);
  Count ahead = 1;
  while (t + ahead < never && growth(t + ahead) == value) ahead *= 2;
  Count same = ahead / 2;
  while (ahead - same > 1) {
    const Count middle = same + (ahead - same) / 2;
    (growth(t + middle) == value ? same : ahead) = middle;
  }
  return t + ahead;
}

/// A place in a sequence of mini-batches.
struct BatchPosition {
  Count step = 1;
  Count filled = 0;  ///< Draws taken of this step's batch.

  /// Moves on by `draws`, but stops at the start of step `until`. Returns the draws passed.
  Count advance(const PowerGrowth& batch, Count draws, Count until = never) {
    Count left = draws;
    while (left > 0 && step < until) {
      const Count size = batch(step);
      const Count steps =
          std::min((filled + left) / size, std::min(next_change(batch, step), until) - step);
      if (steps == 0) {
        filled += left;
        return draws;
      }
      left -= steps * size - std::exchange(filled, 0);
      step += steps;
    }
    return draws - left;
  }
};

/// `RobbinsMonro` on a stream of draws, in mini-batches that may span calls, with control variates
/// and restarts. The iterate is theta in `find_root`, and the coefficients of theta(w) in the
/// learner. After an error the state is not whole.
class Recursion {
 public:
  Recursion() = default;

  Recursion(const RootOptions& options, Vector start, Bounds bounds)
      : solver_(start, options.step.value_or(PowerStep()), options.method == Method::averaged,
                std::move(bounds)),
        batch_(options.batch),
        radius_(options.stabilize),
        start_(std::move(start)),
        sum_(Vector::Zero(start_.size())) {}

  /// For an H that is scaled by its inverse slope, and is linear over the spread of a mean of
  /// `memory` draws. A gain of c = batch / memory keeps the iterates within that spread. The gains
  /// are min(c, c^(1/3) t^(-2/3)), so they start to fall after `memory` draws.
  static Recursion self_scaled(RootOptions options, Vector start, Bounds bounds, double memory) {
    const double largest = std::min(1.0, static_cast<double>(options.batch(1)) / memory);
    options.step = PowerStep(std::cbrt(largest), 2.0 / 3);
    Recursion recursion(options, std::move(start), std::move(bounds));
    recursion.largest_gain_ = largest;
    return recursion;
  }

  const RobbinsMonro& solver() const { return solver_; }
  const PowerGrowth& batch() const { return batch_; }
  BatchPosition position() const { return {solver_.steps() + 1, filled_}; }
  Count restarts() const { return restarts_; }
  double gain() { return std::min(solver_.gain(), largest_gain_); }

  /// The draws of the next step's batch.
  Count batch_size() {
    if (const Count step = solver_.steps() + 1; step >= size_until_) {
      size_ = batch_(step);
      size_until_ = next_change(batch_, step);
    }
    return size_;
  }

  /// How many of so many draws the open batch takes.
  Index room(Index draws) {
    return static_cast<Index>(std::min<Count>(draws, batch_size() - filled_));
  }

  /// Adds entries to the iterate, which start at 0.
  void grow(Index size) {
    solver_.grow(size);
    start_.conservativeResizeLike(Vector::Zero(size));
    sum_.conservativeResizeLike(Vector::Zero(size));
  }

  /// Sets `h` to H of the runs, whose draws lie side by side, less the control variates. Their
  /// regression is fitted on earlier draws only.
  void evaluate(const Field& field, const Shape& shape, const Runs& runs, Matrix& h) {
    constexpr Count rows_a_control = 64;  // Between fits, which then cost less than the sums.
    field.evaluate(shape, runs, h);
    for (Index j = 0; j < h.cols(); ++j) {
      for (Index i = 0; i < h.rows(); ++i) {
        if (!std::isfinite(h(i, j)))
          fail(runs[runs.size() > 1 ? i : 0].theta, shape.theta, h(i, j));
      }
    }
    const Count period = rows_a_control * shape.controls;
    for (Index i = 0, rows = 0; period > 0 && i < h.rows(); i += rows) {
      rows = static_cast<Index>(std::min<Count>(h.rows() - i, period - control_.seen() % period));
      const double* draws = runs[0].x + i * shape.stride();
      control_.add(shape, draws, h, i, rows);
      control_.subtract(shape, draws, h, i, rows);
      if (control_.seen() % period == 0) control_.fit();
    }
  }

  /// The sum of H over the open batch, for the caller to add to.
  Vector& batch_sum() { return sum_; }

  /// Counts the draws just added to that sum, and steps if they complete the batch.
  void count(Index draws) {
    if ((filled_ += draws) < batch_size()) return;
    solver_.step(gain() / static_cast<double>(filled_), sum_.data());
    restart_if_astray();
    std::fill(sum_.begin(), sum_.end(), 0.0);
    filled_ = 0;
  }

  /// The step of a batch of one draw, along H = factor * direction. Returns the new iterate's
  /// product with `next`, which is what the next draw has to wait for.
  EIGEN_ALWAYS_INLINE double step_ahead(double factor, const double* direction,
                                        const double* next) {
    const Index size = sum_.size();
    double product = 0;
    solver_.move([&](Vector& iterate, double scheduled) {
      const double length = std::min(scheduled, largest_gain_) * factor;
      const NextProducts parts = kernel.step_ahead(-length, direction, next, iterate.data(), size);
      product = parts.before - length * parts.direction;
    });
    if (radius_ == infinity && solver_.is_unbounded()) return product;
    restart_if_astray();
    return kernel.dot(solver_.theta().data(), next, size);
  }

  /// Throws for a value of H that is not finite. If the field overflows, or gives NaN at a theta
  /// that has grown by 30 orders of magnitude, the steps are at fault and not the field.
  [[noreturn]] void fail(const double* theta, Index size, double value) const {
    constexpr double wild_growth = 1e30;
    const bool huge =
        !(std::sqrt(kernel.dot(theta, theta, size)) < wild_growth * (1 + start_.norm()));
    if (solver_.steps() == 0 || (std::isnan(value) && !huge)) throw_not_finite(theta, size);
    throw DivergenceError(
        message("the iterates diverged within ", solver_.steps(),
                " steps: use a smaller step, stabilize, or the default method=\"newton\""));
  }

  /// Whether the stored sizes suit a problem of this shape.
  bool fits(const Shape& shape) const {
    return shape.theta > 0 && sum_.size() % shape.theta == 0 && control_.fits(shape);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("solver", solver_)("batch", batch_)("radius", radius_)("largest_gain", largest_gain_);
    archive("start", start_)("sum", sum_)("filled", filled_)("restarts", restarts_);
    archive("control", control_);
    archive.expect(start_.size() == sum_.size() && sum_.size() == solver_.theta().size() &&
                   radius_ > 0 && batch_.scale() >= 1 && filled_ >= 0 &&
                   filled_ < batch_(solver_.steps() + 1) && restarts_ >= 0 &&
                   restarts_ <= solver_.steps());
  }

 private:
  void restart_if_astray() {
    if (radius_ == infinity) return;
    double squares = 0;
    for (Index k = 0; k < start_.size(); ++k)
      squares += std::pow(solver_.theta()[k] - start_[k], 2);
    if (std::sqrt(squares) <= radius_) return;
    solver_.restart(start_);
    radius_ *= 2;
    ++restarts_;
  }

  RobbinsMonro solver_;
  PowerGrowth batch_;
  double radius_ = infinity;  ///< An iterate that is farther from the start begins there again.
  double largest_gain_ = infinity;
  Vector start_;
  Vector sum_;
  Count filled_ = 0;
  Count restarts_ = 0;
  ControlVariates control_;

  Count size_ = 0;  ///< Of the batches before step `size_until_`.
  Count size_until_ = 0;
};

}  // namespace sacpp::detail
