#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "sacpp/basis/terms.hpp"

namespace sacpp::detail {

/// Draws w from its law times the mean of B^2 over some terms. With the inverse of that mean as a
/// weight, the weighted sum of B^2 is the same at every w, which keeps a fit stable however large
/// the functions grow in the tails. The object is only a cache of tables.
class TiltedLaw {
 public:
  bool possible(const Inputs& inputs) {
    for (Index i = length(inputs_); i < inputs.size(); ++i)
      inputs_.push_back({inputs[i].score_edges(), {}});
    return std::all_of(inputs_.begin(), inputs_.end(),
                       [](const Cells& c) { return c.edges.size() > 1; });
  }

  /// A point from the law times B^2 for each of `terms`, by inversion at a row of `levels`.
  RowMatrix draw(const Inputs& inputs, const std::vector<const Term*>& terms,
                 const RowView& levels) {
    Matrix z(levels.rows(), inputs.size());
    Array scores(levels.rows());
    std::vector<int> degrees(levels.rows());
    for (Index i = 0; i < inputs.size(); ++i) {
      int highest = 0;
      for (Index row = 0; row < levels.rows(); ++row)
        highest = std::max(highest, degrees[row] = degree_in(*terms[row], i));
      inputs_[i].cover(inputs[i], highest);
      inputs_[i].invert(degrees, levels.col(i), scores);
      z.col(i) = inputs[i].at_scores(scores);
    }
    return inputs.from_coordinates(z);
  }

 private:
  struct Cells {
    Array edges;
    Matrix below;  ///< The mass of B_k^2 up to the end of each cell, one column a degree.

    /// The score at each level, under the degree of its row. Rows are bisected side by side and
    /// with no branch, since each probe waits for the last and could not be predicted.
    void invert(const std::vector<int>& degrees, const Array& levels, Array& scores) const {
      constexpr Index batch = 16;
      for (Index first = 0; first < levels.size(); first += batch) {
        const Index count = std::min(batch, levels.size() - first);
        std::array<const double*, batch> places{};
        std::array<double, batch> masses{};
        for (Index k = 0; k < count; ++k) {
          places[k] = &below(0, degrees[first + k]);
          masses[k] = levels[first + k] * places[k][below.rows() - 1];
        }
        for (Index width = below.rows(); width > 1; width -= width / 2) {
          const Index half = width / 2;
          for (Index k = 0; k < count; ++k)
            places[k] += half & -static_cast<Index>(places[k][half - 1] < masses[k]);
        }
        for (Index k = 0; k < count; ++k) {
          const Index cell = places[k] - &below(0, degrees[first + k]);
          const double start = cell > 0 ? places[k][-1] : 0;
          scores[first + k] = edges[cell] + (edges[cell + 1] - edges[cell]) * (masses[k] - start) /
                                                (*places[k] - start);
        }
      }
    }

    void cover(const Basis& basis, Index degree) {
      if (degree < below.cols()) return;
      constexpr Index spare = 8;  // With the doubling, so that the table is seldom made again.
      const Index degrees = std::min<Index>(2 * degree + spare, basis.max_terms());
      const Index n = edges.size() - 1;
      const Array middles = (edges.head(n) + edges.tail(n)) / 2;
      Matrix table(n, degrees);
      basis.evaluate(basis.at_scores(middles).matrix(), table);
      Array roots(n);  // Of the cells' masses, each from its nearer tail.
      for (Index cell = 0; cell < n; ++cell) {
        const double side = middles[cell] < 0 ? 1 : -1;
        roots[cell] = std::sqrt(
            std::abs(normal_cdf(side * edges[cell + 1]) - normal_cdf(side * edges[cell])));
      }
      for (Index k = 0; k < degrees; ++k) {
        double sum = 0;
        for (Index cell = 0; cell < n; ++cell) {
          const double root = table(cell, k) * roots[cell];
          table(cell, k) = sum += root * root;
        }
      }
      below = std::move(table);
    }
  };

  std::vector<Cells> inputs_;
};

}  // namespace sacpp::detail
