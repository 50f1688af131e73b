#pragma once

#include <vector>

#include "sacpp/detail/coreset/coreset.hpp"
#include "sacpp/detail/inference/errors.hpp"

namespace sacpp::detail {

/// The summed gradient of each batch of the stream at `point`, for serial errors. `rows` is the
/// coreset's sample.
inline BatchScores batch_scores(const Coreset& coreset, Index pending_rows, const WorkingRows& rows,
                                const ExpansionPoint& point) {
  const Batches<Quadratic> batches = long_batches(coreset.control().batches_with(pending_rows));
  const std::vector<double> cuts = batches.ends();
  const auto count = static_cast<Index>(cuts.size());
  BatchScores scores{Matrix::Zero(rows.size(), count), Vector(count)};
  for (Index k = 0; k < count; ++k) {
    scores.sizes[k] = static_cast<double>(batches.all()[k].size);
    if (!coreset.is_sampled()) continue;
    scores.sums.col(k) = CoordinateChange(coreset.coordinates(), rows.coordinates)
                             .quadratic(batches.all()[k].summary)
                             .gradient_at(point.theta);
  }
  Derivatives run;
  auto next = static_cast<double>(coreset.rows());
  rows.source.for_each([&](const Block& block, Index number) {
    const bool sampled = number < coreset.reservoir().page_count();
    const auto position = [&](Index i) {
      return sampled ? coreset.reservoir().note(number, Reservoir::position)[i]
                     : next + static_cast<double>(i);
    };
    for_each_run(cuts, block.rows(), position, [&](Index batch, Index first, Index size) {
      const Block part = block.part(first, size);
      rows.objective.differentiate(rows.coordinates, part, point, run);
      Vector sum = Vector::Zero(rows.size());
      run.add_gradients(part.weights, sum);
      kernel.add_scaled(1, sum.data(), &scores.sums(0, batch), sum.size());
    });
    if (!sampled) next += static_cast<double>(block.rows());
  });
  return scores;
}

}  // namespace sacpp::detail
