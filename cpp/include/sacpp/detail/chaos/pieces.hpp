#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/stage.hpp"
#include "sacpp/detail/roots/draws.hpp"

// A stage's draws go out and come back in blocks, which begin and end anywhere. This cuts blocks
// into the pieces of single points, and joins those into inner samples.

namespace sacpp::detail {

/// Consecutive draws of one point, from its `first`.
struct Piece {
  Index point;
  Count first;
  Index rows;
  const double* x;
  Index lost = 0;  ///< Further draws, which failed.
};

using Pieces = std::vector<Piece>;

/// Up to `most` of the draws that have not been handed out, after the next `skip`.
inline Pieces upcoming(const Stage& stage, Count skip, Count most) {
  Pieces pieces;
  for (Index k = 0; k < stage.count() && most > 0; ++k) {
    const DesignPoint& point = stage.points[k];
    const Count skipped = std::min(skip, point.free());
    const Count rows = std::min(point.free() - skipped, most);
    if (rows > 0)
      pieces.push_back(
          {k, point.quota - point.free() + skipped, static_cast<Index>(rows), nullptr});
    skip -= skipped;
    most -= rows;
  }
  return pieces;
}

/// What the simulator needs to make them. Each inner sample is one scrambled quasi-random sequence.
inline Request request_for(const RootOptions& options, const Stage& stage, const Pieces& pieces) {
  Request request;
  for (const Piece& piece : pieces) request.rows += piece.rows;
  request.w.resize(request.rows, stage.w.cols());
  request.uniforms.resize(request.rows, options.noise);
  const QuasiRandom sequence(options.noise);
  Index row = 0;
  for (const Piece& piece : pieces) {
    repeat_row(&stage.w(piece.point, 0), stage.w.cols(), piece.rows, &request.w(row, 0));
    const Count size = stage.points[piece.point].sample_size;
    const std::uint64_t seed =
        stream_seed(options.seed, SeedFamily::noise, stage.draws_before + piece.point);
    for (Index done = 0, rows = 0; options.noise > 0 && done < piece.rows; done += rows) {
      const Count place = piece.first + done;
      rows = static_cast<Index>(std::min<Count>(piece.rows - done, size - place % size));
      sequence.fill(Random(seed, place / size)(), place % size,
                    request.uniforms.middleRows(row + done, rows));
    }
    row += piece.rows;
  }
  return request;
}

/// The pieces of the stage's next request, with its draws. If some failed, `successes` are the
/// others.
inline Pieces answered(const Stage& stage, const Draws& draws, const Draws& successes) {
  Pieces pieces = upcoming(stage, 0, draws.rows);
  const double* x = successes.data;
  Index row = 0;
  for (Piece& piece : pieces) {
    for (const Index end = row + piece.rows; successes.rows < draws.rows && row < end; ++row)
      piece.lost += draws.has_failed(row) ? 1 : 0;
    piece.rows -= piece.lost;
    piece.x = x;
    x += piece.rows * draws.cols;
  }
  return pieces;
}

/// Counts the draws that failed, and returns the pieces that have others. A point's only inner
/// sample shrinks to those, once all are back. It is then one piece, whose draws are in `joined`.
inline Pieces without_losses(const Pieces& pieces, Index stride, Stage& stage,
                             std::vector<std::vector<double>>& joined) {
  constexpr Count least_size = 4;  // Two in each half.
  Pieces left;
  for (Piece piece : pieces) {
    DesignPoint& point = stage.points[piece.point];
    point.lost += piece.lost;
    const Count size = point.taken + piece.rows;
    if (point.lost > 0 && point.quota == point.sample_size && size + point.lost == point.quota &&
        size >= least_size) {
      std::vector<double>& all = joined.emplace_back(std::exchange(point.waiting, {}));
      all.insert(all.end(), piece.x, piece.x + piece.rows * stride);
      piece = {piece.point, 0, static_cast<Index>(size), all.data()};
      point.quota = point.sample_size = size;
      point.taken = point.lost = 0;
    }
    if (piece.rows > 0) left.push_back(piece);
  }
  return left;
}

/// Some whole inner samples, and the point of each.
struct InnerSamples {
  Runs runs;
  Indices points;
};

/// Those that the pieces complete. One that was begun earlier is joined in its point's `waiting`,
/// until `count_in` or `take_back`.
inline InnerSamples completed_by(const Pieces& pieces, Index stride, Stage& stage) {
  InnerSamples samples;
  for (const Piece& piece : pieces) {
    DesignPoint& point = stage.points[piece.point];
    const Count size = point.sample_size;
    for (Count end = size - point.taken % size; end <= piece.rows; end += size) {
      const bool split = end < size;
      if (split) point.waiting.insert(point.waiting.end(), piece.x, piece.x + end * stride);
      const double* x = split ? point.waiting.data() : piece.x + (end - size) * stride;
      samples.runs.push_back({nullptr, &stage.w(piece.point, 0), x, static_cast<Index>(size)});
      samples.points.push_back(piece.point);
    }
  }
  return samples;
}

inline void take_back(const Pieces& pieces, Index stride, Stage& stage) {
  for (const Piece& piece : pieces) {
    DesignPoint& point = stage.points[piece.point];
    point.waiting.resize(point.taken % point.sample_size * stride);
  }
}

/// Counts the pieces as taken. A pooled stage keeps their draws, and any other only those of inner
/// samples that are still unfinished.
inline void count_in(const Pieces& pieces, Index stride, Stage& stage) {
  for (const Piece& piece : pieces) {
    DesignPoint& point = stage.points[piece.point];
    point.taken += piece.rows;
    const Count left = stage.pooled ? point.taken : point.taken % point.sample_size;
    if (left <= piece.rows) point.waiting = std::vector<double>();
    const double* end = piece.x + piece.rows * stride;
    point.waiting.insert(point.waiting.end(), end - std::min<Count>(left, piece.rows) * stride,
                         end);
  }
}

}  // namespace sacpp::detail
