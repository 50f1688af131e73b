#pragma once

#include "sacpp/detail/state/format1/layout.hpp"

namespace sacpp::detail::format1 {

/// Format 1 knew nothing of a box's margins or of a ball's multiplier.
inline void add_bounds_to_forecast(Value& forecast) {
  const Index rows = forecast["theta"].matrix.rows();
  const Index cols = forecast["theta"].matrix.cols();
  expect(rows > 0 || cols == 0);
  forecast.add("margin", Value::of_matrix(Matrix::Zero(rows, cols)));
  forecast.add("ridge", Value::of_matrix(Matrix::Zero(cols, 1)));
}

/// It scaled the coefficients down to a ball, which is to say that each value falls as itself.
inline void add_bounds_to_values(Value& values) {
  Matrix sensitivity = values["value"].matrix;
  sensitivity *= -1;
  values.add("margin", Value::of_matrix(Matrix::Zero(sensitivity.rows(), sensitivity.cols())));
  values.add("sensitivity", Value::of_matrix(std::move(sensitivity)));
}

/// A stage's list of points becomes a column for each of their members.
inline void points_to_columns(Value& stage) {
  std::vector<Value>& points = stage["points"].items;
  Value columns = Value::of(Value::Type::record);
  Value waiting = Value::of(Value::Type::list);
  for (Value& point : points) waiting.items.push_back(point.take("waiting"));
  columns.add("waiting", std::move(waiting));
  expect(!points.empty());
  for (const std::string& name : points[0].names) {
    Matrix column(static_cast<Index>(points.size()), 1);
    for (Index k = 0; k < column.rows(); ++k) {
      const Value& number = points[k][name];
      column(k, 0) =
          number.type == Value::Type::real ? number.real : static_cast<double>(number.integer);
    }
    columns.add(name, Value::of_matrix(std::move(column)));
  }
  stage["points"] = std::move(columns);
}

/// Its regression on the control variates had no intercept, so their sum and H's are taken to be 0.
inline void add_intercept(Value& control) {
  if (control["seen"].integer == 0) return;
  for (const Index shift : {1, 0}) {
    Matrix& sums = control[shift == 1 ? "gram" : "cross"].matrix;
    expect(sums.size() > 0);
    Matrix wider = Matrix::Zero(sums.rows() + 1, sums.cols() + shift);
    for (Index j = 0; j < sums.cols(); ++j)
      std::copy_n(&sums(0, j), sums.rows(), &wider(1, j + shift));
    if (shift == 1) wider(0, 0) = static_cast<double>(control["seen"].integer);
    sums = std::move(wider);
  }
}

/// The chaos learner.
inline Layouts learner_layouts() {
  return {
      {"RootOptions",
       "theta0:matrix method:int step:?PowerStep batch:PowerGrowth bounds:Bounds stabilize:real "
       "noise:int x0:rowmatrix seed:int"},
      {"Series", "terms:[Term coefficients:matrix"},
      {"LearnerSetup", "inputs:Inputs options:RootOptions truncation:?PowerGrowth start:?Series"},
      {"Shape", "theta:int x:int controls:int w:int"},
      {"Planner", "knows_size:int least_size:int measured_size:int"},
      {"Forecast",
       "theta:matrix deviation:matrix slope:matrix log_slope_variance:matrix is_reliable:int "
       "samples_seen:int",
       add_bounds_to_forecast},
      {"DesignPoint",
       "sample_size:int quota:int taken:int asked:int solved:int linear_range:real "
       "jump_margin:real waiting:reals"},
      {"PointValues",
       "value:matrix variance:matrix half_variance:matrix slope:matrix slope_size:matrix",
       add_bounds_to_values},
      {"Stage",
       "w:rowmatrix importance:matrix points:[DesignPoint sample_size:int draws_before:int "
       "forecast:Forecast values:PointValues",
       points_to_columns},
      {"WarmStart", "terms:[Term lack_of_fit:real needs_points:int"},
      {"StagedLearner",
       "source:int planner:Planner stages:[Stage warm_starts:[WarmStart states:rowmatrix"},
      {"ControlVariates", "seen:int gram:matrix cross:matrix coefficients:matrix", add_intercept},
      {"Recursion",
       "solver:RobbinsMonro batch:PowerGrowth radius:real largest_gain:real _:matrix start:matrix "
       "sum:matrix filled:int restarts:int control:ControlVariates"},
      {"ScaleModel", "series:Series low:real high:real sign:real log_variance:real"},
      {"TextbookLearner",
       "recursion:?Recursion least_terms:int slopes:[ScaleModel states:rowmatrix"},
      {"LearnerMethod", "|staged:StagedLearner textbook:TextbookLearner"},
      {"ChaosLearner",
       "setup:LearnerSetup shape:Shape draws:int issued:int awaited:int method:LearnerMethod"},
  };
}

}  // namespace sacpp::detail::format1
