#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/roots/linearization.hpp"
#include "sacpp/solvers/robbins_monro.hpp"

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
    archive(seen_, gram_, cross_, coefficients_);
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
    const double* features;  ///< The terms' values, draw after draw.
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
        runs_.assign(1, {solver_.theta().data(), nullptr, x + first * shape.stride(), last_rows_});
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
    archive(solver_, batch_, radius_, cap_, gain_, start_, sum_, filled_, restarts_, control_);
    archive.expect(start_.size() == sum_.size() && sum_.size() == solver_.theta().size() &&
                   radius_ > 0 && batch_.scale() >= 1 && filled_ >= 0 &&
                   filled_ < batch_(solver_.steps() + 1) && restarts_ >= 0 &&
                   restarts_ <= solver_.steps());
  }

 private:
  SACPP_KERNEL static double dot(const double* a, const double* b, Index n) {
    return Eigen::Map<const Vector>(a, n).dot(Eigen::Map<const Vector>(b, n));
  }

  SACPP_KERNEL static void subtract(double factor, const double* direction, Vector& theta) {
    theta -= factor * Eigen::Map<const Vector>(direction, theta.size());
  }

  /// `take_lifted` for a scalar theta and one draw a step, where the overhead is all that counts.
  void step_by_step(const Field& field, const Shape& shape, const double* x, Index first,
                    const Lift& lift) {
    double theta = 0;
    h_.resize(1, 1);
    const Eigen::Ref<Matrix> h(h_);
    runs_.resize(1);
    for (Index i = first; i < first + last_rows_; ++i) {
      const Eigen::Map<const Vector> features(lift.features + i * sum_.size(), sum_.size());
      theta = dot(solver_.theta().data(), features.data(), features.size());
      if (lift.limits != nullptr)
        theta = std::clamp(theta, lift.limits->low[0], lift.limits->high[0]);
      runs_[0] = {&theta, lift.w + i * shape.w, x + i * shape.x, 1};
      field.evaluate(shape, runs_, h);
      if (!std::isfinite(h(0, 0))) blame(shape);
      step(lift.weights != nullptr ? h(0, 0) * lift.weights[i] : h(0, 0), features.data());
    }
  }

  void take_lifted(const Field& field, const Shape& shape, const double* x, Index first,
                   const Lift& lift) {
    const Index size = shape.theta;
    const Index terms = sum_.size() / size;
    const Eigen::Map<const Matrix> features(lift.features + first * terms, terms, last_rows_);
    thetas_.resize(size, last_rows_);
    runs_.resize(last_rows_);
    for (Index i = 0; i < last_rows_; ++i) {
      if (size == 1) {
        thetas_(0, i) = solver_.theta().dot(features.col(i));
      } else {
        thetas_.col(i) = Eigen::Map<const Matrix>(solver_.theta().data(), size, terms)
                             .lazyProduct(features.col(i));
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
      if (size == 1) {
        sum_ += h_(i, 0) * features.col(i);
      } else {
        Eigen::Map<Matrix>(sum_.data(), size, terms) +=
            h_.row(i).transpose().lazyProduct(features.col(i).transpose());
      }
    }
    finish_rows();
  }

  void evaluate(const Field& field, const Shape& shape) {
    auto h = h_.topRows(last_rows_);
    field.evaluate(shape, runs_, h);
    if (h.size() == 1 ? !std::isfinite(h(0, 0)) : !all_finite(h)) blame(shape);
    if (shape.controls > 0) control_.apply(shape, runs_[0].x, h);
  }

  /// A field that overflows at a huge theta is not at fault: the steps are.
  void blame(const Shape& shape) {
    Index row = 0;
    while (all_finite(h_.row(row))) ++row;
    const Eigen::Map<const Vector> theta(runs_[runs_.size() > 1 ? row : 0].theta, shape.theta);
    const bool overflow = !h_.row(row).hasNaN() || !(theta.norm() < 1e30 * (1 + start_.norm()));
    if (!overflow || solver_.steps() == 0) throw_not_finite(theta);
    throw DivergenceError(
        message("the iterates diverged within ", solver_.steps(),
                " steps: use a smaller step, stabilize, or the default method=\"newton\""));
  }

  void finish_rows() {
    if ((filled_ += last_rows_) < size_) return;
    if (gain_.size() == 1) sum_ *= gain_(0, 0);
    if (gain_.size() > 1) sum_ = gain_ * sum_;
    step(1 / static_cast<double>(size_), sum_.data());
    sum_.setZero();
    filled_ = 0;
  }

  void step(double factor, const double* direction) {
    solver_.move([&](Vector& theta, double gain) {
      subtract(std::min(gain, cap_) * factor, direction, theta);
    });
    if (radius_ == infinity || (solver_.theta() - start_).norm() <= radius_) return;
    solver_.restart(start_);
    radius_ *= 2;
    ++restarts_;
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
