#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/chaos/stage.hpp"

namespace sacpp::detail {

/// Matches the rows that `tell` is given to the design points that `ask` handed out. They may come
/// in any order, and w may have been rounded, as by a text file.
class PointMatcher {
 public:
  struct Rows {
    Index first;
    Index count;
  };

  /// The rows that belong to one point.
  struct Match {
    Index stage;
    Index point;
    Count awaited;  ///< Draws that it has still to get.
    std::vector<Rows> rows;
  };

  explicit PointMatcher(const std::vector<Stage>& stages) : stages_(stages) {
    for (Index s = 0; s < length(stages); ++s) {
      for (Index k = 0; k < stages[s].count(); ++k) {
        if (stages[s].points[k].asked == 0) continue;
        const double* w = &stages[s].w(k, 0);
        by_value_[{w, w + stages[s].w.cols()}].push_back(length(matches_));
        matches_.push_back({s, k, stages[s].points[k].asked, {}});
      }
    }
  }

  /// In the order of the plan.
  std::vector<Match> match(const RowView& w) {
    const auto row_at = [&](Index row) { return w.data() + row * w.outerStride(); };
    for (Index first = 0, end = 0; first < w.rows(); first = end) {
      const std::vector<double> value(row_at(first), row_at(first) + w.cols());
      Match* const found = find(value);
      require(found != nullptr, "row ", first,
              " of w did not come from ask, or was told already; "
              "for runs at points of your own, use expand_table");
      const Count last = std::min<Count>(first + found->awaited, w.rows());
      for (end = first + 1; end < last && std::equal(value.begin(), value.end(), row_at(end));)
        ++end;
      found->rows.push_back({first, end - first});
      found->awaited -= end - first;
    }
    return std::move(matches_);
  }

 private:
  Match* find(const std::vector<double>& w) {
    constexpr double rounding = 1e-5;  // Six digits, of a value and the spread of its stage.
    Indices& known = by_value_[w];
    for (const Index place : known) {
      if (matches_[place].awaited > 0) return &matches_[place];
    }
    double nearest = rounding;
    Match* best = nullptr;
    for (Match& match : matches_) {
      const RowMatrix& points = stages_[match.stage].w;
      double distance = 0;
      for (Index j = 0; j < points.cols(); ++j) {
        const double value = points(match.point, j);
        const double spread = std::abs(points(0, j) - points(points.rows() - 1, j));
        if (w[j] != value)
          distance = std::max(distance, std::abs(w[j] - value) / (std::abs(value) + spread));
      }
      if (match.awaited > 0 && distance < nearest) nearest = distance, best = &match;
    }
    if (best != nullptr) known.push_back(best - matches_.data());
    return best;
  }

  const std::vector<Stage>& stages_;
  std::vector<Match> matches_;
  std::map<std::vector<double>, Indices> by_value_;
};

}  // namespace sacpp::detail
