#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "sacpp/core/result.hpp"
#include "sacpp/detail/data/row_sums.hpp"
#include "sacpp/detail/inference/clusters.hpp"
#include "sacpp/detail/stats/intervals.hpp"

namespace sacpp::detail {

/// Each cluster's weight W and weighted means m. The mean of all rows has the variance
/// G / (G - 1) sum (W / total)^2 (m - mean)^2. A quantile's rank is such a mean, of indicators.
class ClusterMeans final : public RowSums {
 public:
  static constexpr const char* name = "cluster means";

  /// Past `most` clusters it hashes them into so many groups. 0 means never.
  explicit ClusterMeans(Index entries = 0, Index most = 0) : entries_(entries), most_(most) {}
  /// Of whether column j is at most `bounds[k * columns + j]`, for each k.
  explicit ClusterMeans(const Vector& bounds)
      : entries_(bounds.size()), most_(0), bounds_(bounds) {}

  bool is_grouped() const { return grouped_; }
  Index clusters() const { return index_.size(); }
  Index footprint() const { return Index(sums_.size()); }

  const char* kind() const override { return name; }
  std::unique_ptr<RowSums> clone() const override { return std::make_unique<ClusterMeans>(*this); }
  Count rows_a_copy() const override { return most_rows; }

  void add(const Block& rows) override {
    Vector row(entries_);
    for (Index i = 0; i < rows.rows(); ++i) {
      for (Index e = 0, j = 0; e < entries_; ++e, j = j + 1 < rows.cols() ? j + 1 : 0) {
        row[e] = bounds_.size() == 0 ? rows.values(i, j) : rows.values(i, j) <= bounds_[e] ? 1 : 0;
      }
      add(rows.clusters[i], rows.weight(i), row.data());
    }
  }

  void add(double cluster, double weight, const double* means) {
    add_by_key(grouped_ ? group_of(cluster, most_) : cluster, weight, means);
    if (most_ > 0 && clusters() > most_) group();
  }

  void merge(const RowSums& later) override {
    const auto& other = static_cast<const ClusterMeans&>(later);
    if (other.grouped_ && !grouped_) group();
    for (Index k = 0; k < other.clusters(); ++k) {
      const double key = other.index_.keys()[k];
      const double* const sum = other.of(k);
      other.grouped_ ? add_by_key(key, *sum, sum + 1) : add(key, *sum, sum + 1);
    }
  }

  /// Infinite for a single cluster.
  StandardErrors errors() const {
    const auto count = static_cast<double>(clusters());
    if (count < 2) return {Vector::Constant(entries_, infinity), 1};
    double total = 0;
    for (Index k = 0; k < clusters(); ++k) total += *of(k);
    Vector errors(entries_);
    Vector moves(clusters());
    for (Index e = 0; e < entries_; ++e) {
      const auto gap = [&](Index k) { return of(k)[1 + e] - of(0)[1 + e]; };
      double mean = 0;
      for (Index k = 0; k < clusters(); ++k) mean += *of(k) / total * gap(k);
      for (Index k = 0; k < clusters(); ++k) moves[k] = *of(k) / total * (gap(k) - mean);
      const double unit = moves.lpNorm<Eigen::Infinity>();  // Squares then stay finite.
      if (unit > 0) moves /= unit;
      errors[e] = unit * moves.norm() * std::sqrt(count / (count - 1));
    }
    return {errors, count - 1};
  }

  /// Says in a result whose errors these are.
  void describe(Result& result) const {
    result.clusters = clusters();
    result.grouped = grouped_;
    if (clusters() < 2) result.undetermined = first_indices(result.estimate.size());
  }

  void serialize(Archive& archive, const Specification& /*spec*/) override { serialize(archive); }

  void serialize(Archive& archive) {
    std::vector<double> keys = index_.keys();
    const Index entries = entries_;
    archive("entries", entries_)("most", most_)("bounds", bounds_)("grouped", grouped_);
    archive("keys", keys)("sums", sums_);
    if (!archive.loading()) return;
    for (const double key : keys) index_(key);
    archive.expect(entries_ > 0 && entries_ <= 10 * max_columns &&
                   (entries == 0 || entries == entries_) &&
                   (bounds_.size() == 0 || bounds_.size() == entries_));
    archive.expect(most_ >= Index{grouped_} && index_.keys() == keys &&
                   Index(sums_.size()) == clusters() * (entries_ + 1));
  }

 private:
  const double* of(Index k) const { return &sums_[k * (entries_ + 1)]; }

  void add_by_key(double key, double weight, const double* means) {
    const Index first = cluster_number(index_, key) * (entries_ + 1);
    if (first == Index(sums_.size())) sums_.resize(first + entries_ + 1);
    double* const sum = &sums_[first];
    const double share = weight / (*sum += weight);
    for (Index e = 0; e < entries_; ++e) sum[1 + e] += share * (means[e] - sum[1 + e]);
  }

  void group() {
    const KeyIndex index = std::exchange(index_, {});
    const std::vector<double> sums = std::exchange(sums_, {});
    grouped_ = true;
    for (Index k = 0; k < index.size(); ++k) {
      const double* const sum = &sums[k * (entries_ + 1)];
      add_by_key(group_of(index.keys()[k], std::max<Index>(most_, 1)), *sum, sum + 1);
    }
  }

  Index entries_;
  Index most_;
  Vector bounds_;
  bool grouped_ = false;
  KeyIndex index_;
  std::vector<double> sums_;  ///< For each cluster, W and then m.
};

}  // namespace sacpp::detail
