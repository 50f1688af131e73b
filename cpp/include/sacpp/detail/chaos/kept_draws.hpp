#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/stage.hpp"
#include "sacpp/detail/roots/common_sample.hpp"

namespace sacpp::detail {

/// The draws of the pooled stages, at which H can be evaluated with a theta for each point. As a
/// `CommonSample` they are one group, whose theta is a shift: each point is at base + shift * unit.
class KeptDraws final : public CommonSample {
 public:
  RowMatrix w;
  Array importance;
  Array sizes;  ///< The draws of each point.
  Matrix base;  ///< This and the next have a row a point.
  Matrix unit;

  /// Each run is a point.
  KeptDraws(const Field& field, const Shape& shape, Runs runs,
            const std::vector<double>& importances)
      : CommonSample(shape), field_(field), runs_(std::move(runs)) {
    w.resize(points(), shape.w);
    importance.resize(points());
    sizes.resize(points());
    base.setZero(points(), shape.theta);
    unit.setConstant(points(), shape.theta, 1);
    for (Index i = 0; i < points(); ++i) {
      std::copy_n(runs_[i].w, shape.w, &w(i, 0));
      importance[i] = importances[i];
      sizes[i] = static_cast<double>(runs_[i].rows);
      draws_ += runs_[i].rows;
    }
  }

  /// The points of `stages` that hold draws, in order.
  static KeptDraws of(const Field& field, const Shape& shape,
                      const std::vector<const Stage*>& stages) {
    Runs runs;
    std::vector<double> importances;
    for (const Stage* stage : stages) {
      for (Index k = 0; k < stage->count(); ++k) {
        const DesignPoint& point = stage->points[k];
        if (point.taken == 0) continue;
        runs.push_back(
            {nullptr, &stage->w(k, 0), point.waiting.data(), static_cast<Index>(point.taken)});
        importances.push_back(stage->importance[k]);
      }
    }
    return {field, shape, std::move(runs), importances};
  }

  Index points() const { return length(runs_); }
  Index rows(Index /*group*/ = 0) const override { return draws_; }

  /// H of each draw at the first points, which have a row of theta each.
  void evaluate_at(const Matrix& theta, Matrix& h) {
    poll_interrupt();
    const Index size = theta.cols();
    by_point_.resize(size, theta.rows());
    transpose(theta.data(), theta.rows(), by_point_);
    Runs runs(runs_.begin(), runs_.begin() + theta.rows());
    Index total = 0;
    for (Index i = 0; i < theta.rows(); total += runs[i++].rows) runs[i].theta = &by_point_(0, i);
    h.resize(total, size);
    field_.evaluate(shape(), runs, h);
  }

  Matrix shifted(const double* shift) const {
    Matrix theta = base;
    for (Index j = 0; j < theta.cols(); ++j)
      kernel.add_scaled(shift[j], &unit(0, j), &theta(0, j), points());
    return theta;
  }

  void evaluate(const Indices& /*groups*/, const Matrix& shift, bool /*central*/,
                Matrix& h) override {
    evaluate_at(shifted(shift.data()), h);
  }

  /// The mean of H at each of the first points. `h` is left with that of each draw.
  Matrix means_at(const Matrix& theta, Matrix& h) {
    evaluate_at(theta, h);
    Matrix means(theta.rows(), theta.cols());
    for (Index j = 0; j < theta.cols(); ++j) {
      const double* value = &h(0, j);
      for (Index i = 0; i < theta.rows(); value += runs_[i++].rows)
        means(i, j) = std::accumulate(value, value + runs_[i].rows, 0.0) / sizes[i];
    }
    return means;
  }

  /// Divides each row of `by_draw` by its point's row of `by_point`.
  void divide(Matrix& by_draw, const Matrix& by_point) const {
    double* value = by_draw.data();
    for (Index j = 0; j < by_point.cols(); ++j) {
      for (Index i = 0; i < points(); ++i) {
        const double factor = 1 / by_point(i, j);
        for (const double* end = value + runs_[i].rows; value < end; ++value) *value *= factor;
      }
    }
  }

 private:
  const Field& field_;
  Runs runs_;
  Index draws_ = 0;
  Matrix by_point_;
};

/// How often the kept draws are equal, at one point and at two.
struct Ties {
  double repeats = 0;   ///< Points with two draws or more,
  double agreeing = 0;  ///< and those of them whose draws are all equal.
  double pairs = 0;     ///< Of consecutive points,
  double tied = 0;      ///< and those of them whose first draws are equal.

  Ties(const std::vector<Stage>& stages, Index stride) {
    const double* before = nullptr;
    for (const Stage& stage : stages) {
      for (Index k = 0; stage.pooled && k < stage.count(); ++k) {
        const std::vector<double>& x = stage.points[k].waiting;
        if (x.empty()) continue;
        if (length(x) > stride) {
          ++repeats;
          agreeing += std::equal(x.begin() + stride, x.end(), x.begin()) ? 1 : 0;
        }
        if (before != nullptr) {
          ++pairs;
          tied += std::equal(before, before + stride, x.begin()) ? 1 : 0;
        }
        before = x.data();
      }
    }
  }

  /// Whether x is a function of w: every repeat agreed, where chance would seldom have them do so.
  bool show_no_noise() const {
    constexpr double seldom = 1e-3;
    return repeats > 0 && agreeing == repeats && std::pow(tied / pairs, repeats) < seldom;
  }
};

}  // namespace sacpp::detail
