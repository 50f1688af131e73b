#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "sacpp/detail/methods/stream.hpp"
#include "sacpp/detail/methods/textbook.hpp"
#include "sacpp/detail/objective/distance.hpp"
#include "sacpp/detail/summaries/m_estimate.hpp"
#include "sacpp/detail/summaries/quantiles.hpp"
#include "sacpp/detail/summaries/self_scaled_quantiles.hpp"
#include "sacpp/estimators/estimator.hpp"

namespace sacpp {
namespace detail {

struct QuantileModel final : Model {
  static constexpr const char* name = "Quantile";
  QuantileModel() : Model(name) {}

  Index max_features(const Options& options) const override {
    return is_textbook(options) ? max_columns : max_matrix_columns;
  }

  Index size(const Specification& spec, const Options& options) const override {
    return spec.features * Index(options.levels.size());
  }

  std::unique_ptr<MethodState> method(const Specification& spec,
                                      const Options& options) const override {
    const bool self_scaled = options.method == Method::averaged && !options.step;
    const Index most = self_scaled ? max_columns : 10 * max_columns;
    require(size(spec, options) <= most,
            "level has too many values for this many columns: the product may be at most ", most);
    if (self_scaled) return stream_of(spec.features, SelfScaledQuantiles(spec.features, options));
    if (!is_textbook(options)) {
      return stream_of(spec.features, QuantileSummary(spec.features, options, spec.clustered));
    }
    return textbook_locations(
        std::vector<fields::Quantile>(options.levels.begin(), options.levels.end()), spec, options);
  }

  /// Separate recursions may cross; sorting them into the levels' order never adds to their error.
  void finish(const Options& options, Result& result) const override {
    const auto levels = Index(options.levels.size());
    if (levels == 1 || !all_finite(result.estimate)) return;
    Atoms order(levels);  // Each level, with its place as the weight.
    for (Index k = 0; k < levels; ++k) order[k] = {options.levels[k], static_cast<double>(k)};
    std::sort(order.begin(), order.end());
    const Index columns = result.estimate.size() / levels;
    Vector sorted(levels);
    for (Index j = 0; j < columns; ++j) {
      for (Index k = 0; k < levels; ++k) sorted[k] = result.estimate[k * columns + j];
      std::sort(sorted.data(), sorted.data() + levels);
      for (Index k = 0; k < levels; ++k) {
        result.estimate[static_cast<Index>(order[k].weight) * columns + j] = sorted[k];
      }
    }
  }
};

struct GeometricMedianModel final : Model {
  static constexpr const char* name = "GeometricMedian";
  GeometricMedianModel() : Model(name) {}

  std::unique_ptr<MethodState> method(const Specification& spec,
                                      const Options& options) const override {
    if (is_textbook(options))
      return textbook_locations(std::vector<fields::GeometricMedian>(1), spec, options);
    const auto objective = std::make_shared<DistanceObjective>(spec);
    if (options.method == Method::newton) {
      return stream_of(spec.features, MEstimate(objective, options));
    }
    return stream_of(spec.features, SelfScaled(objective, options));
  }
};

}  // namespace detail

/// Quantiles of each column at `Options::levels`; the estimate has one row a level.
using Quantile = Estimator<detail::QuantileModel>;

/// The point with the least summed distance to the rows.
using GeometricMedian = Estimator<detail::GeometricMedianModel>;

struct WeiszfeldRun {
  Vector theta;
  bool converged = false;
  int iterations = 0;
};

/// Weiszfeld's algorithm on a table, from `theta0` or the columns' medians.
inline WeiszfeldRun weiszfeld(const Table& table, const Vector& theta0 = {},
                              double tolerance = detail::weiszfeld_tolerance,
                              int max_iterations = detail::weiszfeld_iterations) {
  table.check_shapes();
  require(table.features() >= 1 && table.features() <= max_matrix_columns, "X must have from 1 to ",
          max_matrix_columns, " columns, got ", table.features());
  require(tolerance >= 0, "tol must not be negative, got ", tolerance);
  Options options;
  options.theta0 = theta0;
  options.validate();
  const detail::DistanceObjective objective({table.features()});
  const std::vector<std::string> names;
  const detail::Screen screen(objective.spec(), NanPolicy::raise, names);
  const detail::Source rows(table, screen, 1);
  const detail::Problem problem(objective, rows, 0);
  Vector start = options.start(problem.size());
  if (theta0.size() > 0) start = from_raw(problem.coordinates).parameter(start);
  const detail::WeiszfeldFit fit(problem, start, tolerance, max_iterations);
  const detail::Solution solution = fit.solution();
  return {to_raw(problem.coordinates).parameter(solution.theta), solution.converged,
          fit.iterations()};
}

}  // namespace sacpp
