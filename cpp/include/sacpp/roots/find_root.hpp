#pragma once

#include <limits>

#include "sacpp/roots/newton_root.hpp"
#include "sacpp/roots/textbook_root.hpp"

namespace sacpp {
namespace detail {

/// H(p) + s (theta - p), where p is theta projected on a ball. Its root projects to where the
/// projected recursion settles, and H is never evaluated outside the ball.
class BallField final : public Field {
 public:
  BallField(const Field& field, const Ball& ball) : field_(field), ball_(ball) {}

  Index size(Index x_size) const override { return field_.size(x_size); }

  /// The slope across the ball is measured on the draws of one call, so blocks stay whole.
  Index values_per_call() const override { return std::numeric_limits<Index>::max(); }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    const Eigen::Map<const Vector> theta(runs[0].theta, shape.theta);
    Vector inside = theta;
    ball_.project(inside);
    if (inside != theta && slope_ == 0) measure_slope(shape, runs[0], h);
    field_.evaluate(shape, {{inside.data(), nullptr, runs[0].x, runs[0].rows}}, h);
    h.rowwise() += slope_ * (theta - inside).transpose();
  }

 private:
  /// s needs only the sign and rough size of the slope across the ball.
  void measure_slope(const Shape& shape, const Run& run, Eigen::Ref<Matrix>& h) const {
    for (Index j = 0; j < shape.theta; ++j) {
      for (const double end : {-ball_.radius(), ball_.radius()}) {
        const Vector pole = end * Vector::Unit(shape.theta, j);
        field_.evaluate(shape, {{pole.data(), nullptr, run.x, run.rows}}, h);
        slope_ += h.col(j).mean() / (2 * end * static_cast<double>(shape.theta));
      }
    }
    if (!(std::abs(slope_) > 0)) slope_ = 1 / ball_.radius();
  }

  const Field& field_;
  Ball ball_;
  mutable double slope_ = 0;
};

inline Root newton_root_in_ball(const RootProblem& problem, const RootOptions& options,
                                Count n_draws, const Ball& ball) {
  const BallField field(problem.field, ball);
  const RootProblem extended{field, problem.simulator, problem.transition, problem.progress};
  Root root = NewtonRoot(extended, options, n_draws).run();
  if (root.estimate.norm() > ball.radius()) {
    root.give_up("the estimate is at a bound: the field has no root within the bounds");
    root.std_error.setConstant(undefined);
    root.at_bound = true;
  }
  ball.project(root.estimate);
  for (Vector& estimate : root.trace.estimates) ball.project(estimate);
  return root;
}

}  // namespace detail

/// Solves E H(theta, X) = 0 with at most `n_draws` draws. It keeps no state, so threads may run
/// many at once, each with its own simulator.
inline Root find_root(const RootProblem& problem, Count n_draws, const RootOptions& options = {}) {
  options.validate();
  require(n_draws >= 1, "n_draws must be at least 1, got ", n_draws);
  require((problem.simulator != nullptr) != (problem.transition != nullptr),
          "give either sample or transition");
  if (options.method != Method::newton) return TextbookRoot(problem, options, n_draws).run();
  const auto* ball = std::get_if<Ball>(&options.bounds);
  if (ball != nullptr) return detail::newton_root_in_ball(problem, options, n_draws, *ball);
  return NewtonRoot(problem, options, n_draws).run();
}

}  // namespace sacpp
