#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/roots/linearization.hpp"

namespace sacpp {

/// The first step after `t` at which a growth has another value.
inline Count next_change(const PowerGrowth& growth, Count t) {
  constexpr Count never = Count{1} << 61;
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
struct Clock {
  Count step = 1;
  Count filled = 0;  ///< Draws taken of this step's batch.

  /// Moves on by `draws`, but stops at the start of step `until`. Returns the draws passed.
  Count advance(const PowerGrowth& batch, Count draws, Count until) {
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

/// Subtracts from H its regression on the control variates, fitted on earlier draws only.
class RunningControl {
 public:
  void apply(const Shape& shape, const double* x, Eigen::Ref<Matrix> h) {
    if (seen_ == 0) {
      gram_.setZero(shape.controls, shape.controls);
      cross_.setZero(shape.controls, shape.theta);
      coefficients_ = cross_;
    }
    for (Index i = 0; i < h.rows(); ++i) {
      const Eigen::Map<const Vector> c(x + i * shape.stride() + shape.x, shape.controls);
      gram_ += c.lazyProduct(c.transpose());
      cross_ += c.lazyProduct(h.row(i));
      h.row(i) -= c.transpose().lazyProduct(coefficients_);
      if (++seen_ % (64 * shape.controls) != 0) continue;
      coefficients_ = control_coefficients(gram_, cross_);
    }
  }

  bool fits(const Shape& shape) const {
    const auto is = [&](const Matrix& m, Index cols) {
      return m.rows() == shape.controls && m.cols() == cols;
    };
    return seen_ == 0 ||
           (is(gram_, shape.controls) && is(cross_, shape.theta) && is(coefficients_, shape.theta));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("seen", seen_)("gram", gram_)("cross", cross_)("coefficients", coefficients_);
    archive.expect(seen_ >= 0 && seen_ < Count{1} << 62);
  }

 private:
  Count seen_ = 0;
  Matrix gram_;
  Matrix cross_;
  Matrix coefficients_;
};

/// The textbook recursion on a stream of draws: theta itself in `find_root`, or the coefficients of
/// theta(w), term after term, in the learner.
class Recursion {
 public:
  /// The learner's view of a block of draws.
  struct Lift {
    const double* w;
    const double* features;  ///< The terms' values, draw after draw,
    Index stride;            ///< so far apart.
    const double* weights;   ///< For each draw a factor for each row of H, or null.
    const Limits* limits;    ///< On the theta that the field is given, or null.
  };

  Recursion() = default;

  Recursion(const RootOptions& options, Vector start, Bounds bounds)
      : solver_(start, options.step.value_or(PowerStep()), options.method == Method::averaged,
                std::move(bounds)),
        batch_(options.batch),
        radius_(options.stabilize),
        start_(std::move(start)),
        sum_(Vector::Zero(start_.size())) {}

  /// The options and the largest step for a recursion whose H is scaled by the inverse slope, and
  /// which is linear over the spread of a mean of `memory` draws.
  static Recursion scaled(RootOptions options, Vector start, Bounds bounds, double memory,
                          Matrix gain = {}) {
    const double cap = std::min(1.0, static_cast<double>(options.batch(1)) / memory);
    options.step = PowerStep(std::cbrt(cap), 2.0 / 3);
    Recursion recursion(options, std::move(start), std::move(bounds));
    recursion.cap_ = cap;
    recursion.gain_ = std::move(gain);
    return recursion;
  }

  const RobbinsMonro& solver() const { return solver_; }
  const PowerGrowth& batch() const { return batch_; }
  Clock clock() const { return {solver_.steps() + 1, filled_}; }
  Count restarts() const { return restarts_; }

  /// The rows of H that `take` met last.
  auto last_field() const { return h_.topRows(last_rows_); }

  void grow(Index size) {
    solver_.grow(size);
    start_.conservativeResizeLike(Vector::Zero(size));
    sum_.conservativeResizeLike(Vector::Zero(size));
  }

  /// Takes `rows` draws. A batch may span calls. After an error the state is not whole.
  void take(const Field& field, const Shape& shape, const double* x, Index rows,
            const Lift* lift = nullptr) {
    for (Index first = 0; first < rows; first += last_rows_) {
      if (solver_.steps() + 1 >= size_until_) {
        size_ = batch_(solver_.steps() + 1);
        size_until_ = next_change(batch_, solver_.steps() + 1);
      }
      if (lift != nullptr && size_ == 1 && shape.theta == 1 && shape.controls == 0) {
        last_rows_ = std::min<Count>(rows - first, size_until_ - solver_.steps() - 1);
        step_by_step(field, shape, x, first, *lift);
        continue;
      }
      last_rows_ = std::min<Count>(rows - first, size_ - filled_);
      if (h_.rows() < last_rows_) h_.resize(last_rows_, shape.theta);
      if (lift != nullptr) {
        take_lifted(field, shape, x, first, *lift);
      } else {
        runs_.resize(1);
        runs_[0] = {solver_.theta().data(), nullptr, x + first * shape.stride(), last_rows_};
        evaluate(field, shape);
        for (Index j = 0; j < shape.theta; ++j) sum_[j] += h_.col(j).head(last_rows_).sum();
        finish_rows();
      }
    }
    solver_.require_finite();
  }

  bool fits(const Shape& shape) const {
    return shape.theta > 0 && sum_.size() % shape.theta == 0 && control_.fits(shape) &&
           gain_.size() == 0;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("solver", solver_)("batch", batch_)("radius", radius_)("cap", cap_)("gain", gain_)(
        "start", start_)("sum", sum_)("filled", filled_)("restarts", restarts_)("control",
                                                                                control_);
    archive.expect(start_.size() == sum_.size() && sum_.size() == solver_.theta().size() &&
                   radius_ > 0 && batch_.scale() >= 1 && filled_ >= 0 &&
                   filled_ < batch_(solver_.steps() + 1) && restarts_ >= 0 &&
                   restarts_ <= solver_.steps());
  }

 private:
  /// theta(w) of the next draw, as `before` - the step's length * `overlap`. Neither part has to
  /// wait for the field of this draw.
  struct Lookahead {
    double before = 0;
    double overlap = 0;
  };

  /// Subtracts `length` times the features `now` from the coefficients, and looks at the `next`.
  static Lookahead descend(double* coefficients, Index n, double length, const double* now,
                           const double* next) {
    using namespace kernels;
    Lanes before = splat(0);
    Lanes overlap = splat(0);
    const Index whole = n / lanes * lanes;
    for (Index k = 0; k < whole; k += lanes) {
      const Lanes old = load(coefficients + k);
      before = multiply_add(old, load(next + k), before);
      overlap = multiply_add(load(now + k), load(next + k), overlap);
      store(coefficients + k, multiply_add(splat(-length), load(now + k), old));
    }
    Lookahead rest;
    for (Index k = whole; k < n && k < whole + lanes; ++k) {
      rest.before += coefficients[k] * next[k];
      rest.overlap += now[k] * next[k];
      coefficients[k] -= length * now[k];
    }
    return {rest.before + sum(before), rest.overlap + sum(overlap)};
  }

  /// `take_lifted` for a scalar theta and one draw a step, where the overhead is all that counts.
  void step_by_step(const Field& field, const Shape& shape, const double* x, Index first,
                    const Lift& lift) {
    const Index terms = sum_.size();
    const Index end = first + last_rows_;
    const auto value_at = [&](const double* features) {
      return solver_.theta().dot(Vector::Map(features, terms));
    };
    const double* features = lift.features + first * lift.stride;
    double theta = value_at(features);
    for (Index i = first; i < end; ++i) {
      if (lift.limits != nullptr)
        theta = std::clamp(theta, lift.limits->low[0], lift.limits->high[0]);
      double h = field.at(shape, theta, x + i * shape.x, lift.w + i * shape.w);
      if (!std::isfinite(h)) blame(Vector::Constant(1, theta), std::isnan(h));
      if (lift.weights != nullptr) h *= lift.weights[i];
      const double* next = i + 1 < end ? features + lift.stride : features;
      solver_.move([&](Vector& coefficients, double gain) {
        const double length = std::min(gain, cap_) * h;
        const Lookahead ahead = descend(coefficients.data(), terms, length, features, next);
        theta = ahead.before - length * ahead.overlap;
      });
      if (restart_if_astray() || !solver_.is_unbounded()) theta = value_at(next);
      features = next;
    }
  }

  void take_lifted(const Field& field, const Shape& shape, const double* x, Index first,
                   const Lift& lift) {
    const Index size = shape.theta;
    const Index terms = sum_.size() / size;
    const auto features =
        Matrix::Map(lift.features + first * lift.stride, lift.stride, last_rows_).topRows(terms);
    thetas_.resize(size, last_rows_);
    runs_.resize(last_rows_);
    for (Index i = 0; i < last_rows_; ++i) {
      if (size == 1) thetas_(0, i) = solver_.theta().dot(features.col(i));
      for (Index j = 0; size > 1 && j < size; ++j) {
        double theta = 0;
        for (Index k = 0; k < terms; ++k) theta += solver_.theta()[k * size + j] * features(k, i);
        thetas_(j, i) = theta;
      }
      if (lift.limits != nullptr) thetas_.col(i) = lift.limits->clip(thetas_.col(i));
      runs_[i] = {&thetas_(0, i), lift.w + (first + i) * shape.w, x + (first + i) * shape.stride(),
                  1};
    }
    evaluate(field, shape);
    if (lift.weights != nullptr) {
      h_.topRows(last_rows_).array() *=
          Eigen::Map<const RowMatrix>(lift.weights + first * size, last_rows_, size).array();
    }
    for (Index i = 0; i < last_rows_; ++i) {
      if (size == 1) sum_ += h_(i, 0) * features.col(i);
      for (Index j = 0; size > 1 && j < size; ++j) {
        const double h = h_(i, j);
        for (Index k = 0; k < terms; ++k) sum_[k * size + j] += h * features(k, i);
      }
    }
    finish_rows();
  }

  void evaluate(const Field& field, const Shape& shape) {
    auto h = h_.topRows(last_rows_);
    field.evaluate(shape, runs_, h);
    if (h.size() == 1 ? !std::isfinite(h(0, 0)) : !all_finite(h)) {
      Index row = 0;
      while (all_finite(h.row(row))) ++row;
      blame(Vector::Map(runs_[runs_.size() > 1 ? row : 0].theta, shape.theta), h.row(row).hasNaN());
    }
    if (shape.controls > 0) control_.apply(shape, runs_[0].x, h);
  }

  /// A field that overflows at a huge theta is not at fault: the steps are.
  [[noreturn]] void blame(const Vector& theta, bool gave_nan) const {
    const bool overflow = !gave_nan || !(theta.norm() < 1e30 * (1 + start_.norm()));
    if (!overflow || solver_.steps() == 0) throw_not_finite(theta);
    throw DivergenceError(
        message("the iterates diverged within ", solver_.steps(),
                " steps: use a smaller step, stabilize, or the default method=\"newton\""));
  }

  void finish_rows() {
    if ((filled_ += last_rows_) < size_) return;
    if (gain_.size() == 1) sum_ *= gain_(0, 0);
    if (gain_.size() > 1) sum_ = gain_ * sum_;
    const double share = 1 / static_cast<double>(size_);
    solver_.move([&](Vector& theta, double gain) { theta -= std::min(gain, cap_) * share * sum_; });
    restart_if_astray();
    sum_.setZero();
    filled_ = 0;
  }

  bool restart_if_astray() {
    if (radius_ == infinity || (solver_.theta() - start_).norm() <= radius_) return false;
    solver_.restart(start_);
    radius_ *= 2;
    ++restarts_;
    return true;
  }

  RobbinsMonro solver_;
  PowerGrowth batch_;
  double radius_ = infinity;
  double cap_ = infinity;
  Matrix gain_;
  Vector start_;
  Vector sum_;
  Count filled_ = 0;
  Count restarts_ = 0;
  RunningControl control_;

  Count size_ = 0;  ///< Of the batches before step `size_until_`.
  Count size_until_ = 0;
  Index last_rows_ = 0;
  Runs runs_;
  Matrix thetas_;
  Matrix h_;
};

}  // namespace sacpp
