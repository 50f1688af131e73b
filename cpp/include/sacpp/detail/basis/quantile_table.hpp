#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/basis/basis.hpp"

namespace sacpp::detail {

/// A law's quantile as a function of the normal score: on each cell, the cubic through four evenly
/// spaced values. A flat cell is an atom, and a step from one cell to the next is a gap.
class QuantileTable {
 public:
  QuantileTable() = default;

  /// `values` has a column a cell, and `scores` the cells' edges.
  QuantileTable(Array scores, Matrix values)
      : scores_(std::move(scores)), values_(std::move(values)) {
    require(is_valid(),
            "the law's quantiles must be finite, increasing, and reach levels from 0.001 to 0.999");
    index();
  }

  /// From the quantiles at evenly spaced scores. A cell's cubic is that through the four nearest.
  static QuantileTable of_even(const Array& quantiles, double first_score, double spacing) {
    const Index n = quantiles.size() - 1;
    require(n >= 3, "a law needs at least 4 quantiles, got ", n + 1);
    Matrix values(4, n);
    for (Index cell = 0; cell < n; ++cell) {
      const Index first = std::clamp<Index>(cell - 1, 0, n - 3);
      const auto start = static_cast<double>(cell - first);
      const Cubic cubic(&quantiles[first]);
      values(0, cell) = quantiles[cell];
      values(1, cell) = cubic.at(start + 1.0 / 3);
      values(2, cell) = cubic.at(start + 2.0 / 3);
      values(3, cell) = quantiles[cell + 1];
    }
    return {Array::LinSpaced(n + 1, first_score, first_score + spacing * static_cast<double>(n)),
            std::move(values)};
  }

  Index cells() const { return values_.cols(); }
  const Array& scores() const { return scores_; }
  double first_score() const { return scores_[0]; }
  double last_score() const { return scores_[cells()]; }
  double low(Index cell) const { return values_(0, cell); }
  double high(Index cell) const { return values_(3, cell); }

  double at(double z) const {
    z = z > first_score() ? std::min(z, last_score()) : first_score();
    const auto slot = static_cast<Index>((z - first_score()) * slots_a_score);
    const double* ends = scores_.data() + 1;
    return in_cell(std::lower_bound(ends + guide_[slot], ends + guide_[slot + 1], z) - ends, z);
  }

  /// The inverse of `at`, by Newton's method on a cubic that is nearly straight.
  double score_of(double w) const {
    constexpr int steps = 4;  // Each squares the error of the chord, a tenth of the cell at most.
    Index cell = 0;
    for (Index count = cells(); count > 1; count -= count / 2) {
      if (low(cell + count / 2) <= w) cell += count / 2;
    }
    if (w >= high(cell)) return scores_[cell + 1];
    if (w <= low(cell)) return scores_[cell];
    const Cubic cubic(&values_(0, cell));
    double t = 3 * (w - low(cell)) / (high(cell) - low(cell));
    for (int step = 0; step < steps && cubic.slope(t) > 0; ++step) {
      t = std::clamp(t + (w - cubic.at(t)) / cubic.slope(t), 0.0, 3.0);
    }
    return scores_[cell] + (scores_[cell + 1] - scores_[cell]) * t / 3;
  }

  /// The law on the cells from `first` up to `end`, by Gauss's rule of 3 nodes on short pieces of
  /// each. Its weights sum to the mass of those cells.
  Rule discretised(Index first, Index end) const {
    constexpr double pieces_a_score = 32;  // The normal density then changes at most 3-fold on one.
    constexpr std::array<double, 3> nodes{0.1127016653792583, 0.5, 0.8872983346207417};
    constexpr std::array<double, 3> weights{5.0 / 18, 8.0 / 18, 5.0 / 18};
    const auto pieces = [&](Index cell) {
      return 1 + static_cast<Index>((scores_[cell + 1] - scores_[cell]) * pieces_a_score);
    };
    Index n = 0;
    for (Index cell = first; cell < end; ++cell) n += 3 * pieces(cell);
    Rule law{Array(n), Array(n)};
    n = 0;
    for (Index cell = first; cell < end; ++cell) {
      const double width = (scores_[cell + 1] - scores_[cell]) / static_cast<double>(pieces(cell));
      for (Index piece = 0; piece < pieces(cell); ++piece) {
        for (int k = 0; k < 3; ++k, ++n) {
          const double z = scores_[cell] + width * (static_cast<double>(piece) + nodes[k]);
          law.nodes[n] = in_cell(cell, z);
          law.weights[n] = width * weights[k] * normal_density(z);
        }
      }
    }
    return law;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("scores", scores_)("values", values_);
    archive.expect(is_valid());
    if (archive.loading()) index();
  }

 private:
  static constexpr double slots_a_score = 64;  // Of the guide: about one cell a slot.

  /// Through the values at t = 0, 1, 2, 3, by forward differences.
  class Cubic {
   public:
    explicit Cubic(const double* values)
        : start_(values[0]),
          d1_(values[1] - values[0]),
          d2_(values[2] - values[1] - d1_),
          d3_(values[3] - values[2] - d1_ - 2 * d2_) {}

    double at(double t) const {
      return start_ + t * (d1_ + (t - 1) * (d2_ / 2 + (t - 2) * d3_ * (1.0 / 6)));
    }
    double slope(double t) const {
      return d1_ + (t - 0.5) * d2_ + (t * (t - 2) / 2 + 1.0 / 3) * d3_;
    }

   private:
    double start_, d1_, d2_, d3_;
  };

  double in_cell(Index cell, double z) const {
    const double t = 3 * (z - scores_[cell]) / (scores_[cell + 1] - scores_[cell]);
    return std::clamp(Cubic(&values_(0, cell)).at(t), low(cell), high(cell));
  }

  bool is_valid() const {
    constexpr double least_reach = 3;  // The level 0.001.
    constexpr double most_reach = 38;  // The normal density underflows there.
    if (values_.rows() != 4 || cells() < 1 || scores_.size() != cells() + 1) return false;
    for (Index cell = 0; cell < cells(); ++cell) {
      const double before = cell > 0 ? high(cell - 1) : -infinity;
      if (!(scores_[cell] < scores_[cell + 1] && before <= low(cell) && low(cell) <= high(cell))) {
        return false;
      }
    }
    return all_finite(values_) && first_score() >= -most_reach && first_score() <= -least_reach &&
           last_score() >= least_reach && last_score() <= most_reach;
  }

  /// Chen and Asau's guide table: for evenly spaced scores, the first cell that can hold each.
  void index() {
    const auto slot_of = [&](double z) {
      return static_cast<Index>((z - first_score()) * slots_a_score);
    };
    guide_.assign(slot_of(last_score()) + 2, cells() - 1);
    for (Index cell = 0, slot = 0; cell < cells(); ++cell) {
      while (slot <= slot_of(scores_[cell + 1])) guide_[slot++] = cell;
    }
  }

  Array scores_;
  Matrix values_;
  std::vector<Index> guide_;
};

}  // namespace sacpp::detail
