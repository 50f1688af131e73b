#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "sacpp/detail/base/key_index.hpp"
#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/objective/derivatives.hpp"
#include "sacpp/detail/state/archive.hpp"

namespace sacpp::detail {

// The cluster-robust meat is the sum of s s' over the clusters, where s is a cluster's summed
// gradient. A stream has no room for each cluster, so it hashes them into groups. Those are
// independent as the clusters are, and are as valid; there are just fewer degrees of freedom.

/// The most clusters of an exact fit.
inline constexpr Index max_clusters = 1 << 24;
/// So many groups give an error to about 1%.
inline constexpr Index cluster_groups = 4096;

inline int group_of(double cluster, Index groups = cluster_groups) {
  return static_cast<int>((KeyIndex::hash(cluster) >> 32U) % static_cast<std::uint64_t>(groups));
}

inline std::vector<int> groups_of(const Block& rows, Index groups = cluster_groups) {
  std::vector<int> each(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) each[i] = group_of(rows.clusters[i], groups);
  return each;
}

inline int cluster_number(KeyIndex& index, double cluster) {
  const int number = index(cluster);
  require<LimitError>(number < max_clusters, "clusters has over ", max_clusters,
                      " ids, the most that fit takes: partial_fit takes any number");
  return number;
}

/// The meat of so many clusters, or groups of them.
struct ClusterMeat {
  Matrix meat;
  Index clusters = 0;
  Matrix noise = {};  ///< The part of it that is due to sampling the rows; empty if none is.

  /// The usual G / (G - 1) * (n - 1) / (n - k).
  double factor(double rows, double rank) const {
    const auto count = static_cast<double>(clusters);
    return count / std::max(count - 1, 1.0) * (rows - 1) / (rows - rank);
  }
};

/// Each cluster's summed gradient. Of its sparse regressors only the non-zeros are kept.
class ClusterScores {
 public:
  void add(const Block& rows, const Derivatives& each) {
    const Matrix by_row = each.directions.dense_by_row(each.width);
    const Index dense = by_row.rows();
    for (Index e = Index(places_.size()); e < dense * each.predictors; ++e) {
      places_.push_back(e / dense * each.width + each.directions.place(e % dense));
    }
    std::vector<int> numbers(rows.rows());
    for (Index i = 0; i < rows.rows(); ++i) numbers[i] = cluster_number(index_, rows.clusters[i]);
    dense_.resize(index_.size() * height());
    for (Index k = 0; k < each.predictors; ++k) {
      Array factors = Array::Map(&each.gradient[k * rows.rows()], rows.rows());
      rows.weigh(factors);
      for (Index i = 0; i < rows.rows(); ++i) {
        double* const sum = dense_.data() + numbers[i] * height() + k * dense;
        for (Index j = 0; j < dense; ++j) sum[j] += factors[i] * by_row(j, i);
      }
      each.directions.for_each_entry([&](Index i, Index j, double value) {
        terms_.push_back({numbers[i], static_cast<int>(k * each.width + j), factors[i] * value});
      });
    }
    join_if_many();
  }

  void merge(const ClusterScores& other) {
    if (places_.empty()) places_ = other.places_;
    std::vector<int> numbers;
    for (const double key : other.index_.keys()) numbers.push_back(cluster_number(index_, key));
    dense_.resize(index_.size() * height());
    for (Index e = 0; e < Index(other.dense_.size()); ++e) {
      dense_[numbers[e / height()] * height() + e % height()] += other.dense_[e];
    }
    for (const Term& term : other.terms_) {
      terms_.push_back({numbers[term.cluster], term.entry, term.value});
    }
    join_if_many();
  }

  ClusterMeat meat(Index size) const {
    constexpr Index step = 1024;
    const SparseBuffer sparse = joined();
    Matrix meat = Matrix::Zero(size, size);
    for (Index first = 0; first < index_.size(); first += step) {
      Matrix dense(std::min(step, index_.size() - first), height());
      transpose(dense_.data() + first * height(), height(), dense);
      Design scores(dense);
      if (!terms_.empty() || height() < size) scores.set_sparse(sparse.view().from(first), places_);
      add_gram(scores, nullptr, meat);
    }
    mirror(meat);
    return {std::move(meat), index_.size()};
  }

  void serialize(Archive& archive, Index size) {
    std::vector<double> keys = index_.keys();
    SparseBuffer sparse = joined();
    archive("keys", keys)("places", places_)("dense", dense_)("sparse", sparse, Index(keys.size()));
    if (!archive.loading()) return;
    for (const double key : keys) index_(key);
    archive.expect(index_.keys() == keys && !sparse.starts.empty() &&
                   Index(dense_.size()) == index_.size() * height());
    for (const Index entry : places_) archive.expect(entry >= 0 && entry < size);
    for (const int entry : sparse.columns) archive.expect(entry < size);
    take(sparse);
  }

 private:
  struct Term {
    int cluster;
    int entry;
    double value;
  };

  Index height() const { return Index(places_.size()); }

  void join_if_many() {
    constexpr std::size_t few = 1 << 18;
    if (terms_.size() > few + 3 * after_joining_) take(joined());
  }

  void take(const SparseBuffer& sums) {
    terms_.clear();
    for (int k = 0; k < index_.size(); ++k) {
      for (int e = sums.starts[k]; e < sums.starts[k + 1]; ++e) {
        terms_.push_back({k, sums.columns[e], sums.values[e]});
      }
    }
    after_joining_ = terms_.size() + index_.keys().size();
  }

  /// The terms, sorted into a row for each cluster, with those of one entry added up.
  SparseBuffer joined() const {
    SparseBuffer rows;
    std::vector<int> next(index_.size() + 1);
    int entries = 0;
    for (const Term& term : terms_) {
      ++next[term.cluster + 1];
      entries = std::max(entries, term.entry + 1);
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    rows.resize_entries(Index(terms_.size()));
    for (const Term& term : terms_) {
      rows.columns[next[term.cluster]] = term.entry;
      rows.values[next[term.cluster]++] = term.value;
    }
    rows.starts.assign(index_.size() + 1, 0);
    std::vector<int> place(entries, -1);
    int to = 0;
    for (int k = 0, e = 0; k < index_.size(); rows.starts[++k] = to) {
      for (; e < next[k]; ++e) {
        int& at = place[rows.columns[e]];
        if (at >= rows.starts[k]) {
          rows.values[at] += rows.values[e];
        } else {
          at = to++;
          rows.columns[at] = rows.columns[e];
          rows.values[at] = rows.values[e];
        }
      }
    }
    rows.resize_entries(to);
    return rows;
  }

  KeyIndex index_;
  Indices places_;             ///< The entries that are dense,
  std::vector<double> dense_;  ///< and their sums, cluster after cluster.
  std::vector<Term> terms_;
  std::size_t after_joining_ = 0;
};

}  // namespace sacpp::detail
