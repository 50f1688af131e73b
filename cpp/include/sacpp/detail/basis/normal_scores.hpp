#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/basis/basis.hpp"

namespace sacpp::detail {

/// The inverse of `Basis::at_scores`, from a grid of its values and the rule of false position.
class NormalScores {
 public:
  explicit NormalScores(const Basis& law) : scores_(2 * half + 1) {
    for (Index k = 0; k < scores_.size(); ++k)
      scores_[k] = static_cast<double>(k - half) / cells_a_score;
    values_ = law.at_scores(scores_);
  }

  /// Whether w is in the law's support, or so near that the grid's ends cannot tell.
  bool holds(double w) const {
    constexpr double slack = 0.01;  // Of the range between the scores -1 and 1.
    const double margin = slack * (values_[half + cells_a_score] - values_[half - cells_a_score]);
    return w >= values_[0] - margin && w <= values_[2 * half] + margin;
  }

  /// Replaces each value by its score. An atom gets that of the middle of its levels.
  void invert(const Basis& law, double* w, Index count) const {
    constexpr int rounds = 4;  // Each gains two digits or more, since a cell is nearly straight.
    Array z(count);
    Matrix ends(4, count);  // The scores around each value, and the law's excess over it there.
    for (Index i = 0; i < count; ++i) {
      const double value = std::clamp(w[i], values_[0], values_[2 * half]);
      const auto [from, to] =
          std::equal_range(values_.data(), values_.data() + values_.size(), value);
      const Index above = from - values_.data();
      if (from == to) {
        ends(0, i) = scores_[above - 1], ends(1, i) = scores_[above];
        ends(2, i) = values_[above - 1] - value, ends(3, i) = values_[above] - value;
      } else {
        ends(0, i) = ends(1, i) = middle(above, to - values_.data() - 1);
        ends(2, i) = -1, ends(3, i) = 1;
      }
    }
    for (int round = 0;; ++round) {
      for (Index i = 0; i < count; ++i)
        z[i] = ends(0, i) + (ends(1, i) - ends(0, i)) * (ends(2, i) / (ends(2, i) - ends(3, i)));
      if (round == rounds) break;
      const Array found = law.at_scores(z);
      for (Index i = 0; i < count; ++i) {
        const Index side = found[i] < w[i] ? 0 : 1;
        ends(side, i) = z[i], ends(2 + side, i) = found[i] - w[i];
      }
    }
    std::copy_n(z.data(), count, w);
  }

 private:
  static constexpr Index cells_a_score = 32;
  static constexpr Index half = 12 * cells_a_score;  ///< No design or tail reaches a score of 12.

  /// Of a range of the grid on which the law has one value. An end of a bounded law has an infinite
  /// score, where no polynomial holds. It takes that of the value 3e-5 of the mass further in.
  double middle(Index first, Index last) const {
    constexpr double end_score = 4;
    const bool end = first == 0 || last == 2 * half;
    const double side = first + last > 2 * half ? -1 : 1;  // The lower tail keeps its digits.
    const double level = (normal_cdf(side * scores_[first]) + normal_cdf(side * scores_[last])) / 2;
    const double score = side * normal_quantile(level);
    return end ? std::clamp(score, -end_score, end_score) : score;
  }

  Array scores_;
  Array values_;
};

}  // namespace sacpp::detail
