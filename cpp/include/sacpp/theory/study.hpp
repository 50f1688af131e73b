#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <vector>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/stats/distributions.hpp"

namespace sacpp::theory {

inline constexpr Index max_study_cells = 100'000'000;

struct StudyOptions {
  Index replications = 50;
  std::uint64_t seed = 0;
  int n_jobs = 1;
  Count block = 1 << 15;  ///< The most draws that a replication is asked to take at once.
};

/// The squared errors of independent runs: a row a replication, a column for each of `draws`.
/// `start(seed)` makes a run, which has `take(count)` and `squared_error()` and stays on one
/// thread. A run that diverges has an infinite error from there on.
template <class Start>
Matrix replicate(const Start& start, const std::vector<Count>& draws, const StudyOptions& options) {
  const auto points = static_cast<Index>(draws.size());
  require(points >= 1 && draws.front() >= 1 && options.block >= 1 &&
              std::adjacent_find(draws.begin(), draws.end(), std::greater_equal<>()) == draws.end(),
          "n_draws must be positive and increasing");
  require(options.replications >= 2 && options.replications <= max_study_cells / points,
          "replications must be from 2 to ", max_study_cells / points, ", got ",
          options.replications);
  Matrix errors = Matrix::Constant(options.replications, points, infinity);
  std::atomic<bool> failed{false};
  parallel_for(options.replications, thread_count(options.n_jobs), [&](Index row) {
    try {
      auto run = start(Random(options.seed, row)());
      Count spent = 0;
      for (Index k = 0; k < points; ++k) {
        while (spent < draws[k]) {
          if (failed) return;
          poll_interrupt();
          const Count count = std::min(options.block, draws[k] - spent);
          run.take(count);
          spent += count;
        }
        errors(row, k) = run.squared_error();
      }
    } catch (const DivergenceError&) {
      return;
    } catch (...) {
      failed = true;
      throw;
    }
  });
  return errors;
}

/// What the replications say at each number of draws.
struct ErrorCurve {
  Vector mean;
  Vector low;  ///< With `high`, an interval for the mean. It is taken in logarithms.
  Vector high;
  Vector median;

  ErrorCurve(const Matrix& errors, double confidence) : mean(errors.colwise().mean()) {
    const auto runs = static_cast<double>(errors.rows());
    const double width = critical_value(confidence, runs - 1) / std::sqrt(runs * (runs - 1));
    low = high = median = mean;
    for (Index k = 0; k < errors.cols(); ++k) {
      if (std::isnan(mean[k]) || mean[k] == 0) continue;
      const double factor = std::exp(width * (errors.col(k).array() / mean[k] - 1).matrix().norm());
      low[k] /= factor;
      high[k] *= factor;
      Vector sorted = errors.col(k);
      std::sort(sorted.begin(), sorted.end());
      median[k] = (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
    }
  }
};

/// The r in mean error ~ x^-r, by least squares in logarithms over the later half of the points.
struct Rate {
  double value = undefined;
  double std_error = undefined;  ///< By the delta method, over replications.

  Rate(const Matrix& errors, const std::vector<Count>& x) {
    require(static_cast<Index>(x.size()) == errors.cols(), "each column of errors needs an x");
    const Index count = std::max<Index>((errors.cols() + 1) / 2, 2);
    if (errors.cols() < count) return;
    const Array late = errors.rightCols(count).colwise().mean();
    if (!all_finite(late.log())) return;
    using Counts = Eigen::Array<Count, Eigen::Dynamic, 1>;
    Array weights = Counts::Map(x.data(), errors.cols()).tail(count).cast<double>().log();
    weights -= weights.mean();
    weights /= -weights.square().sum();
    value = (weights * late.log()).sum();
    // The weights sum to 0, so these influences do too.
    const Vector influences = errors.rightCols(count) * (weights / late).matrix();
    const auto runs = static_cast<double>(errors.rows());
    std_error = influences.norm() / std::sqrt(runs * (runs - 1));
  }
};

}  // namespace sacpp::theory
