#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/chaos/node_finder.hpp"
#include "sacpp/chaos/planner.hpp"
#include "sacpp/chaos/staged_fit.hpp"
#include "sacpp/chaos/visitor.hpp"
#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/roots/repeat.hpp"

namespace sacpp {

/// The default method of the learner. Each stage visits some values of w with many draws each. A
/// visit gives a Newton value from the fit so far, which unlike its own root has no bias, and the
/// expansion is the regression of all those values. Memory grows as the logarithm of the draws.
class StagedLearner {
 public:
  /// Whether the slope and the noise are known well enough for another method to go on.
  bool is_ready() const {
    Index nodes = 0;
    for (const Stage& stage : stages_) nodes += stage.is_thin() ? 0 : stage.finished();
    return nodes >= 32 + 4 * (stages_.empty() ? 0 : stages_[0].w.cols());
  }

  Count least_size() const { return planner_.least_size(); }

  StagedFit fit(const LearnerSetup& setup) const {
    return {setup, stages_, memory_, source_ == DrawKind::chains || setup.options.noise > 0,
            fixed_terms(setup)};
  }

  /// Plans a stage if no draw is left to hand out. False if more would add nothing.
  bool replenish(const LearnerSetup& setup, const Shape& shape, DrawKind source, Count wanted = 0) {
    require(stages_.empty() || source == source_,
            "this learner began with another source of draws");
    source_ = source;
    if (!stages_.empty() && stages_.back().nodes.back().free() > 0) return true;
    std::optional<StagedFit> fitted;
    if (visits() > 0)
      fitted.emplace(setup, stages_, memory_,
                     source_ == DrawKind::chains || setup.options.noise > 0, fixed_terms(setup));
    const std::vector<FitMemory> memory = fitted ? fitted->memory() : memory_;
    if (source == DrawKind::none && is_exhausted(memory)) return false;
    Stage stage =
        planner_.lay_out({setup, shape, stages_, memory, fixed_terms(setup), source, wanted});
    if (fitted) {
      stage.forecast = fitted->forecast(stage.w, shape.theta);
      stage.forecast.knew = visits();
      if (source == DrawKind::draws) planner_.allocate(stage, setup.options.noise > 0);
    }
    memory_ = memory;
    stages_.push_back(std::move(stage));
    return true;
  }

  /// Up to `most` draws of the last stage, after the next `skip`; none if the stage ends first.
  Request request(const LearnerSetup& setup, Count skip, Count most) const {
    const Stage& stage = stages_.back();
    const std::vector<Piece> pieces = upcoming(skip, most);
    Request request;
    for (const Piece& piece : pieces) request.rows += piece.rows;
    request.w.resize(request.rows, stage.w.cols());
    request.uniforms.resize(request.rows, setup.options.noise);
    const QuasiRandom points(setup.options.noise);
    Index row = 0;
    for (const Piece& piece : pieces) {
      repeat(&stage.w(piece.node, 0), stage.w.cols(), piece.rows, &request.w(row, 0));
      const Count size = stage.nodes[piece.node].size;
      for (Index done = 0, rows = 0; setup.options.noise > 0 && done < piece.rows; done += rows) {
        const Count place = piece.first + done;
        rows = std::min<Count>(piece.rows - done, size - place % size);
        const std::uint64_t key =
            Random(stream_seed(setup.options.seed, SeedFamily::noise, stage.first + piece.node),
                   place / size)();
        points.fill(key, place % size, request.uniforms.middleRows(row + done, rows));
      }
      row += piece.rows;
    }
    return request;
  }

  /// Takes the draws of the next request.
  void absorb(const LearnerSetup& setup, const Shape& shape, const Field& field,
              const Draws& draws) {
    std::vector<Piece> pieces = upcoming(0, draws.rows);
    const double* x = draws.data;
    for (Piece& piece : pieces) x = (piece.x = x) + piece.rows * draws.cols;
    take(setup, shape, field, stages_.back(), pieces);
  }

  /// Marks the next draws as handed out.
  void hand_out(Count rows) {
    for (const Piece& piece : upcoming(0, rows))
      stages_.back().nodes[piece.node].asked += piece.rows;
  }

  /// Whether the last stage has so many draws left to hand out.
  bool has_planned(Count rows) const {
    if (stages_.empty() || stages_.back().nodes.back().free() == 0) return false;
    for (const Node& node : stages_.back().nodes) rows -= node.free();
    return rows <= 0;
  }

  /// Takes draws that were handed out: all of them or, after an error, none.
  void tell(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
            const Draws& draws) {
    const std::vector<NodeFinder::Claim> claims = NodeFinder(stages_).match(w);
    std::vector<FitMemory> memory = memory_;
    std::map<Index, Stage> touched;
    for (const NodeFinder::Claim& claim : claims)
      touched.try_emplace(claim.stage, stages_[claim.stage]);
    try {
      take_claims(setup, shape, field, claims, draws);
    } catch (...) {
      memory_ = std::move(memory);
      for (auto& [place, stage] : touched) stages_[place] = std::move(stage);
      throw;
    }
  }

  /// Runs a chain at each of the next nodes, within a budget. Returns the draws spent.
  Count run_chains(const LearnerSetup& setup, const Shape& shape, const RootProblem& problem,
                   Count position, Count budget) {
    Stage& stage = stages_.back();
    const Index burn_in = stage.size / 3;
    // Each visit may need a search, and two more runs for each entry's slope.
    const Count cost = (stage.size + burn_in) * (2 + 2 * shape.theta);
    Indices nodes;
    for (const Piece& piece : upcoming(0, stage.draws())) {
      if (length(nodes) < budget / cost && (length(nodes) + 1) * stage.size < 1 << 22)
        nodes.push_back(piece.node);
    }
    if (nodes.empty()) return 0;
    refresh_forecast(setup, shape, stage);
    ChainTrial trial(problem, shape,
                     first_states(states_.size() > 0 ? states_ : setup.options.x0, length(nodes)),
                     stage.w(nodes, Eigen::seqN(0, shape.w)),
                     {burn_in, stage.size,
                      stream_seed(setup.options.seed, SeedFamily::chains, position), budget});
    try {
      visitor_.visit(setup, trial, nodes, stage);
    } catch (const OutOfDraws&) {
      return trial.spent();
    }
    for (const Index k : nodes) stage.nodes[k].taken += stage.size;
    if (stage.depth() > 0) states_ = trial.states();
    return trial.spent();
  }

  bool fits(const LearnerSetup& setup, const Shape& shape) const {
    const auto is_usable = [&](const FitMemory& m) {
      return are_valid(m.terms, setup.inputs) && length(m.terms) <= most_measured_terms;
    };
    const auto is_whole = [&](const Stage& stage) {
      const auto chain = [&](const Node& node) {
        return node.size == stage.size && node.taken % node.size == 0;
      };
      return stage.fits(shape) && (source_ != DrawKind::chains ||
                                   std::all_of(stage.nodes.begin(), stage.nodes.end(), chain));
    };
    return source_ <= DrawKind::chains && std::all_of(stages_.begin(), stages_.end(), is_whole) &&
           std::all_of(memory_.begin(), memory_.end(), is_usable) &&
           (memory_.empty() || !stages_.empty()) &&
           (states_.size() == 0 || states_.cols() == shape.x) &&
           shape.theta <= most_measured_entries && (shape.theta > 0 || visits() == 0);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("source", source_)("planner", planner_)("stages", stages_)("memory", memory_)("states",
                                                                                          states_);
  }

 private:
  /// Consecutive draws of one node, from its `first`.
  struct Piece {
    Index node;
    Count first;
    Index rows;
    const double* x;
  };

  Count visits() const {
    Count total = 0;
    for (const Stage& stage : stages_) {
      for (const Node& node : stage.nodes) total += node.taken / node.size;
    }
    return total;
  }

  /// With a growing truncation, t counts the draws.
  Terms fixed_terms(const LearnerSetup& setup) const {
    if (!setup.truncation || setup.options.method != Method::newton) return {};
    Count draws = 0;
    for (const Stage& stage : stages_) {
      for (const Node& node : stage.nodes) draws += node.taken;
    }
    return first_terms(setup.inputs,
                       std::min(setup.terms_at(*setup.truncation, std::max<Count>(draws, 1)),
                                most_measured_terms));
  }

  /// With no noise, nodes stop adding anything once the fit is exact or has all it can use.
  bool is_exhausted(const std::vector<FitMemory>& memory) const {
    const Count nodes = visits();
    const auto is_exact = [&](const FitMemory& m) {
      return m.misfit == 0 && nodes >= 256 + 4 * length(m.terms);
    };
    return nodes >= 8192 ||
           (!memory.empty() && std::all_of(memory.begin(), memory.end(), is_exact));
  }

  std::vector<Piece> upcoming(Count skip, Count most) const {
    std::vector<Piece> pieces;
    const Stage& stage = stages_.back();
    for (Index k = 0; k < stage.count() && most > 0; ++k) {
      const Node& node = stage.nodes[k];
      const Count skipped = std::min(skip, node.free());
      const Count rows = std::min(node.free() - skipped, most);
      if (rows > 0) pieces.push_back({k, node.taken + node.asked + skipped, rows, nullptr});
      skip -= skipped;
      most -= rows;
    }
    return pieces;
  }

  /// A stage that was planned ahead of its draws takes in what has been learnt since.
  void refresh_forecast(const LearnerSetup& setup, const Shape& shape, Stage& stage) {
    if (stage.forecast.knew >= 0 && (stage.value.size() > 0 || stage.forecast.knew == visits()))
      return;
    const StagedFit fitted = fit(setup);
    Forecast forecast = fitted.forecast(stage.w, shape.theta);
    forecast.knew = visits();
    stage.forecast = std::move(forecast);
    memory_ = fitted.memory();
  }

  void take_claims(const LearnerSetup& setup, const Shape& shape, const Field& field,
                   const std::vector<NodeFinder::Claim>& claims, const Draws& draws) {
    RowMatrix gathered(draws.rows, draws.cols);
    double* next = gathered.data();
    std::vector<Piece> pieces;
    Index pending = 0;
    for (std::size_t c = 0; c < claims.size(); ++c) {
      const NodeFinder::Claim& claim = claims[c];
      Piece piece{claim.node, 0, 0, next};
      for (const auto [first, rows] : claim.spans) {
        const double* x = draws.data + first * draws.cols;
        if (claim.spans.size() == 1) {
          piece.x = x;
        } else {
          next = std::copy_n(x, rows * draws.cols, next);
        }
        piece.rows += rows;
      }
      if (piece.rows > 0) pieces.push_back(piece);
      stages_[claim.stage].nodes[claim.node].asked -= piece.rows;
      pending += piece.rows;
      if (pending < 1 << 15 && c + 1 < claims.size() && claims[c + 1].stage == claim.stage)
        continue;
      take(setup, shape, field, stages_[claim.stage], pieces);
      pieces.clear();
      pending = 0;
    }
  }

  void take(const LearnerSetup& setup, const Shape& shape, const Field& field, Stage& stage,
            const std::vector<Piece>& pieces) {
    const Index stride = shape.stride();
    try {
      visit(setup, shape, field, stage, pieces);
    } catch (...) {
      for (const Piece& piece : pieces) {
        Node& node = stage.nodes[piece.node];
        node.waiting.resize(node.taken % node.size * stride);
      }
      // Until a visit succeeds the size of theta is open: a mended field may have another.
      if (visits() == 0) stage.forecast = {};
      throw;
    }
    for (const Piece& piece : pieces) {
      Node& node = stage.nodes[piece.node];
      node.taken += piece.rows;
      const Count left = node.taken % node.size;
      if (left <= piece.rows) node.waiting.clear();
      if (left == 0) node.waiting = std::vector<double>();
      if (left > 0 && 8 * left >= node.size) node.waiting.reserve(node.size * stride);
      const double* end = piece.x + piece.rows * stride;
      node.waiting.insert(node.waiting.end(), end - std::min<Count>(left, piece.rows) * stride,
                          end);
    }
  }

  /// Makes the visits that the pieces complete. One begun earlier is joined in its node's
  /// `waiting`.
  void visit(const LearnerSetup& setup, const Shape& shape, const Field& field, Stage& stage,
             const std::vector<Piece>& pieces) {
    Runs runs;
    Indices nodes;
    for (const Piece& piece : pieces) {
      Node& node = stage.nodes[piece.node];
      for (Count end = node.size - node.taken % node.size; end <= piece.rows; end += node.size) {
        const bool split = end < node.size;
        if (split) node.waiting.insert(node.waiting.end(), piece.x, piece.x + end * shape.stride());
        runs.push_back({nullptr, &stage.w(piece.node, 0),
                        split ? node.waiting.data() : piece.x + (end - node.size) * shape.stride(),
                        node.size});
        nodes.push_back(piece.node);
      }
    }
    if (!nodes.empty()) refresh_forecast(setup, shape, stage);
    StoredTrial trial(field, shape, std::move(runs));
    visitor_.visit(setup, trial, nodes, stage);
  }

  DrawKind source_ = DrawKind::draws;
  Planner planner_;
  std::vector<Stage> stages_;
  std::vector<FitMemory> memory_;
  RowMatrix states_;  ///< Where the last chains ended.
  Scratch<Visitor> visitor_;
};

}  // namespace sacpp
