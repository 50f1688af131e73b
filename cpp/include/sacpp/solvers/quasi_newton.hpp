#pragma once

#include <vector>

#include "sacpp/fields/logistic.hpp"
#include "sacpp/solvers/problem.hpp"

namespace sacpp {

/// Limited-memory BFGS for logistic regression, from 0, where the Hessian is a quarter of the
/// regressors' Gram matrix. A step costs O(columns) a row, so on wide rows it is the quick way to
/// come near the minimum. It proves nothing: Newton's method must finish.
class QuasiNewton {
 public:
  explicit QuasiNewton(const Problem& problem)
      : problem_(problem), base_(problem.penalised(problem.moments / 4), problem.collinear) {}

  /// Stops at a step that `is_short`, or when it has cost as much as Newton's
  /// method would.
  template <class IsShort>
  Vector approach(const IsShort& is_short) {
    Vector theta = Vector::Zero(problem_.size());
    Slope here = slope_at(theta);
    for (Index pass = 0; pass < std::min<Index>(problem_.size() / 5, 100); ++pass) {
      const Vector step = -apply_inverse(here.gradient);
      if (is_short(step)) break;
      Slope there = slope_at(theta + step);
      const Vector change = there.gradient - here.gradient;
      if (!(step.dot(change) > 0)) break;
      secants_.push_back({step, change, step.dot(change)});
      if (!(there.loss < here.loss)) continue;  // What the step has shown shortens the next one.
      theta += step;
      here = std::move(there);
    }
    return theta;
  }

 private:
  struct Slope {
    double loss;
    Vector gradient;

    void merge(const Slope& other) {
      loss += other.loss;
      gradient += other.gradient;
    }
  };

  struct Secant {
    Vector step;
    Vector change;  ///< Of the gradient.
    double curvature;
  };

  Slope slope_at(const Vector& theta) const {
    const fields::Point point{theta};
    const auto add = [&](Slope& sum, const Block& block, const Design& design,
                         fields::Terms& terms) {
      fields::Logistic::expand(design, point, terms);
      sum.loss += (row_weights(block) * fields::Logistic::loss(terms)).sum();
      block.weigh(terms.slope);
      design.add_transposed_times(terms.slope.data(), sum.gradient);
    };
    Slope slope = problem_.reduce(Slope{0, Vector::Zero(theta.size())}, add);
    problem_.add_tilt_and_ridge(theta, slope.loss, slope.gradient);
    return slope;
  }

  /// Nocedal's two loops.
  Vector apply_inverse(Vector gradient) const {
    std::vector<double> parts(secants_.size());
    for (std::size_t k = secants_.size(); k-- > 0;) {
      parts[k] = secants_[k].step.dot(gradient) / secants_[k].curvature;
      gradient -= parts[k] * secants_[k].change;
    }
    Vector result = base_.solve(gradient);
    if (secants_.empty()) return result;
    const Secant& last = secants_.back();
    result *= last.curvature / last.change.dot(base_.solve(last.change));
    for (std::size_t k = 0; k < secants_.size(); ++k) {
      const Secant& secant = secants_[k];
      result += (parts[k] - secant.change.dot(result) / secant.curvature) * secant.step;
    }
    return result;
  }

  const Problem& problem_;
  Cholesky base_;
  std::vector<Secant> secants_;
};

}  // namespace sacpp
