#pragma once

#include <cmath>

#include "sacpp/solvers/options.hpp"
#include "sacpp/solvers/result.hpp"
#include "sacpp/summaries/moments.hpp"

namespace sacpp {

/// The batch-means error of `statistic(batch's sums)`, a vector of `size` entries.
template <class Statistic>
StandardErrors serial_errors(const Moments& moments, Index size, const Statistic& statistic) {
  const Batches<CentredSums> batches = long_batches(*moments.batches());
  const auto count = static_cast<Index>(batches.all().size());
  Matrix values(size, count);
  Vector weights(count);
  for (Index k = 0; k < count; ++k) {
    values.col(k) = statistic(batches.all()[k].summary);
    weights[k] = batches.all()[k].summary.weight;
  }
  return batch_means_error(values, weights);
}

/// The mean and variance of each column.
class MeanSummary : public Moments {
 public:
  static constexpr Index max_features = max_columns;

  MeanSummary() = default;

  MeanSummary(Index columns, const Options& options)
      : Moments(columns, Order::variances, options.cov_type == CovType::serial) {}

  void merge(const MeanSummary& other, const Options& /*options*/) { Moments::merge(other); }

  bool is_for(Index columns, const Options& options) const {
    return Moments::is_for(columns, Order::variances, options.cov_type == CovType::serial);
  }

  Result result(const Block& pending, const Options& options, const Source* /*whole*/) const {
    Moments all = *this;
    all.add(pending);
    const CentredSums& sums = all.total();
    if (sums.weight == 0) return Result::unknown(pending.cols(), pending.cols());
    const Array& scale = all.frame().scale();
    const Array variances = sums.scatter.array() / (sums.weight > 1 ? sums.weight - 1 : undefined);
    Result result;
    result.estimate = all.frame().to_raw(sums.mean);
    result.companion = variances / scale / scale;
    result.errors = {(variances / sums.weight).sqrt(), sums.weight - 1};
    if (options.cov_type == CovType::serial) {
      result.errors =
          serial_errors(all, pending.cols(), [](const CentredSums& batch) { return batch.mean; });
    }
    result.errors.values.array() /= scale;
    return result;
  }
};

}  // namespace sacpp
