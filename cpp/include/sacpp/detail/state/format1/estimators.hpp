#pragma once

#include "sacpp/detail/state/format1/layout.hpp"

namespace sacpp::detail::format1 {

inline void drop_absent_solver(Value& estimator) {
  if (estimator["solver"].is_none()) estimator.take("solver");
}

/// The estimators.
inline Layouts estimator_layouts() {
  constexpr auto estimator =
      "options:Options features:int names:[text tally:Tally exact:?Result solver:+$";
  return {
      {"Options",
       "method:int step:?PowerStep theta0:matrix nan_policy:int cov_type:int n_jobs:int "
       "fit_intercept:int penalty:real levels:reals std_errors:int reservoir_size:int"},
      {"Tally", "seen:int omitted:int"},
      {"Result",
       "estimate:matrix values:matrix dof:real no_errors:text sides:matrix companion:matrix "
       "collinear:[int separated:[int converged:int"},
      {"Frame", "centre:matrix scale:matrix"},
      {"Buffer", "rows:int weighted:int values:matrix weights:matrix"},
      {"Stream", "summary:$ pending:Buffer"},
      {"CentredSums", "weight:real mean:matrix scatter:matrix"},
      {"Moments",
       "columns:int order:int centred:int total:CentredSums frame:Frame "
       "batches:?Batches<CentredSums"},
      {"Atom", "value:real weight:real"},
      {"Distributions", "columns:[[Atom"},
      {"Quantiles",
       "levels:reals seen:Distributions rows:int weight:real batches:?Batches<Distributions"},
      {"Level", "level:real"},
      {"Pinball", "quantile:Level"},
      {"Point", "theta:matrix reach:real bandwidth:real"},
      {"Quadratic", "at:matrix slope:matrix curvature:matrix"},
      {"Coordinates", "frame:Frame response:int intercept:int"},
      {"Leverage", "probes:matrix"},
      {"Anchor",
       "coordinates:Coordinates point:Point leverage:Leverage concern_unit:real odds:real"},
      {"Reservoir", "columns:int rows:int pages:[matrix"},
      {"Tilts", "total:Quadratic batches:?Batches<Quadratic"},
      {"Drift", "inverse:matrix pull:matrix anchor_weight:real weight:real found:int"},
      {"Coreset",
       "field:$ options:Options reservoir:Reservoir anchor:?Anchor witnesses:[Point tilts:Tilts "
       "drift:Drift position:int salt:int expects_duplicates:int warm:int ordered:int "
       "quick_stages:int"},
      {"Triangular",
       "intercept:int factor:matrix gram:matrix budget:matrix frame:Frame weight:real "
       "settled_weight:real"},
      {"Linear", "exact:Triangular sampled:Coreset<Nothing"},
      {"SelfScaled",
       "field:$ intercept:int penalty:real moments:Moments size:int raw:Point curvature:real "
       "rows:int measured_rows:int average:Batches<WeightedSum"},
      {"Runs", "runs:[SelfScaled<Pinball"},
      {"LocationStep", "levels:reals h:matrix"},
      {"RegressionStep", "field:$ penalty:real lagged:matrix last_row:matrix last_length:real"},
      {"Textbook", "solver:RobbinsMonro step:$ moments:?Moments"},
      {"MeanSolver",
       "|newton:Stream<Moments self_scaled:Stream<Moments textbook:Textbook<LocationStep"},
      {"CovarianceSolver",
       "|newton:Stream<Moments self_scaled:Stream<Moments textbook:Stream<Moments"},
      {"QuantileSolver",
       "|newton:Stream<Quantiles self_scaled:Stream<Runs textbook:Textbook<LocationStep"},
      {"MedianSolver",
       "|newton:Stream<Coreset<Nothing self_scaled:Stream<SelfScaled<Nothing "
       "textbook:Textbook<LocationStep"},
      {"LinearSolver",
       "|newton:Stream<Linear self_scaled:Stream<SelfScaled<Nothing "
       "textbook:Textbook<RegressionStep<Nothing"},
      {"LossSolver",
       "|newton:Stream<Coreset<$ self_scaled:Stream<SelfScaled<$ "
       "textbook:Textbook<RegressionStep<$"},
      {"Estimator", estimator, drop_absent_solver},
  };
}

inline std::string_view type_of(std::string_view kind) {
  if (kind == "Mean") return "Estimator<MeanSolver";
  if (kind == "Covariance") return "Estimator<CovarianceSolver";
  if (kind == "Quantile") return "Estimator<QuantileSolver";
  if (kind == "GeometricMedian") return "Estimator<MedianSolver";
  if (kind == "LinearRegression") return "Estimator<LinearSolver";
  if (kind == "LogisticRegression") return "Estimator<LossSolver<Nothing";
  if (kind == "QuantileRegression") return "Estimator<LossSolver<Pinball";
  return kind;
}

}  // namespace sacpp::detail::format1
