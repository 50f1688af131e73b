#pragma once

#include <vector>

#include "sacpp/detail/objective/problem.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

namespace sacpp::detail {

/// The entries that rest on a regressor which varies within one cluster alone, such as a cluster's
/// own dummy, or a treatment that one cluster had. The fit makes that cluster's score 0 along the
/// regressor, whatever its noise, so the sandwich lacks that part of their variance.
///
/// With G = sum w z z' and b the row of G^-1 for an entry, regressor j holds (b'G_j)^2 / G_jj of
/// the variance b'G b that independent rows would give it.
inline std::vector<Index> entries_of_lone_clusters(const Problem& problem) {
  constexpr double hidden_share = 0.2;  // Less makes an error too small by under 11%.
  const Index width = problem.spec().width();
  Array cluster = Array::Constant(width, undefined);  // Infinite once a regressor has had two.
  const auto note = [&](Index j, double id) {
    cluster[j] = std::isnan(cluster[j]) || cluster[j] == id ? id : infinity;
  };
  Design z;
  problem.source.for_each([&](const Block& block, Index /*number*/) {
    problem.coordinates.design(block, z);
    for (Index j = 0; j < z.dense(width); ++j) {
      for (Index i = 0; i < z.rows() && cluster[z.place(j)] != infinity; ++i) {
        if (z.col(j)[i] != 0) note(z.place(j), block.clusters[i]);
      }
    }
    z.for_each_entry([&](Index i, Index j, double value) {
      if (value != 0) note(j, block.clusters[i]);
    });
  });
  const Indices lone = those(first_indices(width), [&](Index j) { return cluster[j] < infinity; });
  if (lone.empty()) return {};

  GramSum sum(width);
  problem.source.for_each([&](const Block& block, Index /*number*/) {
    problem.coordinates.design(block, z);
    add_gram(z, block.weights, sum.lower);
  });
  const Matrix gram = problem.for_each_predictor(std::move(sum).whole());
  const Matrix bread =
      to_raw(problem.coordinates)
          .uncentred(BlockCholesky(problem.penalised(gram), problem.collinear).inverse());
  const Matrix along = product(bread, gram);
  const Vector variances = sandwich_variances(bread, gram);
  return those(first_indices(problem.size()), [&](Index entry) {
    double hidden = 0;
    for (const Index j : lone)
      hidden += std::pow(along(entry, entry / width * width + j), 2) / gram(j, j);
    return hidden > hidden_share * variances[entry];
  });
}

}  // namespace sacpp::detail
