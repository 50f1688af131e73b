#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <vector>

#include "sacpp/chaos/entry_fit.hpp"
#include "sacpp/detail/base/quasi_random.hpp"
#include "sacpp/detail/basis/tilted_law.hpp"

namespace sacpp {

/// Where the draws of a learner come from.
enum class DrawKind : std::uint8_t { none, draws, chains };

/// Lays out the stages of the default method. Visits first grow until they hold the events that
/// decide the root. Each stage then adds half as many draws again, on about as many nodes as the
/// terms need. No plan depends on the budget, so a run can stop and go on anywhere.
class Planner {
 public:
  struct Brief {
    const LearnerSetup& setup;
    const Shape& shape;
    const std::vector<Stage>& stages;
    const std::vector<FitMemory>& memory;
    const Terms& fixed;
    DrawKind source;
    Count wanted;  ///< The draws to be handed out before any more can be seen.
  };

  /// Whether a stage has shown how large a visit must be.
  bool is_informed() const { return informed_; }
  Count least_size() const { return least_; }

  /// The next stage's nodes, all with visits of one size.
  Stage lay_out(const Brief& brief) {
    Stage stage;
    Index nodes = 0;
    for (const Stage& earlier : brief.stages) nodes += earlier.count();
    if (!brief.stages.empty())
      stage.first = brief.stages.back().first + brief.stages.back().draws();
    Index count = std::clamp<Index>(nodes / 2, 16, 2048);
    if (brief.source != DrawKind::none) {
      learn_size(brief);
      const Count size =
          informed_
              ? least_
              : std::min(
                    least_,
                    std::max(least_seen_,
                             static_cast<Count>(2 * std::sqrt(static_cast<double>(brief.wanted)))));
      const Count draws = std::max(stage.first / 2, 8 * size);
      count = std::clamp<Count>(draws / size, 8, wanted_nodes(brief));
      each_ = draws / count;
      stage.size = std::min(each_, std::max<Count>(least_, 1 << 15));
      if (brief.setup.options.noise > 0) {
        stage.size = power_of_two_near(static_cast<double>(stage.size));
        if (each_ <= 1 << 15) count = std::max<Count>(draws / stage.size, 8);
      }
    }
    place(brief, nodes, count, stage);
    stage.nodes.resize(count);
    for (Node& node : stage.nodes) {
      node.size = stage.size;
      node.quota = stage.size * (brief.source == DrawKind::none || each_ <= 1 << 15
                                     ? 1
                                     : std::max<Count>(each_ / stage.size, 1));
    }
    return stage;
  }

  /// Moves draws to the nodes whose noise weighs most on the mean square error.
  void allocate(Stage& stage, bool dyadic) const {
    Array need = Array::Zero(stage.count());
    for (Index j = 0; j < stage.forecast.deviation.cols(); ++j) {
      const Array part = stage.forecast.deviation.col(j).array().square() * stage.importance;
      if (part.sum() > 0) need += part / part.sum();
    }
    if (!informed_ || !(need.sum() > 0)) return;
    need = need.sqrt();
    need = (need / need.mean()).max(0.2).min(5);
    for (Index k = 0; k < stage.count(); ++k) {
      Node& node = stage.nodes[k];
      const double draws = std::max(need[k] * static_cast<double>(node.quota),
                                    static_cast<double>(std::min(least_, stage.size)));
      if (node.quota > node.size) {
        node.quota =
            node.size * std::max<Count>(std::llround(draws / static_cast<double>(node.size)), 1);
      } else {
        node.quota = node.size = dyadic ? power_of_two_near(draws) : 2 * std::llround(draws / 2);
      }
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("informed", informed_)("least", least_)("least_seen", least_seen_);
    archive.expect(least_ >= 2 && least_ <= largest && least_seen_ >= 2 && least_seen_ <= largest);
  }

 private:
  static constexpr Count largest = 1 << 21;

  static Count power_of_two_near(double n) { return Count{1} << std::lround(std::log2(n)); }

  /// An indicator's depth grows as the root of a visit's size, and should reach 3, or 4 for plain
  /// draws.
  void learn_size(const Brief& brief) {
    const auto seen = std::find_if(brief.stages.rbegin(), brief.stages.rend(),
                                   [](const Stage& s) { return s.finished() >= 8; });
    const Count floor = std::max<Count>(brief.source == DrawKind::chains ? 64 : 16,
                                        8 * brief.shape.theta + 24 * brief.shape.controls);
    const Count ceiling =
        std::clamp<Count>((Count{1} << 23) / (brief.shape.stride() + 1), floor, largest);
    if (seen != brief.stages.rend() && seen->depth() >= 0) {
      const bool plain = brief.source == DrawKind::draws && brief.setup.options.noise == 0;
      const double shortfall = (plain ? 4 : 3) / std::max(seen->depth(), 1.5);
      const bool noiseless = (seen->variance.array() == 0).all() && seen->depth() > 1e3;
      const auto size = static_cast<Count>(static_cast<double>(seen->size) * shortfall *
                                           std::max(shortfall, 1.0));
      const Count needed = informed_ && !seen->is_thin() ? std::min(size, least_seen_) : size;
      least_seen_ = std::clamp(needed, noiseless ? 2 : floor, ceiling);
      informed_ = !seen->is_thin();
    }
    least_ = least_seen_ = brief.stages.empty() ? floor : least_seen_;
    if (!informed_ && !brief.stages.empty() && seen != brief.stages.rbegin())
      least_ = std::clamp(4 * brief.stages.back().size, least_, std::max(least_, ceiling));
  }

  Index wanted_nodes(const Brief& brief) const {
    Index terms = length(brief.fixed);
    bool crowded = false;
    for (const FitMemory& memory : brief.memory) {
      terms = std::max(terms, length(memory.terms));
      crowded = crowded || memory.crowded;
    }
    // Quasi-random draws gain most in large visits.
    Index count = brief.setup.options.noise > 0 ? std::max<Index>(24, 2 * terms)
                                                : std::max<Index>(64, 4 * terms);
    count = std::max(count, 3 * brief.shape.w);
    if (brief.memory.empty())
      count = std::max(
          count, std::min<Index>(
                     static_cast<Index>(std::sqrt(static_cast<double>(brief.wanted)) / 4), 256));
    if (crowded && !brief.stages.back().has_doubtful_atoms())
      count = std::max(count, 2 * brief.stages.back().count());
    return std::min<Index>(count, std::max<Index>(1024, 2 * length(brief.fixed)));
  }

  /// Evenly spread nodes, tilted towards where the terms in use, and the next ones, are large.
  void place(const Brief& brief, Index first, Index count, Stage& stage) {
    const Inputs& inputs = brief.setup.inputs;
    if (!points_) points_.emplace(inputs.size() + 1);
    RowMatrix levels(count, inputs.size() + 1);
    points_->fill(stream_seed(brief.setup.options.seed, SeedFamily::inputs, 0), first, levels);
    stage.importance.setOnes(count);
    if (!tilted_.possible(inputs)) {
      stage.w = inputs.quantile(levels.leftCols(inputs.size()));
      return;
    }
    std::set<Term> chosen(brief.fixed.begin(), brief.fixed.end());
    for (const FitMemory& memory : brief.memory)
      chosen.insert(memory.terms.begin(), memory.terms.end());
    const Index lowest =
        inputs.size() == 1 && !chosen.empty()
            ? total_degree(*chosen.rbegin()) + 1 + static_cast<Index>(brief.fixed.empty())
            : inputs.size() + 1;
    for (Term& term : first_terms(inputs, lowest)) chosen.insert(std::move(term));
    const Terms terms(chosen.begin(), chosen.end());
    std::vector<const Term*> picks(count);
    for (Index k = 0; k < count; ++k)
      picks[k] =
          &terms[static_cast<Index>(levels(k, inputs.size()) * static_cast<double>(length(terms)))];
    stage.w = tilted_.draw(inputs, picks, levels.leftCols(inputs.size()));
    stage.importance =
        design(inputs, terms, stage.w).array().square().rowwise().mean().inverse().max(1e-280);
  }

  bool informed_ = false;
  Count least_ = 8;       ///< The size of visit to use at least,
  Count least_seen_ = 8;  ///< and the one that the draws seen so far call for.
  Count each_ = 1;        ///< The draws of a node in the stage being laid out.
  std::optional<QuasiRandom> points_;
  TiltedLaw tilted_;
};

}  // namespace sacpp
