#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "sacpp/estimators/estimator.hpp"
#include "sacpp/estimators/textbook.hpp"
#include "sacpp/summaries/quantiles.hpp"
#include "sacpp/summaries/self_scaled_quantiles.hpp"
#include "sacpp/summaries/staged.hpp"

namespace sacpp {

struct QuantileModel : PlainModel {
  static constexpr const char* kind = "Quantile";
  using Default = Stream<QuantileSummary>;
  using SelfScaled = Stream<SelfScaledQuantiles>;
  using Textbook = sacpp::Textbook<LocationStep<fields::Quantile>>;

  static Index size(Index features, const Options& options) {
    return features * Index(options.levels.size());
  }

  /// Separate recursions may cross; sorting them into the levels' order never adds to their error.
  static void finish(const Options& options, Result& result) {
    const auto levels = Index(options.levels.size());
    if (levels == 1 || !all_finite(result.estimate)) return;
    std::vector<Index> order(levels);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](Index a, Index b) { return options.levels[a] < options.levels[b]; });
    auto by_column = Matrix::Map(result.estimate.data(), result.estimate.size() / levels, levels);
    for (auto column : by_column.rowwise()) {
      Vector sorted = column;
      std::sort(sorted.begin(), sorted.end());
      for (Index k = 0; k < levels; ++k) column[order[k]] = sorted[k];
    }
  }
};

struct GeometricMedianModel : PlainModel {
  static constexpr const char* kind = "GeometricMedian";
  using Default = Stream<Staged<fields::Distance>>;
  using SelfScaled = Stream<sacpp::SelfScaled<fields::Distance>>;
  using Textbook = sacpp::Textbook<LocationStep<fields::GeometricMedian>>;
};

/// Quantiles of each column at `Options::levels`; the estimate has one row a level.
using Quantile = Estimator<QuantileModel>;

/// The point with the least summed distance to the rows.
using GeometricMedian = Estimator<GeometricMedianModel>;

/// Weiszfeld's algorithm on a table, from `theta0` or the columns' medians; theta is in raw units.
inline WeiszfeldRun weiszfeld(const Table& table, const Vector& theta0 = {},
                              double tolerance = 1e-11, int max_iterations = 500) {
  table.check_shapes();
  require(table.features() >= 1 && table.features() <= max_matrix_columns, "X must have from 1 to ",
          max_matrix_columns, " columns, got ", table.features());
  require(tolerance >= 0, "tol must not be negative, got ", tolerance);
  Options options;
  options.theta0 = theta0;
  options.validate();
  const std::vector<std::string> names;
  const Screen screen(Response::none, NanPolicy::raise, names);
  const Source rows(table, screen, 1);
  const Problem problem(rows, fields::Distance(), options);
  const Vector start = theta0.size() > 0
                           ? problem.coordinates.from_raw(options.start(problem.size()))
                           : Vector(Vector::Zero(problem.size()));
  WeiszfeldRun run = weiszfeld(problem, start, tolerance, max_iterations);
  run.theta = problem.coordinates.to_raw(run.theta);
  return run;
}

}  // namespace sacpp
