#pragma once

#include "sacpp/solvers/pinball_fit.hpp"
#include "sacpp/solvers/weiszfeld.hpp"
#include "sacpp/summaries/coreset_errors.hpp"

namespace sacpp {

/// The default one-pass solver of a convex loss: the minimum of its coreset, with sandwich errors
/// that include the error due to streaming.
template <class Field>
class Staged : public Coreset<Field> {
 public:
  static constexpr Index max_features = max_matrix_columns;

  Staged() = default;

  Staged(Index columns, const Options& options)
      : Coreset<Field>(columns, options, field_for<Field>(options)) {}

  /// `whole`, if given, holds every row of the stream, and the result is then the exact one.
  Result result(const Block& pending, const Options& options, const Source* whole) const {
    const Source sample = sample_of(*this, pending, options.n_jobs);
    if (sample.rows() == 0) {
      return Result::unknown(
          Coordinates::size(pending.cols(), Field::response, options.fit_intercept));
    }
    Problem streamed(sample, this->field(), options);
    const Solution solution =
        this->solve(streamed, this->anchor() ? Precision::streamed : Precision::full);
    if (whole == nullptr || !this->anchor()) {
      return describe(streamed, solution, pending.rows(), false, options);
    }
    // Only a bandwidth and a classical error need more of the survey than the sample gives.
    const Problem exact =
        is_kinked<Field> ? Problem(*whole, this->field(), options) : Problem(*whole, streamed);
    const Vector start = exact.collinear.select(
        0.0, exact.coordinates.carry(fields::Point{solution.theta}, streamed.coordinates).theta);
    const Precision precision = is_kinked<Field> ? Precision::full : Precision::near;
    return describe(exact, minimise(this->field(), exact, start, precision), pending.rows(), true,
                    options);
  }

 private:
  Result describe(const Problem& problem, const Solution& solution, Index pending_rows, bool whole,
                  const Options& options) const {
    const fields::Point point = problem.point(this->field(), solution.theta);
    Sandwich sums = Sandwich::at(this->field(), problem, point);
    if (std::is_same_v<Field, fields::Pinball> && options.cov_type == CovType::classical) {
      sums.hessian = sums.curvature / problem.weight * problem.moments;
    }
    const Bread bread = bread_of(this->field(), problem, point, sums);
    Result result;
    Vector theta = solution.theta;
    if (whole && !is_kinked<Field> && solution.converged) {
      // The sums behind the errors also give the last Newton step, which spares a pass.
      theta -= bread.inverse * (sums.gradient + problem.ridge.cwiseProduct(theta));
    }
    result.estimate = problem.coordinates.to_raw(theta);
    result.converged = solution.converged;
    result.collinear = marked(problem.collinear);
    result.separated = bread.separated;
    if (options.cov_type == CovType::serial) {
      result.errors = batch_scores(*this, pending_rows, problem, whole, point)
                          .errors(problem.coordinates, bread.inverse);
    } else {
      Matrix meat = options.cov_type == CovType::classical ? bread.classical_meat : sums.meat;
      if (!whole && this->anchor()) meat += streaming_meat(*this, problem, point);
      result.errors.values = problem.coordinates.std_errors(bread.inverse, meat);
    }
    if (Field::response != Response::none) {
      mark_unsettled(result, problem.weight);
    } else if (!(problem.weight > 1) || !result.converged) {
      result.errors.values.setConstant(undefined);
    }
    return result;
  }
};

}  // namespace sacpp
