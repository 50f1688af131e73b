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
  std::vector<fields::Point> witnesses = coreset.witnesses();
  for (fields::Point& witness : witnesses) {
    witness = problem.coordinates.carry(witness, coreset.anchor()->coordinates());
  }

  const auto add = [&](const Block& rows, const fields::Point& anchor, Matrix& meat) {
    Design design;
    fields::Terms now;
    fields::Terms then;
    problem.coordinates.design(rows, design);
    coreset.field().expand(design, point, now);
    const Design& directions = now.directions;
    coreset.field().expand(design, anchor, then);
    const Design& earlier = then.directions;
    const Vector move = point.theta - anchor.theta;
    Array moves;
    earlier.times(move, moves);
    then.slope += then.curvature * moves;
    Matrix remainders(rows.rows(), problem.size());
    for (Index j = 0; j < problem.size(); ++j) {
      auto remainder = remainders.col(j).array();
      remainder = directions.col(j) * now.slope;
      if (tilted) remainder -= earlier.col(j) * then.slope;
      if (tilted && then.isotropic.size() > 0) remainder -= then.isotropic * move[j];
    }
    add_gram(Design(remainders), rows.weights, meat);
  };

  const auto add_page = [&](GramSum& sum, const Block& page, Index k) {
    if (k == reservoir.page_count()) return;  // These rows are still pending.
    const auto notes = reservoir.notes_of(k);
    std::vector<std::vector<int>> picks(witnesses.size());
    Matrix gathered;
    for (int i = 0; i < notes.rows(); ++i) {
      if (notes(i, Reservoir::exposure) == 0) continue;
      picks[static_cast<std::size_t>(notes(i, Reservoir::witness))].push_back(i);
    }
    for (std::size_t w = 0; w < picks.size(); ++w) {
      if (picks[w].empty()) continue;
      const Vector exposures = notes.col(Reservoir::exposure)(picks[w]);
      Block rows = page.gather(picks[w], gathered);
      rows.weights = exposures.data();
      add(rows, witnesses[w], sum.gram);
    }
  };
  Matrix meat = problem.rows.reduce(GramSum(problem.size()), add_page).gram;
  mirror(meat);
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
  Design design;
  fields::Terms terms;
  std::size_t batch = 0;
  auto next = static_cast<double>(whole ? 0 : coreset.position());
  rows.rows.for_each([&](const Block& block, Index index) {
    const bool sampled = !whole && index < coreset.reservoir().page_count();
    rows.coordinates.design(block, design);
    coreset.field().expand(design, point, terms);
    const Design& directions = terms.directions;
    block.weigh(terms.slope);
    const auto position = [&](Index i) {
      return sampled ? coreset.reservoir().notes_of(index)(i, Reservoir::position) : next + i;
    };
    for (Index first = 0, end = 0; first < block.rows(); first = end) {
      while (batch < cuts.size() && position(first) >= cuts[batch]) ++batch;
      const double cut = batch < cuts.size() ? cuts[batch] : infinity;
      while (end < block.rows() && position(end) < cut) ++end;
      directions.part(first, end - first)
          .add_transposed_times(&terms.slope[first], scores.sums.col(Index(batch)));
    }
    if (!sampled) next += static_cast<double>(block.rows());
  });
  return scores;
}

}  // namespace sacpp
