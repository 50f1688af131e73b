#pragma once

#include <optional>
#include <vector>

#include "sacpp/data/factor.hpp"
#include "sacpp/data/sparse_matrix.hpp"

namespace sacpp {

/// A chunk of the caller's rows: the numbers of X as panels side by side, and what goes with them.
struct Table {
  std::vector<Panel> x;
  std::optional<Panel> y = {};
  std::optional<Panel> weights = {};
  std::optional<Panel> offset = {};        ///< Added to a regression's linear predictors.
  std::optional<Panel> clusters = {};      ///< An id for each row: any number, or a `cluster_id`.
  std::vector<FactorColumn> factors = {};  ///< The other columns of X, in ascending position.

  Index rows() const {
    if (!x.empty()) return x.front().rows();
    return factors.empty() ? 0 : factors.front().codes.rows();
  }

  Index numeric_columns() const {
    Index count = 0;
    for (const Panel& panel : x) count += panel.cols();
    return count;
  }

  /// The columns of X.
  Index features() const { return numeric_columns() + Index(factors.size()); }

  /// The position in X of a numeric column.
  Index position_of(Index numeric) const {
    for (const FactorColumn& factor : factors) numeric += factor.position <= numeric ? 1 : 0;
    return numeric;
  }

  /// The numbers of X, if they are one sparse matrix.
  const SparseMatrix* sparse_x() const {
    return x.size() == 1 ? dynamic_cast<const SparseMatrix*>(x.front().reader()) : nullptr;
  }

  void check_shapes() const {
    for (const Panel& panel : x) require(panel.rows() == rows(), "X has columns of unequal length");
    const auto check = [&](const Panel& column, const char* name) {
      require(column.cols() == 1, name, " must have one value a row, got ", column.cols());
      require(column.rows() == rows(), name, " has ", column.rows(), " rows but X has ", rows());
    };
    if (y) check(*y, "y");
    if (weights) check(*weights, "sample_weight");
    if (offset) check(*offset, "offset");
    if (clusters) check(*clusters, "clusters");
    Index least = 0;
    for (const FactorColumn& factor : factors) {
      check(factor.codes, "a factor");
      require(factor.position >= least && factor.position < features(),
              "factors must be given in ascending position among the columns of X");
      require(factor.ranks.empty() || factor.ranks.size() == factor.levels.size(),
              "a factor must have one rank a level, or none");
      least = factor.position + 1;
    }
  }

  /// Has this thread fetch these rows while it works on earlier ones.
  void read_ahead(Index first, Index count) const {
    detail::kernel.start_readahead();
    for (const Panel& panel : x) panel.expect(first, count);
    if (y) y->expect(first, count);
    if (weights) weights->expect(first, count);
  }
};

}  // namespace sacpp
