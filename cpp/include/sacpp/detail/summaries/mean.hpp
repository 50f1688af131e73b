#pragma once

#include <cmath>
#include <functional>

#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/inference/cluster_means.hpp"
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

  MeanSummary(Index columns, const Options& options, bool clustered = false)
      : Moments(columns, Order::variances, options.cov_type == CovType::serial) {
    if (options.weight_type == WeightType::sampling) keep_squared_weights();
    constexpr Index most_values = 1 << 22;  // 32 MB.
    constexpr Index fewest_groups = 64;
    if (clustered)
      clusters_.emplace(columns, std::clamp(most_values / columns, fewest_groups, cluster_groups));
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a stream knows its summary's type.
  Index footprint() const {
    return Moments::footprint() + (clusters_ ? clusters_->footprint() : 0);
  }

  bool absorb(const Block& block, Digest& digest) {
    if (clusters_) clusters_->add(block);
    return Moments::absorb(block, digest);
  }

  void serialize(Archive& archive) {
    Moments::serialize(archive);
    if (clusters_) archive("clusters", *clusters_);
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  void merge(const MeanSummary& other, const Options& /*options*/) {
    Moments::merge(other);
    if (clusters_ && other.clusters_) clusters_->merge(*other.clusters_);
  }

  Result result(const Block& pending, const Options& options, const AllRows* whole) const {
    Moments all = *this;
    all.add(pending);
    const CentredSums& sums = all.total();
    Result result = Result::unknown(pending.cols(), pending.cols());
    if (sums.weight == 0) return result;
    const Array& scale = all.standardisation().scale();
    const WeightSums weights = all.weights(options.weight_type);
    const double rows = weights.effective_rows();
    const double dof = rows > 1 ? rows - 1 : undefined;
    const WeightSums::Correction correction = weights.correction(options.cov_type);
    const bool classical = options.cov_type == CovType::classical;
    result.estimate = all.standardisation().to_raw(sums.mean);
    result.dof[0] = classical ? dof : correction.dof;
    const CentredSums& squared = all.under_squares();
    for (Index j = 0; j < scale.size(); ++j) {
      const double variance = sums.squares(j) / sums.weight * (rows / dof);
      result.companion[j] = variance / scale[j] / scale[j];
      // The mean of (x - estimate)^2 under the squared weights.
      const double meat =
          squared.squares(j) / squared.weight + std::pow(squared.mean[j] - sums.mean[j], 2);
      result.std_error[j] = std::sqrt((classical ? variance : meat * correction.factor) / rows);
    }
    if (options.cov_type == CovType::serial) {
      result.set_errors(
          serial_errors(all, scale.size(), [](const CentredSums& batch) { return batch.mean; }));
    }
    for (Index j = 0; j < scale.size(); ++j) result.std_error[j] /= scale[j];
    if (!clusters_) return result;
    ClusterMeans clusters = *clusters_;
    clusters.add(pending);
    if (whole != nullptr && clusters.is_grouped()) {
      clusters = ClusterMeans(scale.size());
      whole->pass({&clusters});
    }
    result.set_errors(clusters.errors());
    clusters.describe(result);
    return result;
  }

 private:
  std::optional<ClusterMeans> clusters_;
};

}  // namespace sacpp::detail
