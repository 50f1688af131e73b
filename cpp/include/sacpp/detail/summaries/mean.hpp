#pragma once

#include <cmath>
#include <functional>

#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/inference/errors.hpp"
#include "sacpp/detail/summaries/moments.hpp"

namespace sacpp::detail {

/// The batch-means error of `statistic(batch's sums)`, a vector of `size` entries.
inline StandardErrors serial_errors(const Moments& moments, Index size,
                                    const std::function<Vector(const CentredSums&)>& statistic) {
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

/// The mean and the unbiased variance of each column.
class MeanSummary : public Moments {
 public:
  static constexpr Index matrices = 0;

  MeanSummary(Index columns, const Options& options)
      : Moments(columns, Order::variances, options.cov_type == CovType::serial) {}

  void merge(const MeanSummary& other, const Options& /*options*/) { Moments::merge(other); }

  Result result(const Block& pending, const Options& options, const Source* /*whole*/) const {
    Moments all = *this;
    all.add(pending);
    const CentredSums& sums = all.total();
    Result result = Result::unknown(pending.cols(), pending.cols());
    if (sums.weight == 0) return result;
    const Array& scale = all.standardisation().scale();
    const double dof = sums.weight > 1 ? sums.weight - 1 : undefined;
    result.estimate = all.standardisation().to_raw(sums.mean);
    result.dof[0] = dof;
    for (Index j = 0; j < scale.size(); ++j) {
      result.companion[j] = sums.squares(j) / dof / scale[j] / scale[j];
      result.std_error[j] = std::sqrt(sums.squares(j) / dof / sums.weight);
    }
    if (options.cov_type == CovType::serial) {
      result.set_errors(
          serial_errors(all, scale.size(), [](const CentredSums& batch) { return batch.mean; }));
    }
    for (Index j = 0; j < scale.size(); ++j) result.std_error[j] /= scale[j];
    return result;
  }
};

}  // namespace sacpp::detail
