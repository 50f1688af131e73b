#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/basis/terms.hpp"
#include "sacpp/roots/linearization.hpp"

namespace sacpp {

/// What the fit so far expects at the nodes of a stage: a row a node, a column an entry of theta.
struct Forecast {
  Matrix anchor;
  Matrix deviation;       ///< Of a Newton value from one draw.
  Matrix slope;           ///< The diagonal of the slope; 0 if unknown.
  Vector scatter;         ///< The variance of the log slope around that.
  bool is_sound = false;  ///< It rests on visits that were large enough, and had slopes.
  Count knew = -1;        ///< How many visits the fit had seen.

  template <class Archive>
  void serialize(Archive& archive) {
    archive("anchor", anchor)("deviation", deviation)("slope", slope)("scatter", scatter)(
        "is_sound", is_sound)("knew", knew);
  }
};

/// One value of w and the draws to be made at it, in visits of equal size.
struct Node {
  Count size = 1;
  Count quota = 1;  ///< Draws in all.
  Count taken = 0;
  Count asked = 0;              ///< Handed out by `ask`, and not yet told.
  Count found = 0;              ///< Visits that gave a value.
  double depth = -1;            ///< `Linearization::depth`; 0 if no root, negative if not measured.
  double margin = -1;           ///< `Linearization::margin`; negative if not at an atom.
  std::vector<double> waiting;  ///< The draws of an unfinished visit.

  Count free() const { return quota - taken - asked; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("size", size)("quota", quota)("taken", taken)("asked", asked)("found", found)(
        "depth", depth)("margin", margin)("waiting", waiting);
    archive.expect(size >= 1 && size <= 1 << 24 && quota >= size && quota < Count{1} << 50 &&
                   quota % size == 0 && taken >= 0 && taken <= quota && asked >= 0 &&
                   asked <= quota - taken && found >= 0 && found <= taken / size &&
                   !std::isnan(depth));
  }
};

/// Nodes planned together, and what their draws gave. The matrices have a row a node.
struct Stage {
  RowMatrix w;
  Array importance;  ///< The inputs' density over the one that w was drawn from.
  std::vector<Node> nodes;
  Count size = 1;   ///< Of a typical visit.
  Count first = 0;  ///< The draws planned before this stage.
  Forecast forecast;

  // Means over a node's visits.
  Matrix value;     ///< The Newton value.
  Matrix variance;  ///< Of one visit's value, were its draws independent.
  Matrix contrast;  ///< The same, from the halves of a visit: rough, but right for any draws.
  // Of its last visit that measured them.
  Matrix slope;
  Matrix support;

  Index count() const { return w.rows(); }

  Count draws() const {
    Count total = 0;
    for (const Node& node : nodes) total += node.quota;
    return total;
  }

  Index finished() const {
    return std::count_if(nodes.begin(), nodes.end(),
                         [](const Node& node) { return node.taken >= node.size; });
  }

  /// The median depth of the nodes measured, or a negative number.
  double depth() const {
    std::vector<double> depths;
    for (const Node& node : nodes) {
      if (node.depth >= 0) depths.push_back(node.depth);
    }
    if (depths.empty()) return -1;
    const auto middle = depths.begin() + (length(depths) - 1) / 2;
    std::nth_element(depths.begin(), middle, depths.end());
    return *middle;
  }

  /// Of the nodes, those at atoms that their draws single out by at most `margin`.
  double atom_share(double margin = infinity) const {
    const auto at_atom = [&](const Node& node) {
      return node.margin >= 0 && node.margin <= margin;
    };
    return static_cast<double>(std::count_if(nodes.begin(), nodes.end(), at_atom)) /
           static_cast<double>(finished());
  }

  bool has_doubtful_atoms() const { return atom_share(3.5) > 0.5; }

  /// Whether its visits were too small to hold the events that decide the root.
  bool is_thin() const {
    Index excess = 0;  // Of deep visits over the others: the median, with no sorting.
    for (const Node& node : nodes) excess += node.depth >= 2 ? 1 : node.depth >= 0 ? -1 : 0;
    return excess <= 0;
  }

  /// Stores the Newton value of a visit. A noisy slope of its own would bias it, so `blend` draws
  /// that towards the forecast, as far as the two agree.
  void record(Index k, Linearization& model, double mixing, bool blend) {
    const Index entries = model.theta.size();
    if (value.size() == 0) {
      for (Matrix* table : {&value, &variance, &contrast, &slope, &support})
        table->setZero(count(), entries);
    }
    Node& node = nodes[k];
    if (model.failed) {
      node.depth = 0;
      return;
    }
    if (model.sloped) {
      node.depth = std::min(model.depth, mixing);
      if (node.size > 1) note_slope(k, model, blend);
    } else {
      model.inverse = forecast.slope.row(k).cwiseInverse();
    }
    node.margin = model.any(Bracket::atom) ? model.margin : -1;
    const double share = 1 / static_cast<double>(++node.found);
    for (Index j = 0; j < entries; ++j) {
      const auto gain = model.inverse.row(j);
      const double own = gain.lazyProduct(model.covariance).dot(gain);
      value(k, j) += share * (model.theta[j] - gain.dot(model.controlled) - value(k, j));
      variance(k, j) += share * (std::max(own, 0.0) / model.inflation - variance(k, j));
      // A chain's batch means are steadier than its halves, but somewhat too small.
      const double halves = std::pow(gain.dot(model.contrast), 2);
      contrast(k, j) +=
          share * ((mixing < infinity ? 0.4 * halves + 0.8 * own : halves) - contrast(k, j));
    }
  }

  /// Whether the stored sizes suit a problem of this shape.
  bool fits(const Shape& shape) const {
    const auto is_table = [&](const Matrix& m) {
      return m.rows() == count() && m.cols() == shape.theta;
    };
    const auto is_whole = [&](const Node& node) {
      return length(node.waiting) == node.taken % node.size * shape.stride() &&
             (node.found == 0 || value.size() > 0);
    };
    return count() > 0 && w.cols() == shape.w && importance.size() == count() &&
           length(nodes) == count() && size >= 1 && size <= 1 << 24 && first >= 0 &&
           first < Count{1} << 61 && (importance > 0).all() &&
           std::all_of(nodes.begin(), nodes.end(), is_whole) &&
           (forecast.knew < 0 ||
            (is_table(forecast.anchor) && is_table(forecast.deviation) &&
             is_table(forecast.slope) && forecast.scatter.size() == shape.theta)) &&
           (value.size() == 0 || (is_table(value) && is_table(variance) && is_table(contrast) &&
                                  is_table(slope) && is_table(support)));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("w", w)("importance", importance)("nodes", nodes)("size", size)("first", first)(
        "forecast", forecast)("value", value)("variance", variance)("contrast", contrast)(
        "slope", slope)("support", support);
  }

 private:
  void note_slope(Index k, Linearization& model, bool blend) {
    if (model.theta.size() == 1) {
      slope(k, 0) = model.response(0, 0) / model.displacement(0, 0);
    } else {
      slope.row(k) = model.slope().diagonal();
    }
    for (Index j = 0; j < model.theta.size(); ++j) {
      support(k, j) = model.pinned(j) || slope(k, j) == 0 ? 0 : model.support[j];
      const double ratio = forecast.slope(k, j) / slope(k, j);
      if (!blend || support(k, j) == 0 || !(ratio > 0)) continue;
      const double spread = forecast.scatter[j] + 1 / support(k, j);
      if (std::pow(std::log(ratio), 2) > 10 * spread) continue;
      const double own = forecast.scatter[j] / spread;
      model.inverse.col(j) /= own + (1 - own) * ratio;
    }
  }
};

}  // namespace sacpp
