#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/chaos/stage.hpp"

namespace sacpp {

/// The nodes that have a value, oldest first. Thin stages are left out if there are others.
struct NodeTable {
  struct Span {
    Index first;
    Index count;
  };

  std::vector<Span> stages;
  RowMatrix w;
  Array importance;
  Array size;  ///< Of a visit.
  Array visits;
  Array discount;  ///< Early stages had poor anchors, and count less.
  Matrix value, variance, contrast, slope, support;
  bool thin = true;
  bool atoms = false;   ///< Many of the latest roots are at atoms.
  double depth = 0;     ///< Of the latest stage.
  double rootless = 0;  ///< The share of nodes at which no root was found.

  /// `precise`: the draws are quasi-random, so that the slight bias of early stages would show.
  NodeTable(const std::vector<Stage>& all, bool precise) {
    std::vector<const Stage*> used;
    for (const Stage& stage : all) {
      // A small visit may end at the wrong atom, with no variance to show it.
      const bool outgrown = 3 * stage.size < all.back().size && stage.has_doubtful_atoms();
      if (!stage.is_thin() && !outgrown) used.push_back(&stage);
    }
    thin = used.empty();
    for (auto stage = all.rbegin(); thin && stage != all.rend(); ++stage) {
      if (found(*stage) > 0) used.insert(used.begin(), &*stage);
      if (found(*stage) >= 4) break;
    }
    Index rows = 0;
    for (const Stage* stage : used) rows += found(*stage);
    if (rows == 0) return;
    w.resize(rows, used[0]->w.cols());
    for (Array* column : {&importance, &size, &visits, &discount}) column->resize(rows);
    for (Matrix* table : {&value, &variance, &contrast, &slope, &support})
      table->resize(rows, used[0]->value.cols());
    double failed = 0;
    double tried = 0;
    for (const Stage* stage : used) {
      append(*stage, *used.back(), precise);
      const Index finished = stage->finished();
      failed += static_cast<double>((finished - found(*stage)) * stage->size);
      tried += static_cast<double>(finished * stage->size);
    }
    rootless = failed / tried;
    depth = used.back()->depth();
    const auto latest = std::find_if(used.rbegin(), used.rend(),
                                     [](const Stage* stage) { return stage->finished() >= 8; });
    atoms = latest != used.rend() && (*latest)->atom_share() > 0.2;
  }

  /// Where a bound holds many values, those that stepped past it would leave a dent beside them.
  void clip_where_bound(const Limits& limits) {
    for (Index j = 0; j < value.cols(); ++j) {
      const auto latest = value.col(j).tail(std::min<Index>(rows(), 64)).array();
      if ((latest == limits.low[j] || latest == limits.high[j]).count() < 3) continue;
      value.col(j) = value.col(j).cwiseMax(limits.low[j]).cwiseMin(limits.high[j]);
    }
  }

  Index rows() const { return w.rows(); }

 private:
  static Index found(const Stage& stage) {
    return std::count_if(stage.nodes.begin(), stage.nodes.end(),
                         [](const Node& node) { return node.found > 0; });
  }

  void append(const Stage& stage, const Stage& last, bool precise) {
    const Index first = stages.empty() ? 0 : stages.back().first + stages.back().count;
    const auto reached = static_cast<double>(stage.first + stage.draws());
    double early =
        stage.size == 1
            ? 1
            : reached / (reached + (precise ? 0.3 : 0.04) * static_cast<double>(last.first));
    if (precise && !stage.forecast.is_sound && stage.first + stage.draws() < last.first)
      early /= 10;
    Index row = first;
    for (Index k = 0; k < stage.count(); ++k) {
      const Index start = k;
      for (; k < stage.count() && stage.nodes[k].found > 0; ++k) {
        size[row + k - start] = static_cast<double>(stage.nodes[k].size);
        visits[row + k - start] = static_cast<double>(stage.nodes[k].found);
      }
      const Index count = k - start;
      if (count == 0) continue;
      std::copy_n(&stage.w(start, 0), count * w.cols(), &w(row, 0));
      importance.segment(row, count) = stage.importance.segment(start, count);
      discount.segment(row, count).setConstant(early);
      const auto copy = [&](const Matrix& from, Matrix& to) {
        to.middleRows(row, count) = from.middleRows(start, count);
      };
      copy(stage.value, value), copy(stage.variance, variance), copy(stage.contrast, contrast);
      copy(stage.slope, slope), copy(stage.support, support);
      row += count;
    }
    if (row > first) stages.push_back({first, row - first});
  }
};

}  // namespace sacpp
