#pragma once

#include <algorithm>
#include <array>

#include "sacpp/detail/state/format1/layout.hpp"

namespace sacpp::detail::format1 {

/// A choice among methods becomes the chosen one, which the options name.
inline void unwrap(Value& choice) { choice = Value(std::move(choice.items.front())); }

/// Weights counted as rows.
inline void migrate_options(Value& options) {
  constexpr int frequency = 1;
  options.add("weight_type", Value::of_integer(frequency));
}

inline void migrate_estimator(Value& estimator) {
  estimator.add("offset", Value::of_integer(0));
  if (estimator["state"].is_none()) estimator.take("state");
}

inline void migrate_result(Value& result) {
  result.add("dof", Value::of_matrix(Matrix::Constant(1, 1, result.take("one_dof").real)));
}

/// The rows filled the top of a larger matrix.
inline void migrate_pending(Value& pending) {
  const auto rows = pending.take("rows").integer;
  Matrix& values = pending["values"].matrix;
  Matrix& weights = pending["weights"].matrix;
  expect(rows >= 0 && rows <= values.rows() && (weights.size() == 0 || rows <= weights.rows()));
  values = Matrix(values.topRows(static_cast<Index>(rows)));
  if (weights.size() > 0) weights = Matrix(weights.topRows(static_cast<Index>(rows)));
}

/// Each page had the same height, and four notes after the rows' own columns.
inline void migrate_reservoir(Value& reservoir) {
  constexpr std::array notes{"weight", "weight_variance", "expansion_point", "position"};
  const auto columns = static_cast<Index>(reservoir.take("columns").integer);
  const auto rows = static_cast<Index>(reservoir.take("rows").integer);
  const Value pages = reservoir.take("pages");
  Index room = 0;
  expect(columns >= 1 && columns <= 1 << 20);
  for (const Value& page : pages.items) {
    expect(page.matrix.cols() == columns + Index{notes.size()});
    room += page.matrix.rows();
  }
  expect(rows >= 0 && rows <= room);
  const auto table = [&](Index first, Index count) {
    Matrix whole(rows, count);
    Index done = 0;
    for (const Value& page : pages.items) {
      const Index height = std::min(page.matrix.rows(), rows - done);
      whole.block(done, 0, height, count) = page.matrix.block(0, first, height, count);
      done += height;
    }
    return Value::of_matrix(std::move(whole));
  };
  reservoir.add("values", table(0, columns));
  for (Index k = 0; k < Index{notes.size()}; ++k) reservoir.add(notes[k], table(columns + k, 1));
  reservoir.add("own_weight", Value::of_matrix(Matrix::Ones(rows, 1)));
}

inline void migrate_sampling_rule(Value& rule) {
  rule.add("mean_score", Value::of_real(1 / rule.take("score_unit").real));
}

/// Its matrices were there before any row, and the Gram matrix while it had no budget.
inline void migrate_triangular(Value& summary) {
  if (summary.take("budget").matrix.size() == 0) summary["gram"].matrix.resize(0, 0);
  if (summary["weight"].real == 0) summary["factor"].matrix.resize(0, 0);
}

/// The iterate, its count of rows and its average become one recursion. A trust radius counted only
/// once there was a bandwidth.
inline void migrate_self_scaled(Value& run) {
  Value point = run.take("point");
  Value recursion = Value::of(Value::Type::record);
  recursion.add("theta", point.take("theta"));
  Value& step = recursion.add("step", Value::of(Value::Type::record));
  step.add("scale", Value::of_real(1));
  step.add("exponent", Value::of_real(2.0 / 3));
  recursion.add("bounds", Value::of(Value::Type::record))
      .add("unbounded", Value::of(Value::Type::record));
  recursion.add("averaged", Value::of_integer(1));
  const bool started = recursion.add("steps", run.take("rows")).integer != 0;
  recursion.add("average", run.take("average"));
  run.add("recursion", started ? std::move(recursion) : Value());
  run.add("trust_radius",
          Value::of_real(point["bandwidth"].real > 0 ? point["trust_radius"].real : 0));
}

inline void migrate_textbook(Value& textbook) {
  if (textbook["moments"].is_none()) textbook.take("moments");
}

/// The estimators. Most of what is dropped repeats the options.
inline Layouts estimator_layouts() {
  return {
      {"Options",
       "method:int step:?PowerStep theta0:matrix nan_policy:int cov_type:int n_jobs:int "
       "fit_intercept:int penalty:real levels:reals std_errors:int reservoir_size:int",
       migrate_options},
      {"Tally", "seen:int omitted:int"},
      {"Result",
       "estimate:matrix std_error:matrix one_dof:real no_errors:text sides:matrix companion:matrix "
       "collinear:[int separated:[int converged:int",
       migrate_result},
      {"Frame", "centre:matrix scale:matrix"},
      {"Pending", "rows:int _:int values:matrix weights:matrix", migrate_pending},
      {"Stream", "summary:$ pending:Pending"},

      {"CentredSums", "weight:real mean:matrix scatter:matrix"},
      {"Moments",
       "_:int _:int _:int total:CentredSums standardisation:Frame batches:?Batches<CentredSums"},
      {"Sketches", "columns:[pairs"},
      {"Quantiles", "_:reals sketches:Sketches rows:int weight:real batches:?Batches<Sketches"},

      {"Level", "level:real"},
      {"Point", "theta:matrix trust_radius:real bandwidth:real"},
      {"Quadratic", "at:matrix gradient:matrix hessian:matrix"},
      {"Leverage", "terms:matrix"},
      {"Anchor",
       "standardisation:Frame _:int _:int point:Point leverage:Leverage score_unit:real "
       "factor:real",
       migrate_sampling_rule},
      {"Reservoir", "columns:int rows:int pages:[matrix", migrate_reservoir},
      {"Tilts", "total:Quadratic batches:?Batches<Quadratic"},
      {"Drift", "inverse_hessian:matrix gradient:matrix weight_before:real weight:real found:int"},
      {"Coreset",
       "_:$ _:Options reservoir:Reservoir sampling_rule:?Anchor expansion_points:[Point "
       "control:Tilts drift:Drift rows:int seed:int _:int _:int ordered:int _:int"},
      {"Triangular",
       "_:int factor:matrix gram:matrix budget:matrix standardisation:Frame weight:real _:real",
       migrate_triangular},
      {"Linear", "exact:Triangular sampled:Coreset<Nothing"},

      {"SelfScaled",
       "_:$ _:int _:real moments:Moments _:int point:Point curvature:real rows:int "
       "measured_rows:int average:Batches<WeightedSum",
       migrate_self_scaled},
      {"Runs", "runs:[SelfScaled<Level"},
      {"LocationStep", "_:reals _:matrix"},
      {"RegressionStep", "_:$ _:real _:matrix _:matrix _:real"},
      {"Textbook", "recursion:RobbinsMonro _:$ moments:?Moments", migrate_textbook},

      {"OfMean", "|a:Stream<Moments b:Stream<Moments c:Textbook<LocationStep", unwrap},
      {"OfCovariance", "|a:Stream<Moments b:Stream<Moments c:Stream<Moments", unwrap},
      {"OfQuantile", "|a:Stream<Quantiles b:Stream<Runs c:Textbook<LocationStep", unwrap},
      {"OfMedian", "|a:Stream<Coreset<Nothing b:Stream<SelfScaled<Nothing c:Textbook<LocationStep",
       unwrap},
      {"OfLinear", "|a:Stream<Linear b:Stream<SelfScaled<Nothing c:Textbook<RegressionStep<Nothing",
       unwrap},
      {"OfLoss", "|a:Stream<Coreset<$ b:Stream<SelfScaled<$ c:Textbook<RegressionStep<$", unwrap},
      {"Estimator",
       "options:Options features:int names:[text tally:Tally exact_result:?Result state:+$",
       migrate_estimator},

      {"Mean", "estimator:Estimator<OfMean", unwrap},
      {"Covariance", "estimator:Estimator<OfCovariance", unwrap},
      {"Quantile", "estimator:Estimator<OfQuantile", unwrap},
      {"GeometricMedian", "estimator:Estimator<OfMedian", unwrap},
      {"LinearRegression", "estimator:Estimator<OfLinear", unwrap},
      {"LogisticRegression", "estimator:Estimator<OfLoss<Nothing", unwrap},
      {"QuantileRegression", "estimator:Estimator<OfLoss<Level", unwrap},
  };
}

}  // namespace sacpp::detail::format1
