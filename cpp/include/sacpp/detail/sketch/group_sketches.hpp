#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/detail/inference/cluster_means.hpp"
#include "sacpp/detail/sketch/condense.hpp"
#include "sacpp/detail/sketch/sketches.hpp"

namespace sacpp::detail {

/// Sketches of each group of a stream's clusters, for the errors of its quantiles.
class GroupSketches {
 public:
  /// A group takes up to 32 kB a column, and 512 of them give an error to about 3%.
  explicit GroupSketches(Index columns = 1)
      : groups_(std::clamp<Index>(4096 / columns, 64, 512), {std::vector<Atoms>(columns)}) {}

  void add(const Block& rows) {
    std::vector<std::vector<int>> picks(groups_.size());
    for (int i = 0; i < rows.rows(); ++i)
      picks[group_of(rows.clusters[i], Index(picks.size()))].push_back(i);
    BlockBuffer room;
    std::vector<double> weights;
    for (std::size_t k = 0; k < picks.size(); ++k) {
      if (picks[k].empty()) continue;
      Block own = room.gather(rows, picks[k]);
      weights.clear();
      for (const int i : picks[k]) weights.push_back(rows.weight(i));
      own.weights = weights.data();
      Sketches exact{std::vector<Atoms>(rows.cols())};
      for (Index j = 0; j < rows.cols(); ++j) {
        Condenser::run(
            own.column(j), [](double /*below*/, double /*weight*/) { return true; },
            exact.columns[j]);
      }
      groups_[k].merge(exact);
    }
  }

  void merge(const GroupSketches& other) {
    for (std::size_t k = 0; k < groups_.size(); ++k) groups_[k].merge(other.groups_[k]);
  }

  /// Each group's share of column j that is at most `bounds[k * columns + j]`, for each k.
  ClusterMeans shares(const Vector& bounds) const {
    ClusterMeans means(bounds.size());
    Vector own(bounds.size());
    for (std::size_t k = 0; k < groups_.size(); ++k) {
      const std::vector<Atoms>& columns = groups_[k].columns;
      if (columns.front().empty()) continue;
      for (Index j = 0; j < Index(columns.size()); ++j) {
        const InverseCdf law(columns[j]);
        for (Index e = j; e < bounds.size(); e += Index(columns.size()))
          own[e] = law.weight_up_to(bounds[e]) / law.total_weight();
      }
      means.add(static_cast<double>(k), total_weight(columns.front()), own.data());
    }
    return means;
  }

  void serialize(Archive& archive) {
    const std::size_t count = groups_.size();
    const std::size_t columns = groups_.front().columns.size();
    archive("groups", groups_);
    archive.expect(groups_.size() == count);
    for (const Sketches& group : groups_) {
      archive.expect(group.columns.size() == columns);
      for (const Atoms& atoms : group.columns)
        archive.expect(atoms.empty() == group.columns.front().empty());
    }
  }

 private:
  std::vector<Sketches> groups_;
};

}  // namespace sacpp::detail
