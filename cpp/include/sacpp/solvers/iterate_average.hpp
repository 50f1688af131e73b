#pragma once

#include <cmath>

#include "sacpp/core/batches.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp {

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
    archive(weight, sum);
  }
};

/// Standard errors, and the degrees of freedom of the Student intervals that go with them.
struct StandardErrors {
  Vector values;
  double dof = infinity;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(values, dof);
  }
};

/// The error of an overall mean from the means of independent batches (one a column).
inline StandardErrors batch_means_error(const MatrixView& means, const VectorView& weights) {
  const Vector shares = weights / weights.sum();
  const auto dof = static_cast<double>((shares.array() > 0).count() - 1);
  if (!(dof >= 1)) return {Vector::Constant(means.rows(), undefined), 0};
  const Matrix spread = (means.colwise() - means * shares) * shares.cwiseSqrt().asDiagonal();
  return {spread.rowwise().hypotNorm() / std::sqrt(dof), dof};
}

/// The Polyak-Ruppert average of a sequence of iterates, in O(size) a step.
class IterateAverage {
 public:
  void add(const Vector& theta, double weight = 1) {
    extend(1, theta.size(), [&](WeightedSum& batch, Index /*first*/, Index /*count*/) {
      batch.weight += weight;
      batch.sum += weight * theta;
    });
  }

  /// Takes `count` iterates of `size` entries, which `add(batch, first, count)` sums run by run.
  template <class Add>
  void extend(Index count, Index size, const Add& add) {
    batches_.extend(count, [&] { return WeightedSum{0, Vector::Zero(size)}; }, add);
  }

  /// Forgets the first thirty-second or so of the iterates, which remember their start.
  void drop_burn_in() {
    auto& batches = batches_.all();
    batches.erase(batches.begin(), batches.begin() + static_cast<Index>(batches.size() / 24));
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

  /// By batch means. The batches are few, so that each is long beside the iterates' memory.
  StandardErrors std_error() const {
    Batches<WeightedSum> few = batches_;
    few.shrink_to(8);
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

  bool has_size(Index size) const {
    return std::all_of(batches_.all().begin(), batches_.all().end(),
                       [&](const auto& batch) { return batch.summary.sum.size() == size; });
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(batches_);
  }

 private:
  Batches<WeightedSum> batches_;
};

}  // namespace sacpp
