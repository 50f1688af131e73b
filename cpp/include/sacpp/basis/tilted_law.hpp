#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "sacpp/basis/terms.hpp"

namespace sacpp {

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
    for (Index i = 0; i < inputs.size(); ++i) {
      for (Index row = 0; row < levels.rows(); ++row) {
        scores[row] = inputs_[i].score(inputs[i], degree_in(*terms[row], i), levels(row, i));
      }
      z.col(i) = inputs[i].at_scores(scores);
    }
    return inputs.from_coordinates(z);
  }

 private:
  struct Cells {
    Array edges;
    Matrix below;  ///< The mass of B_k^2 up to the end of each cell, one column a degree.

    double score(const Basis& basis, Index degree, double level) {
      if (degree >= below.cols()) tabulate(basis, std::min(2 * degree + 8, basis.max_terms()));
      const double* sums = &below(0, degree);
      const double mass = level * sums[below.rows() - 1];
      const Index cell = std::lower_bound(sums, sums + below.rows() - 1, mass) - sums;
      const double start = cell > 0 ? sums[cell - 1] : 0;
      return edges[cell] + (edges[cell + 1] - edges[cell]) * (mass - start) / (sums[cell] - start);
    }

    void tabulate(const Basis& basis, Index degrees) {
      const Index n = edges.size() - 1;
      const Array tails = (-edges.abs()).unaryExpr(&normal_cdf);
      const Array masses =
          (edges.head(n) * edges.tail(n) < 0)
              .select(1 - tails.head(n) - tails.tail(n), (tails.head(n) - tails.tail(n)).abs());
      Matrix values(n, degrees);
      basis.evaluate(basis.at_scores((edges.head(n) + edges.tail(n)) / 2).matrix(), values);
      values = (values.array().colwise() * masses.sqrt()).square();
      for (auto column : values.colwise())
        std::partial_sum(column.begin(), column.end(), column.begin());
      below = std::move(values);
    }
  };

  std::vector<Cells> inputs_;
};

}  // namespace sacpp
