#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/fits/minimise.hpp"
#include "sacpp/detail/fits/near_sums.hpp"
#include "sacpp/detail/inference/variances.hpp"

namespace sacpp::detail {

/// Polishes the fit of a coreset to that of all its stream's rows, in a few passes over them. The
/// last pass also sums what the errors need.
class ExactFit {
 public:
  /// Their point is the estimate, or for a smooth loss a Newton step short of it.
  SandwichSums sums;
  Vector theta;
  bool converged = false;

  /// `sampled` has the coreset's rows, and no control variate. `hessian` is the coreset's whole
  /// one without the penalty, if the loss has no kink.
  ExactFit(const Problem& sampled, const Vector& start, const Matrix& hessian, const AllRows& rows,
           const Options& options)
      : theta(start),
        sampled_(sampled),
        rows_(rows),
        options_(options),
        wanted_(sums_wanted(sampled.objective, options, Rows::all,
                            weight_sums(sampled, sampled.weight).are_equal())) {
    switch (sampled.objective.kind()) {
      case Objective::Kind::piecewise_linear:
        fit_band();
        break;
      case Objective::Kind::distance:
        fit_near_rows();
        break;
      case Objective::Kind::smooth:
        if (has_cheap_passes()) follow_gradients(hessian);
        fit_by_newton();
        break;
      case Objective::Kind::quadratic:
        // The coreset has its Hessian exactly, and its minimum but for rounding.
        wanted_ &= ~unsigned{SandwichSums::of_hessian};
        pass_with_errors(nullptr, theta);
        sums.hessian = hessian;
        converged = true;
    }
  }

 private:
  /// Makes a pass for `own` and, at `at`, for the errors.
  void pass_with_errors(RowSums* own, const Vector& at) {
    sums = {sampled_.coordinates, point_of_errors(sampled_, at, options_), wanted_};
    own != nullptr ? rows_.pass({own, &sums}) : rows_.pass({&sums});
    sums.finish();
  }

  /// Whether a pass for the gradient alone costs little beside one for the errors. It does not if
  /// the rows must be fetched, or if they are sparse.
  bool has_cheap_passes() const { return rows_.in_memory && !sampled_.objective.spec().layout; }

  /// The most that the last Newton step may move any fitted value, and a typical one. The errors
  /// are summed before it, and are off by about half as much.
  struct LastMove {
    double largest;
    double typical;
  };
  static constexpr LastMove after_cheap_passes{2e-4, 2e-6};  // Errors good to four digits.
  static constexpr LastMove after_dear_passes{4e-3, 4e-3};   // To three; it saves most fits a pass.

  /// A step's length, in those limits. Its gain gives the typical move, and shows any rows that it
  /// moves far but that the sample lacks.
  double length_of(const Vector& step, const Vector& from, const Vector& gradient,
                   double curvature) const {
    constexpr double slide_gain = 1e-7;  // Of a row's weight: a separated level's is less.
    const double gain = std::max(-step.dot(gradient) - slide_gain * sampled_.mean_weight(), 0.0);
    const LastMove limit = has_cheap_passes() ? after_cheap_passes : after_dear_passes;
    return std::max(largest_move(from, step) / limit.largest,
                    std::sqrt(gain / curvature) / limit.typical);
  }

  /// Steps with the coreset's Hessian. A pass that sums only the gradient is cheap, and each leaves
  /// a few hundredths of the way.
  void follow_gradients(Matrix hessian) {
    constexpr int most_steps = 5;
    constexpr double longest = 10;       // Beyond it, the Hessian cannot be trusted.
    constexpr double first_left = 0.02;  // What the first step is taken to leave of the way.
    sampled_.add_least_curvature(hessian);
    const Cholesky factor(sampled_.penalised(std::move(hessian)), sampled_.collinear);
    double before = infinity;
    for (int k = 0; k < most_steps; ++k) {
      const SandwichSums there = SandwichSums::over(rows_.pass, sampled_.coordinates, {theta}, 0);
      const Vector gradient = there.gradient + sampled_.other_gradient(theta);
      const Vector step = -factor.solve(gradient);
      const double length = length_of(step, theta, gradient, there.curvature);
      if (!(length < before && sampled_.length_of(step) < longest)) return;
      theta += step;
      if (length * (k == 0 ? first_left : length / before) < 1) return;
      before = length;
    }
  }

  /// Of the predictors of the sample's rows, but for those that are fitted with certainty.
  double largest_move(const Vector& from, const Vector& step) const {
    // Of `Derivatives::information`, which is at most 1 for a label.
    constexpr double certain = 1e-7;
    struct Largest {
      double move = 0;
      void merge(const Largest& other) { move = std::max(move, other.move); }
    };
    const auto add = [&](Largest& largest, const Block& /*block*/, const Derivatives& each) {
      Array changes;
      Array told;
      each.project(step, changes);
      for (Index k = 0; k < each.predictors; ++k) {
        const Index n = each.rows();
        told = Array::Map(&each.gradient[k * n], n).square() +
               Array::Map(&each.curvature[k * (each.predictors + 1) * n], n);
        for (Index i = 0; i < n; ++i)
          largest.move =
              std::max(largest.move, told[i] > certain ? std::abs(changes[k * n + i]) : 0);
      }
    };
    return all_finite(step) ? sampled_.reduce({from}, Largest(), add).move : infinity;
  }

  void fit_by_newton() {
    const auto model_at = [&](const Vector& at) {
      pass_with_errors(nullptr, at);
      LocalModel model{{}, sums.excess + sampled_.other_value(at), sums.curvature};
      model.expansion.at = at;
      model.expansion.gradient = sums.gradient + sampled_.other_gradient(at);
      model.expansion.hessian = sampled_.penalised(sums.hessian);
      return model;
    };
    const auto is_last = [&](const LocalModel& model, const Vector& step) {
      return length_of(step, model.expansion.at, model.expansion.gradient, model.curvature) <= 1;
    };
    converged = NewtonFit::run(sampled_, theta, Precision::full, model_at, is_last).converged;
    theta = sums.point.theta;
  }

  /// A pass after the first checks a plane, which is usually the last.
  void fit_band() {
    const auto sort = [&](BandSums& band) {
      band.planes().size() > 1 ? pass_with_errors(&band, band.planes().back())
                               : rows_.pass({&band});
    };
    const Solution solution =
        PreprocessedFit(sampled_, rows_.count, sort).solve(theta, Precision::full);
    theta = solution.theta;
    converged = solution.converged;
    if (sums.point.theta.size() == 0 || sums.point.theta != theta) pass_with_errors(nullptr, theta);
  }

  /// A pass keeps the rows near theta, and expands the others. Those are then replaced by the
  /// sample's far rows, with a quadratic that makes up the difference at theta.
  void fit_near_rows() {
    constexpr int most_passes = 12;
    constexpr double errors = 16;     // The radius, in standard errors.
    constexpr double settled = 1e-3;  // Of the radius. The expansions then err by its square.
    for (int k = 0; k < most_passes && !converged; ++k) {
      const double radius =
          errors * sampled_.point(theta).trust_radius / std::sqrt(sampled_.effective_rows);
      NearSums near(sampled_.coordinates, theta, radius);
      k > 0 ? pass_with_errors(&near, theta) : rows_.pass({&near});
      KeptRows rows = std::move(near.kept);
      Derivatives each;
      sampled_.source.for_each([&](const Block& block, Index /*number*/) {
        sampled_.objective.differentiate(sampled_.coordinates, block, {theta}, each);
        Array weights = Array::Zero(block.rows());
        std::vector<int> far;
        for (int i = 0; i < block.rows(); ++i) {
          if (!(each.residual[i] > radius)) continue;
          far.push_back(i);
          weights[i] = -block.weight(i);
        }
        each.add_expansions(weights.data(), near.far);
        rows.add(block, far);
      });
      const Source source(rows.pages(), sampled_.source.columns(), thread_count(options_.n_jobs));
      Problem problem(source, sampled_);
      problem.control = std::move(near.far);
      const Solution solution = minimise(problem, theta, Precision::full);
      converged = k > 0 && solution.converged &&
                  (solution.theta - theta).norm() <= settled * radius + 16 * epsilon * theta.norm();
      theta = solution.theta;
    }
  }

  const Problem& sampled_;
  const AllRows& rows_;
  const Options& options_;
  unsigned wanted_;
};

}  // namespace sacpp::detail
