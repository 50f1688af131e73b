#pragma once

#include "sacpp/detail/coreset/batch_scores.hpp"
#include "sacpp/detail/coreset/streaming_error.hpp"
#include "sacpp/detail/inference/bread.hpp"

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
      return describe(streamed, solution, pending.rows(), false, options);
    }
    // Only a bandwidth and a classical error need more of the survey than the sample gives.
    const Problem exact = objective().has_kink()
                              ? Problem(objective(), *whole, options.penalty, rounding)
                              : Problem(*whole, streamed);
    const Vector start = start_from(solution.theta, streamed.coordinates, exact);
    return describe(exact, minimise(exact, start, Precision::full), pending.rows(), true, options);
  }

 private:
  /// The problem's rows are the sample or, if `whole`, every row.
  Result describe(const Problem& problem, const Solution& solution, Index pending_rows, bool whole,
                  const Options& options) const {
    const bool exact = whole || !is_sampled();
    const bool classical = options.cov_type == CovType::classical;
    const ExpansionPoint point = problem.point(solution.theta);
    const SandwichSums sums = SandwichSums::at(problem, point);
    const Bread bread = bread_of(problem, point, sums, classical);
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
    if (options.cov_type == CovType::serial) {
      result.set_errors(batch_scores(*this, pending_rows, problem, whole, point)
                            .errors(problem.coordinates, bread.inverse));
    } else {
      Matrix meat = classical ? bread.classical_meat : sums.meat;
      if (!exact) meat += streaming_meat(*this, problem, point);
      result.std_error = sandwich_errors(problem.coordinates, bread.inverse, meat);
    }
    mark_unsettled(result, spec(), problem.weight);
    return result;
  }
};

}  // namespace sacpp::detail
