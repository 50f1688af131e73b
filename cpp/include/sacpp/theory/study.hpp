#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <numeric>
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
  detail::parallel_for(options.replications, detail::thread_count(options.n_jobs), [&](Index row) {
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

  ErrorCurve(const Matrix& errors, double confidence) : mean(errors.cols()) {
    const auto runs = static_cast<double>(errors.rows());
    const double width =
        detail::critical_value(confidence, runs - 1) / std::sqrt(runs * (runs - 1));
    for (Index k = 0; k < errors.cols(); ++k) {
      mean[k] = std::accumulate(&errors(0, k), &errors(0, k) + errors.rows(), 0.0) / runs;
    }
    low = high = median = mean;
    for (Index k = 0; k < errors.cols(); ++k) {
      if (std::isnan(mean[k]) || mean[k] == 0) continue;
      std::vector<double> sorted(&errors(0, k), &errors(0, k) + errors.rows());
      std::sort(sorted.begin(), sorted.end());
      median[k] = (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
      double squares = 0;
      for (const double error : sorted) squares += std::pow(error / mean[k] - 1, 2);
      low[k] /= std::exp(width * std::sqrt(squares));
      high[k] *= std::exp(width * std::sqrt(squares));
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
    const Index first = errors.cols() - count;
    const auto runs = static_cast<double>(errors.rows());
    const auto log_x = [&](Index k) { return std::log(static_cast<double>(x[k])); };
    double centre = 0;
    double squares = 0;
    for (Index k = first; k < errors.cols(); ++k) centre += log_x(k) / static_cast<double>(count);
    for (Index k = first; k < errors.cols(); ++k) squares += std::pow(log_x(k) - centre, 2);
    double rate = 0;
    std::vector<double> influences(errors.rows());  // The weights sum to 0, so these do too.
    for (Index k = first; k < errors.cols(); ++k) {
      const double mean = std::accumulate(&errors(0, k), &errors(0, k) + errors.rows(), 0.0) / runs;
      if (!std::isfinite(std::log(mean))) return;
      const double weight = (centre - log_x(k)) / squares;
      rate += weight * std::log(mean);
      for (Index i = 0; i < errors.rows(); ++i) influences[i] += weight * errors(i, k) / mean;
    }
    value = rate;
    const double spread =
        std::inner_product(influences.begin(), influences.end(), influences.begin(), 0.0);
    std_error = std::sqrt(spread / (runs * (runs - 1)));
  }
};

}  // namespace sacpp::theory
