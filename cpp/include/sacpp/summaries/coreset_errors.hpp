#pragma once

#include <vector>

#include "sacpp/solvers/sandwich.hpp"
#include "sacpp/summaries/coreset.hpp"

namespace sacpp {

/// The rows that stand for a whole stream: the reservoir's, and then those not yet absorbed.
template <class Field>
Source sample_of(const Coreset<Field>& coreset, const Block& pending, int n_jobs) {
  std::vector<Block> blocks = coreset.reservoir().pages();
  if (pending.rows() > 0) blocks.push_back(pending);
  return {std::move(blocks), pending.cols(), thread_count(n_jobs)};
}

/// The covariance that dropping rows adds to the summed gradient at `point`. A thinning errs by
/// what the expansions at its anchor miss, so each surviving row adds its exposure times the outer
/// product of that remainder, taken at its witness.
template <class Field>
Matrix streaming_meat(const Coreset<Field>& coreset, const Problem& problem,
                      const fields::Point& point) {
  const Reservoir& reservoir = coreset.reservoir();
  const bool tilted = !problem.tilt.curvature.isZero(0) || !problem.tilt.slope.isZero(0);
  Matrix meat = Matrix::Zero(problem.size(), problem.size());
  Matrix design;
  Matrix remainders;
  fields::Terms now;
  fields::Terms then;
  const auto add = [&](const Block& rows, const fields::Point& witness) {
    problem.coordinates.design(rows, design);
    const MatrixView directions = coreset.field().expand(design, point, now);
    remainders = directions.array().colwise() * now.slope;
    if (tilted) {
      const fields::Point anchor =
          problem.coordinates.carry(witness, coreset.anchor()->coordinates());
      const Vector move = point.theta - anchor.theta;
      const MatrixView earlier = coreset.field().expand(design, anchor, then);
      then.slope += then.curvature * (earlier * move).array();
      remainders.array() -= earlier.array().colwise() * then.slope;
      if (then.isotropic.size() > 0) remainders -= then.isotropic.matrix() * move.transpose();
    }
    kernels::add_gram(remainders, rows.weights, meat);
  };

  std::vector<std::vector<int>> picks(coreset.witnesses().size());
  Matrix gathered;
  for (Index k = 0; k < reservoir.page_count(); ++k) {
    const auto notes = reservoir.notes_of(k);
    for (int i = 0; i < notes.rows(); ++i) {
      if (notes(i, Reservoir::exposure) == 0) continue;
      picks[static_cast<std::size_t>(notes(i, Reservoir::witness))].push_back(i);
    }
    for (std::size_t w = 0; w < picks.size(); ++w) {
      const auto count = static_cast<Index>(picks[w].size());
      if (count == 0) continue;
      const Block page = reservoir.page(k);
      gathered.resize(count, page.cols() + 1);
      for (Index j = 0; j <= page.cols(); ++j) {
        const double* from =
            j < page.cols() ? page.values.col(j).data() : notes.col(Reservoir::exposure).data();
        for (Index i = 0; i < count; ++i) gathered(i, j) = from[picks[w][i]];
      }
      add({gathered.data(), count, page.cols(), count, &gathered(0, page.cols())},
          coreset.witnesses()[w]);
      picks[w].clear();
    }
  }
  kernels::mirror(meat);
  return meat;
}

/// The summed gradient of each batch of the stream at `point`. `rows` is the coreset's sample, or
/// if `whole`, every row of the stream.
template <class Field>
BatchScores batch_scores(const Coreset<Field>& coreset, Index pending_rows, const FramedRows& rows,
                         bool whole, const fields::Point& point) {
  Tilts tilts = coreset.tilts();
  tilts.extend(pending_rows);
  tilts.join_batches(long_batches(tilts.batches().value()));
  const std::vector<double> cuts = tilts.cuts();
  const auto count = static_cast<Index>(cuts.size() + 1);
  BatchScores scores{Matrix::Zero(rows.size(), count), Vector(count)};
  for (Index k = 0; k < count; ++k) {
    const auto& batch = tilts.batches()->all()[k];
    scores.sizes[k] = static_cast<double>(batch.size);
    if (whole || !coreset.anchor()) continue;
    scores.sums.col(k) =
        rows.coordinates.carry(batch.summary, coreset.anchor()->coordinates(), Field::degree)
            .gradient(point.theta);
  }
  Matrix design;
  fields::Terms terms;
  std::size_t batch = 0;
  auto next = static_cast<double>(whole ? 0 : coreset.position());
  rows.rows.for_each([&](const Block& block, Index index) {
    const bool sampled = !whole && index < coreset.reservoir().page_count();
    rows.coordinates.design(block, design);
    const MatrixView directions = coreset.field().expand(design, point, terms);
    block.weigh(terms.slope);
    for (Index i = 0; i < block.rows(); ++i) {
      const double position =
          sampled ? coreset.reservoir().notes_of(index)(i, Reservoir::position) : next++;
      while (batch < cuts.size() && position >= cuts[batch]) ++batch;
      scores.sums.col(Index(batch)) += terms.slope[i] * directions.row(i).transpose();
    }
  });
  return scores;
}

}  // namespace sacpp
