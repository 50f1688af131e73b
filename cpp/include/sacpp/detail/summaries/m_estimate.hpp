#pragma once

#include "sacpp/detail/coreset/batch_scores.hpp"
#include "sacpp/detail/coreset/streaming_error.hpp"
#include "sacpp/detail/inference/bread.hpp"
#include "sacpp/detail/inference/high_leverage.hpp"
#include "sacpp/detail/inference/quantile_variances.hpp"

namespace sacpp::detail {

/// The default estimator of a convex loss. Its estimate minimises the coreset's sum, and its
/// covariance is J^-1 (M + S) J^-1: J and M are the sample's sandwich sums, and S is the variance
/// due to streaming. Given every row again, it polishes that estimate to the exact one, and S is 0.
class MEstimate : public Coreset, public KnowsRounding {
 public:
  using Coreset::Coreset;

  /// The matrices of the parameter's size squared that a result holds at once.
  static constexpr Index matrices = 10;

  Result result(const Block& pending, const Options& options, const Source* whole) const {
    const Source rows = sample(options.n_jobs, &pending);
    if (rows.rows() == 0) return Result::unknown(spec().size());
    Problem streamed(objective(), rows, options.penalty, rounding);
    const Solution solution = solve(streamed, is_sampled() ? Precision::streamed : Precision::full);
    if (whole == nullptr || !is_sampled()) {
      return describe(streamed, rows, solution, pending.rows(), false, options);
    }
    // Only a bandwidth and a classical error need more of the survey than the sample gives.
    const Problem exact = objective().has_kink()
                              ? Problem(objective(), *whole, options.penalty, rounding)
                              : Problem(*whole, streamed);
    const Vector start = start_from(solution.theta, streamed.coordinates, exact);
    return describe(exact, rows, minimise(exact, start, Precision::full), pending.rows(), true,
                    options);
  }

 private:
  /// The problem's rows are the sample, which is `rows`, or, if `whole`, every row.
  Result describe(const Problem& problem, const Source& rows, const Solution& solution,
                  Index pending_rows, bool whole, const Options& options) const {
    const bool exact = whole || !is_sampled();
    const bool classical = options.cov_type == CovType::classical;
    ExpansionPoint point = problem.point(solution.theta);
    // `QuantileVariances` has a bread of its own. If the residuals are one tie, any width tells it
    // that tie from the others.
    const bool own_bread = options.cov_type == CovType::robust &&
                           objective().kind() == Objective::Kind::piecewise_linear;
    if (own_bread && point.bandwidth == 0) point.bandwidth = 1;
    const SandwichSums sums = SandwichSums::at(problem, point, !own_bread);
    const Bread bread = own_bread ? Bread() : bread_of(problem, point, sums, classical);
    Vector theta = solution.theta;
    if (exact && !objective().has_kink() && solution.converged) {
      // The sums behind the errors also give the last Newton step.
      add_product(-1, bread.inverse, Vector(sums.gradient + problem.other_gradient(theta)), theta);
    }
    Result result;
    result.estimate = to_raw(problem.coordinates).parameter(theta);
    result.converged = solution.converged;
    result.collinear = marked(problem.collinear);
    result.separated = bread.separated;
    // A density at a kink takes every row where that is cheap. Past this many, the sample's differs
    // from it by about 3%, and reading them all would add a quarter to the time.
    constexpr Index most_density_rows = 1 << 17;
    const bool every_row = objective().has_kink() && problem.source.rows() <= most_density_rows;
    const WorkingRows sampled{objective(), every_row ? problem.source : rows, problem.coordinates};
    const WeightSums weights = weight_sums(sampled, problem.weight);
    EntryVariances variances = sampling_variances(problem, {sampled, point, weights, sums.meat, {}},
                                                  sums, bread.inverse, options);
    if (!exact) {
      const Vector added =
          sandwich_variances(variances.bread, streaming_meat(*this, problem, point));
      for (Index j = 0; j < added.size(); ++j) {
        if (added[j] > variances.values[j]) result.streamed.push_back(j);
      }
      variances.values += added;
    }
    variances.report(problem.coordinates, result);
    if (options.cov_type == CovType::serial) {
      result.set_errors(batch_scores(*this, pending_rows, problem, whole, point)
                            .errors(problem.coordinates, bread.inverse));
    }
    mark_unsettled(result, spec(), weights.rows);
    return result;
  }

  /// Those that the exact estimate would have, if the rows are independent.
  EntryVariances sampling_variances(const Problem& problem, SandwichParts parts,
                                    const SandwichSums& sums, const Matrix& inverse,
                                    const Options& options) const {
    const bool robust = options.cov_type == CovType::robust;
    const bool classical = options.cov_type == CovType::classical;
    if (spec().is_regression() && (robust || classical)) {
      const double level = spec().loss->properties().level;
      parts.model_meat = model_meat(
          classical ? problem : parts.sample, parts.point, parts.weights,
          objective().has_kink() ? Matrix(level * (1 - level) * problem.moments) : sums.hessian);
      if (robust && !objective().has_kink()) {
        return LeverageCorrection(parts, inverse, options.penalty > 0).variances();
      }
      if (robust) return QuantileVariances(parts, problem, sums).variances();
    }
    EntryVariances variances(to_raw(problem.coordinates).uncentred(inverse),
                             parts.model_meat.size() > 0 ? parts.model_meat : sums.meat);
    if (robust && !spec().is_regression()) {
      const WeightSums::Correction correction = parts.weights.correction(options.cov_type);
      variances.values *= correction.factor;
      variances.dof[0] = correction.dof;
    }
    return variances;
  }
};

}  // namespace sacpp::detail
