#pragma once

#include <utility>

#include "sacpp/detail/coreset/batch_scores.hpp"
#include "sacpp/detail/coreset/streaming_error.hpp"
#include "sacpp/detail/summaries/exact_fit.hpp"

namespace sacpp::detail {

/// The default estimator of a convex loss. Its estimate minimises the coreset's sum, and its
/// covariance is J^-1 (M + S) J^-1: J and M are the coreset's sandwich sums, and S is the variance
/// due to streaming. Given every row again, it polishes that estimate to the exact one, and S is 0.
class MEstimate : public Coreset, public KnowsRounding {
 public:
  MEstimate(std::shared_ptr<const Objective> objective, const Options& options)
      : Coreset(std::move(objective), options) {}

  /// The matrices of the parameter's size squared that a result holds at once.
  static constexpr Index matrices = 12;

  Findings result(const Block& pending, const Options& options, const AllRows* whole) const {
    const Source rows = sample(options.n_jobs, &pending);
    if (rows.rows() == 0) return Result::unknown(spec().size());
    Problem problem(objective(), rows, options.penalty, rounding);
    const Reading reading{options, pending.rows(), whole != nullptr};
    if (!is_sampled())
      return describe(problem, solve(problem, Precision::full), Rows::kept, reading);
    const bool kink = objective().has_kink();
    const bool collects = whole != nullptr && kink && is_small(*whole, rows);
    Solution solution = solve(problem, collects ? Precision::rough : Precision::streamed);
    if (whole == nullptr) return describe(problem, solution, Rows::sampled, reading);
    if (collects) return fit_in_memory(problem, solution.theta, *whole, reading);

    if (!kink) {
      solution.hessian -= problem.penalised(Matrix::Zero(problem.size(), problem.size()));
      solution.hessian = with_control(problem, std::move(solution.hessian));
    }
    problem.control.reset();
    ExactFit fit(problem, solution.theta, solution.hessian, *whole, options);
    const double weight = fit.sums.weights.total;
    problem.moments *= weight / problem.weight;
    problem.weight = weight;
    return describe(problem, {fit.theta, fit.converged}, fit.sums,
                    fit.sums.weights.read_as(options.weight_type, weight), Rows::all, reading);
  }

 private:
  struct Reading {
    const Options& options;
    Index pending_rows;
    bool is_fit;
  };

  /// A density at a kink takes every row where that is cheap. Past so many, the sample's differs
  /// from it by about 3%.
  static bool is_small(const AllRows& whole, const Source& sample) {
    constexpr Count most_values = 1 << 24;  // 128 MB.
    return whole.count <= KeptRows::few && whole.count * sample.columns() <= most_values;
  }

  Findings fit_in_memory(const Problem& sampled, const Vector& theta, const AllRows& whole,
                         const Reading& reading) const {
    NearSums all(sampled.coordinates, theta, infinity);
    whole.pass({&all});
    const Source rows(all.kept.pages(), sampled.spec(), thread_count(reading.options.n_jobs));
    const Problem problem(objective(), rows, reading.options.penalty, rounding);
    const Vector start = start_from(theta, sampled.coordinates, problem);
    return describe(problem, minimise(problem, start, Precision::full), Rows::all, reading);
  }

  /// The sample's Hessian (its lower triangle) and the control variate's, which together are nearly
  /// the stream's. The sample's alone, if that is no longer convex.
  static Matrix with_control(const Problem& problem, Matrix hessian) {
    if (!problem.control) return hessian;
    Matrix whole = hessian;
    add_lower(problem.control->hessian, whole);
    mirror(whole);
    return BlockCholesky(problem.penalised(whole), problem.collinear).indefinite() ? hessian
                                                                                   : whole;
  }

  /// From the problem's own rows.
  Findings describe(const Problem& problem, const Solution& solution, Rows rows,
                    const Reading& reading) const {
    const WeightSums weights = weight_sums(problem, problem.weight);
    unsigned wanted = sums_wanted(objective(), reading.options, rows, weights.are_equal());
    if (!reading.is_fit && wanted != SandwichSums::of_excess)
      wanted &= ~unsigned{SandwichSums::of_excess};
    SandwichSums sums = SandwichSums::at(
        problem, point_of_errors(problem, solution.theta, reading.options), wanted);
    if (!objective().has_kink()) sums.hessian = with_control(problem, std::move(sums.hessian));
    return describe(problem, solution, sums, weights, rows, reading);
  }

  Findings describe(const Problem& problem, const Solution& solution, const SandwichSums& sums,
                    const WeightSums& weights, Rows rows, const Reading& reading) const {
    const Options& options = reading.options;
    const bool classical = options.cov_type == CovType::classical && spec().is_regression();
    const Bread bread =
        has_own_bread(objective(), options) ? Bread() : bread_of(problem, sums, classical);
    Vector step = Vector::Zero(problem.size());
    double excess = sums.excess;
    if (rows != Rows::sampled && !objective().has_kink() && solution.converged) {
      // The sums behind the errors also give the last Newton step.
      add_product(-1, bread.inverse, Vector(sums.gradient + problem.other_gradient(solution.theta)),
                  step);
      excess += step.dot(sums.gradient + Vector(product(sums.hessian, step)) / 2);
    }
    Result result;
    result.estimate = to_raw(problem.coordinates).parameter(solution.theta + step);
    result.converged = solution.converged;
    result.collinear = marked(problem.collinear);
    result.separated = bread.separated;
    if (reading.is_fit && spec().is_regression())
      result.deviance = 2 * problem.coordinates.raw_loss(std::max(excess, 0.0));

    if (options.cov_type == CovType::serial) {
      const BatchScores scores =
          rows == Rows::all ? batch_scores(sums)
                            : batch_scores(*this, reading.pending_rows, problem, sums.point);
      return findings(std::move(result), scores.variances(problem.coordinates, bread.inverse),
                      weights.rows);
    }
    ClusterMeat clusters;
    if (spec().clustered) {
      result.grouped = rows == Rows::sampled;
      clusters = result.grouped ? group_meat(*this, problem, sums.point)
                                : sums.clusters.meat(problem.size());
      result.clusters = clusters.clusters;
    }
    EntryVariances variances =
        spec().clustered
            ? cluster_variances(problem, sums, clusters, weights, bread.inverse, options)
        : classical ? classical_variances(problem, sums, weights, bread.inverse)
                    : robust_variances(problem, sums, sums.meat, weights, bread.inverse, options);
    if (rows == Rows::sampled) add_streaming_error(problem, sums.point, variances, result);
    return findings(std::move(result), std::move(variances), weights.rows);
  }

  void add_streaming_error(const Problem& problem, const ExpansionPoint& point,
                           EntryVariances& variances, Result& result) const {
    if (objective().kind() == Objective::Kind::quadratic) return;  // Its expansions are exact.
    const Matrix meat = streaming_meat(*this, problem, point,
                                       problem.control ? Expanded::hessian : Expanded::nothing);
    const Vector added = sandwich_variances(variances.bread, meat);
    for (Index j = 0; j < added.size(); ++j) {
      if (added[j] > variances.values[j]) result.streamed.push_back(j);
    }
    variances.values += added;
    variances.plain.meat += meat;
  }
};

}  // namespace sacpp::detail
