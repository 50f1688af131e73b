#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/kernels/kernels.hpp"
#include "sacpp/detail/stats/intervals.hpp"
#include "sacpp/detail/stats/mixing.hpp"

namespace sacpp::detail {

/// A weighted sum of vectors.
struct WeightedSum {
  double weight = 0;
  Vector sum;

  void merge(const WeightedSum& other) {
    weight += other.weight;
    sum += other.sum;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("weight", weight)("sum", sum);
  }
};

/// The Polyak-Ruppert average of a sequence of iterates, in O(size) a step.
class IterateAverage {
 public:
  /// Adds an iterate that stands for `count` steps, which is at most `room()`.
  void add(const Vector& theta, double weight = 1, Index count = 1) {
    WeightedSum& batch = batch_for(count, theta.size());
    batch.weight += weight;
    kernel.add_scaled(weight, theta.data(), batch.sum.data(), theta.size());
  }

  /// Counts so many steps, at most `room()`, and returns the sum that their iterates must join.
  WeightedSum& batch_for(Index count, Index size) {
    batches_.extend(
        count, [&] { return WeightedSum{0, Vector::Zero(size)}; },
        [](WeightedSum& /*batch*/, Index /*first*/, Index /*count*/) {});
    return batches_.all().back().summary;
  }

  /// How many more steps can go to one batch.
  Count room() const { return batches_.room(); }

  /// Forgets the first iterates, which remember their start: one or two batches of 33 to 64.
  void drop_burn_in() {
    constexpr std::size_t batches_for_each_dropped = 24;
    auto& batches = batches_.all();
    batches.erase(batches.begin(),
                  batches.begin() + static_cast<Index>(batches.size() / batches_for_each_dropped));
  }

  bool empty() const { return batches_.all().empty(); }

  /// Gives the iterates more coordinates, which were 0 so far.
  void grow(Index size) {
    for (auto& batch : batches_.all()) batch.summary.sum.conservativeResizeLike(Vector::Zero(size));
  }

  void merge(const IterateAverage& other) { batches_.merge(other.batches_); }

  /// Needs at least one iterate.
  Vector mean() const {
    WeightedSum total = batches_.all().front().summary;
    for (std::size_t k = 1; k < batches_.all().size(); ++k) total.merge(batches_.all()[k].summary);
    return total.sum / total.weight;
  }

  /// By batch means.
  StandardErrors std_error() const {
    constexpr std::size_t few_batches = 8;  // Few, so each is long beside the iterates' memory.
    Batches<WeightedSum> few = batches_;
    few.shrink_to(few_batches);
    const auto count = static_cast<Index>(few.all().size());
    Matrix means(few.all().front().summary.sum.size(), count);
    Vector weights(count);
    for (Index k = 0; k < count; ++k) {
      const WeightedSum& batch = few.all()[k].summary;
      means.col(k) = batch.sum / batch.weight;
      weights[k] = batch.weight;
    }
    return batch_means_error(means, weights);
  }

  /// The entries whose iterates remember too much of the run for batch means to show their error.
  std::vector<Index> unmixed() const {
    constexpr double fewest_effective = 7;  // A steady drift counts as 3 or 4 independent batches.
    const auto& all = batches_.all();
    std::vector<Index> entries;
    Vector means(all.size());
    for (Index j = 0; j < all.front().summary.sum.size(); ++j) {
      for (Index k = 0; k < means.size(); ++k)
        means[k] = all[k].summary.sum[j] / all[k].summary.weight;
      const double unit = means.lpNorm<Eigen::Infinity>();
      if (unit > 0) means /= unit;
      if (serial_mean(means.data(), means.size()).effective_batches < fewest_effective)
        entries.push_back(j);
    }
    return entries;
  }

  bool has_size(Index size) const {
    return std::all_of(batches_.all().begin(), batches_.all().end(),
                       [&](const auto& batch) { return batch.summary.sum.size() == size; });
  }

  template <class Archive>
  void serialize(Archive& archive) {
    batches_.serialize(archive);
  }

 private:
  Batches<WeightedSum> batches_;
};

}  // namespace sacpp::detail
