#pragma once

#include "sacpp/detail/fits/newton.hpp"

namespace sacpp::detail {

/// The summed distances at a candidate for the geometric median, and their subgradients.
struct DistanceSums {
  Vector gradient;        ///< Of the rows away from the candidate, and of the control variate.
  double inverses = 0;    ///< Their sum of weight / distance.
  double coincident = 0;  ///< The weight at the candidate itself.
  double value = 0;
  double least = infinity;  ///< The distance to the nearest row.
  Vector nearest;

  static DistanceSums at(const Problem& problem, const Vector& theta) {
    const auto add = [&](DistanceSums& sum, const Block& block, const Derivatives& rows) {
      rows.add_gradients(block.weights, sum.gradient);
      sum.inverses += block.weighted_sum(rows.gradient.data());
      sum.value += block.weighted_sum(rows.residual.data());
      const double closest = rows.residual.minCoeff();
      for (Index i = 0; (closest == 0 || closest < sum.least) && i < block.rows(); ++i) {
        if (rows.residual[i] == 0) sum.coincident += block.weight(i);
        if (!(rows.residual[i] == closest && closest < sum.least)) continue;
        Design design;
        problem.coordinates.design(block, design);
        for (Index j = 0; j < design.cols(); ++j) sum.nearest[j] = design.col(j)[i];
        sum.least = closest;
      }
    };
    DistanceSums sums = problem.reduce(
        {theta}, DistanceSums{Vector::Zero(theta.size()), 0, 0, 0, infinity, theta}, add);
    sums.gradient += problem.other_gradient(theta);
    sums.value += problem.other_value(theta);
    return sums;
  }

  void merge(const DistanceSums& other) {
    gradient += other.gradient;
    inverses += other.inverses;
    coincident += other.coincident;
    value += other.value;
    if (other.least >= least) return;
    least = other.least;
    nearest = other.nearest;
  }

  /// The length of the shortest subgradient: 0 at the median.
  double excess() const { return std::max(0.0, gradient.norm() - coincident); }

  /// Weiszfeld's step, shortened at a data point as Vardi and Zhang do.
  Vector step() const { return gradient * -(excess() / (gradient.norm() * inverses)); }
};

/// Weiszfeld's algorithm, until the shortest subgradient is below `tolerance` for a unit of weight.
/// Where it crawls, it tries the nearest row, at which it would never arrive, and a Newton step.
class WeiszfeldFit final : private NewtonSystem {
 public:
  WeiszfeldFit(const Problem& problem, const Vector& start, double tolerance, int most_iterations)
      : problem_(problem),
        models_(problem),
        tolerance_(tolerance),
        most_iterations_(most_iterations),
        theta_(start),
        sums_(DistanceSums::at(problem, start)) {
    constexpr double least_share = 1e-7;
    solve(most_iterations, least_share);
  }

  Solution solution() const { return {theta_, at_rounding_ || is_settled()}; }
  int iterations() const { return iterations_; }

 private:
  bool is_settled() const { return sums_.excess() <= tolerance_ * problem_.weight; }

  /// Takes Weiszfeld's steps while they are quick.
  bool find_step() override {
    constexpr double quick = 0.3;  // What a step may leave of the subgradient.
    while (!is_settled() && !at_rounding_ && iterations_ < most_iterations_) {
      ++iterations_;
      const double before = sums_.excess();
      const Vector step = sums_.step();
      if (!all_finite(step)) return false;
      at_rounding_ = step.norm() <= 4 * epsilon * theta_.norm();
      theta_ += step;
      sums_ = DistanceSums::at(problem_, theta_);
      if (is_settled() || sums_.excess() <= quick * before) continue;
      if (sums_.least > 0 && move_if_better(Vector(sums_.nearest))) continue;
      find_newton_step();
      return true;
    }
    return false;
  }

  /// On rows along one line the Hessian is singular, so it gets a little of Weiszfeld's.
  void find_newton_step() {
    constexpr double damping = 1e-6;
    LocalModel model = models_.at({theta_});
    for (Index j = 0; j < theta_.size(); ++j) {
      model.expansion.hessian(j, j) += damping * sums_.inverses;
    }
    newton_step_ = model.newton_step(problem_);
  }

  /// A step no longer than Weiszfeld's is left to that.
  bool try_step(double share) override {
    const Vector step = share * newton_step_;
    return !(step.norm() > sums_.step().norm()) || move_if_better(theta_ + step);
  }

  bool goes_on_when_stuck() const override { return true; }

  bool move_if_better(const Vector& candidate) {
    const double rounding = 1e-14 * std::abs(sums_.value);
    DistanceSums there = DistanceSums::at(problem_, candidate);
    if (!(there.value < sums_.value - rounding ||
          (there.value <= sums_.value + rounding && there.excess() < sums_.excess()))) {
      return false;
    }
    theta_ = candidate;
    sums_ = std::move(there);
    at_rounding_ = false;
    return true;
  }

  const Problem& problem_;
  LocalModels models_;
  double tolerance_;
  int most_iterations_;
  int iterations_ = 0;
  bool at_rounding_ = false;  ///< The last step was too short to move theta.
  Vector theta_;
  DistanceSums sums_;
  Vector newton_step_;
};

/// The tolerance and the iterations of an exact geometric median.
inline constexpr double weiszfeld_tolerance = 1e-11;
inline constexpr int weiszfeld_iterations = 500;

/// A mean of n unit vectors varies by 1 / sqrt(n), which is thus a standard error.
inline double weiszfeld_tolerance_for(Precision precision, double rows) {
  constexpr double rough_errors = 0.3;
  constexpr double streamed_errors = 1e-3;
  constexpr double loosest = 1e-3;
  if (precision == Precision::full) return weiszfeld_tolerance;
  return std::min(
      (precision == Precision::rough ? rough_errors : streamed_errors) / std::sqrt(rows), loosest);
}

}  // namespace sacpp::detail
