#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "sacpp/chaos/stage.hpp"

namespace sacpp {

/// Matches the rows that `tell` is given to the nodes that `ask` handed out. They may come in any
/// order, and w may have been rounded, as by a text file.
class NodeFinder {
 public:
  struct Span {
    Index first;
    Index rows;
  };

  struct Claim {
    Index stage;
    Index node;
    Count room;
    std::vector<Span> spans;
  };

  explicit NodeFinder(const std::vector<Stage>& stages) : stages_(stages) {
    for (Index s = 0; s < length(stages); ++s) {
      for (Index k = 0; k < stages[s].count(); ++k) {
        if (stages[s].nodes[k].asked == 0) continue;
        by_point_[point(stages[s].w.row(k))].push_back(length(claims_));
        claims_.push_back({s, k, stages[s].nodes[k].asked, {}});
      }
    }
  }

  /// In the order of the plan.
  std::vector<Claim> match(const RowView& w) {
    for (Index row = 0; row < w.rows();) {
      Claim* const claim = find(w.row(row));
      require(claim != nullptr, "row ", row,
              " of w did not come from ask, or was told already; "
              "for draws at points of your own, use method=\"sgd\" or give a step");
      const Index rows = repeats(w, row, std::min<Count>(claim->room, w.rows() - row));
      claim->spans.push_back({row, rows});
      claim->room -= rows;
      row += rows;
    }
    return std::move(claims_);
  }

 private:
  /// How many rows from `first` on are the same, up to `most`.
  static Index repeats(const RowView& w, Index first, Index most) {
    if (w.outerStride() != w.cols()) return 1;
    const double* start = w.row(first).data();
    const double* end = start + most * w.cols();
    return (std::mismatch(start + w.cols(), end, start).first - start) / w.cols();
  }

  template <class Row>
  static std::vector<double> point(const Row& row) {
    return {row.data(), row.data() + row.size()};
  }

  template <class Row>
  Claim* find(const Row& w) {
    std::vector<Index>& known = by_point_[point(w)];
    for (const Index place : known) {
      if (claims_[place].room > 0) return &claims_[place];
    }
    double nearest = 1e-5;
    Claim* best = nullptr;
    for (Claim& claim : claims_) {
      const RowMatrix& nodes = stages_[claim.stage].w;
      const auto node = nodes.row(claim.node).array();
      const auto size =
          node.abs() + (nodes.row(0) - nodes.row(nodes.rows() - 1)).array().abs() + 1e-300;
      const double distance = ((w.array() - node).abs() / size).maxCoeff();
      if (claim.room > 0 && distance < nearest) nearest = distance, best = &claim;
    }
    if (best != nullptr) known.push_back(best - claims_.data());
    return best;
  }

  const std::vector<Stage>& stages_;
  std::vector<Claim> claims_;
  std::map<std::vector<double>, std::vector<Index>> by_point_;
};

}  // namespace sacpp
