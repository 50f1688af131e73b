#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/basis/tilted_law.hpp"
#include "sacpp/detail/chaos/entry_fit.hpp"
#include "sacpp/detail/chaos/kept_draws.hpp"
#include "sacpp/detail/roots/draws.hpp"

namespace sacpp::detail {

/// Lays out the stages of the default method. Each adds half as many draws again. The first are
/// pooled, with few draws a point. Inner samples then grow until they hold the events that decide
/// the root, on about as many points as the terms need. No plan depends on the budget, so a run can
/// stop and go on anywhere.
class Planner {
 public:
  /// What a plan rests on.
  struct Situation {
    const LearnerSetup& setup;
    const Shape& shape;
    const std::vector<Stage>& stages;
    const std::vector<WarmStart>& fits;
    const Terms& fixed;
    DrawKind source;
    Count asked;             ///< The draws to be handed out before any more can be seen.
    bool entrywise = false;  ///< Each entry of theta is solved alone.
  };

  /// The least size of an inner sample.
  Count least_size() const { return least_size_; }

  /// Whether the next stage is pooled. Repeats at one w pay for quasi-random draws, chains and
  /// control variates, and to find a jump or the side of a bound. Otherwise they only save time.
  static bool pools(const LearnerSetup& setup, const Shape& shape, const std::vector<Stage>& stages,
                    DrawKind source) {
    constexpr Count most_draws = 10000;  // More would slow a long run, and gain it little.
    if (source != DrawKind::draws || setup.options.noise > 0 || shape.controls > 0 ||
        is_bounded(setup.options.bounds))
      return false;
    if (stages.empty()) return true;
    const Count draws = stages.back().draws_before + stages.back().draws();
    return stages.back().keeps_draws && stages.back().points[0].jump_margin < 0 &&
           draws < most_draws && draws * shape.stride() < most_values;
  }

  /// The next stage's points, all with inner samples of one size.
  Stage lay_out(const Situation& now) {
    // With no noise, a stage adds half as many points again, within these.
    constexpr Index fewest_exact = 16;
    constexpr Index most_exact = 2048;
    Stage stage;
    Index earlier_points = 0;
    for (const Stage& earlier : now.stages) earlier_points += earlier.count();
    if (!now.stages.empty())
      stage.draws_before = now.stages.back().draws_before + now.stages.back().draws();
    if (pools(now.setup, now.shape, now.stages, now.source)) {
      share_out_pooled(now, stage);
      place(now, earlier_points, length(stage.points), stage);
      return stage;
    }
    Index count = std::clamp(earlier_points / 2, fewest_exact, most_exact);
    Count samples = 1;  // At each point.
    if (now.source != DrawKind::none) {
      learn_size(now);
      // Until the size is known, a large request is not staked on a guess of over twice its root.
      const auto cautious = static_cast<Count>(2 * std::sqrt(static_cast<double>(now.asked)));
      const Count size =
          knows_size_ ? least_size_ : std::min(least_size_, std::max(measured_size_, cautious));
      const Count draws = std::max<Count>(stage.draws_before / 2, Stage::least_points * size);
      count = static_cast<Index>(
          std::clamp<Count>(draws / size, Stage::least_points, wanted_points(now)));
      const Count each = draws / count;
      stage.sample_size = std::min(each, std::max(least_size_, cached_size));
      if (now.setup.options.noise > 0) {
        stage.sample_size = power_of_two_near(static_cast<double>(stage.sample_size));
        if (each <= cached_size)
          count = std::max(static_cast<Index>(draws / stage.sample_size), Stage::least_points);
      }
      if (each > cached_size) samples = std::max<Count>(each / stage.sample_size, 1);
    }
    const Index offered = now.source == DrawKind::chains ? candidates_a_chain : 1;
    place(now, offered * earlier_points, knows_size_ ? offered * count : count, stage);
    stage.points.resize(count);
    for (DesignPoint& point : stage.points) {
      point.sample_size = stage.sample_size;
      point.quota = samples * stage.sample_size;
    }
    return stage;
  }

  /// Gives each point its `neyman_shares` of the draws.
  void allocate(Stage& stage, bool powers_of_two) const {
    const Array shares = neyman_shares(stage);
    for (Index k = 0; knows_size_ && k < stage.count(); ++k) {
      DesignPoint& point = stage.points[k];
      const double share = shares[k];
      const double draws = std::max(share * static_cast<double>(point.quota),
                                    static_cast<double>(std::min(least_size_, stage.sample_size)));
      if (point.quota > point.sample_size) {
        const Count samples = std::llround(draws / static_cast<double>(point.sample_size));
        point.quota = point.sample_size * std::max<Count>(samples, 1);
      } else {  // An even size has equal halves.
        point.quota = point.sample_size =
            powers_of_two ? power_of_two_near(draws) : 2 * std::llround(draws / 2);
      }
    }
  }

  /// Chains step together, so the noisy w get more of them instead of longer ones. This keeps as
  /// many of a stage's candidates as it has points, by systematic sampling in order of their
  /// shares.
  static void thin(Stage& stage) {
    const Array shares = neyman_shares(stage);
    const Index count = length(stage.points);
    const double spacing = sum_of(shares) / static_cast<double>(count);
    Indices kept;
    double sum = spacing / 2;
    for (const Index k : largest_first({shares.begin(), shares.end()}, stage.count())) {
      for (sum += shares[k]; sum > spacing * static_cast<double>(length(kept) + 1);)
        kept.push_back(k);
    }
    std::sort(kept.begin(), kept.end());
    const RowMatrix w = std::exchange(stage.w, RowMatrix(count, stage.w.cols()));
    const Array importance = std::exchange(stage.importance, Array(count));
    for (Index k = 0; k < count; ++k) {
      copy_rows(w, kept[k], stage.w, k);
      stage.importance[k] = importance[kept[k]] * spacing / (candidates_a_chain * shares[kept[k]]);
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("knows_size", knows_size_)("least_size", least_size_)("measured_size", measured_size_);
    archive.expect(least_size_ >= 2 && least_size_ <= largest_size && measured_size_ >= 2 &&
                   measured_size_ <= largest_size);
  }

 private:
  static constexpr Count largest_size = 1 << 21;
  static constexpr Count most_values = 1 << 23;  ///< Of the pooled draws, or of a sample: 64 MB.
  /// A point with more draws takes them in samples of this size, which bounds those that wait.
  static constexpr Count cached_size = 1 << 15;

  static constexpr Index candidates_a_chain = 8;  ///< Over the largest share, so few repeat.

  /// Neyman's allocation: a point's draws go as the root of its importance times its variance,
  /// summed over the entries in their own units. The variances are rough, so no share moves more
  /// than fivefold.
  static Array neyman_shares(const Stage& stage) {
    constexpr double most_change = 5;
    const Index count = stage.count();
    Array need = Array::Zero(count);
    for (Index j = 0; j < stage.forecast.deviation.cols(); ++j) {
      Array part = column_of(stage.forecast.deviation, j);
      for (Index k = 0; k < count; ++k) part[k] *= part[k] * stage.importance[k];
      if (sum_of(part) > 0) kernel.add_scaled(1 / sum_of(part), part.data(), need.data(), count);
    }
    for (double& own : need) own = std::sqrt(own);
    const double mean = sum_of(need) / static_cast<double>(count);
    for (double& own : need)
      own = mean > 0 ? std::clamp(own / mean, 1 / most_change, most_change) : 1;
    return need;
  }

  static Count power_of_two_near(double n) { return Count{1} << std::lround(std::log2(n)); }

  /// Each draw has a point of its own, but for a few pairs, which tell noise from a lack of fit.
  /// Draws that show noise go on to share points, which loses little and keeps the fits quick.
  static void share_out_pooled(const Situation& now, Stage& stage) {
    constexpr Count first_draws = 32;
    constexpr Count draws_a_pair = 32;
    constexpr Count most_pairs = 8;
    constexpr Count noisy_points = 64;  // As in `wanted_points`.
    constexpr Count an_input = 16;
    constexpr Count blind_points = 512;  // Before any draw has come back.
    const Count draws = std::max(stage.draws_before / 2, first_draws);
    Count points = draws - std::min(draws / draws_a_pair, most_pairs);
    const Ties ties(now.stages, now.shape.stride());
    if (!ties.show_no_noise()) {
      const Count enough = ties.repeats > 0 ? noisy_points : blind_points;
      points = std::min<Count>(
          points, std::max<Count>({enough, an_input * now.shape.w, 2 * length(now.fixed)}));
    }
    stage.pooled = stage.keeps_draws = true;
    stage.points.resize(points);
    for (Count k = 0; k < points; ++k)
      stage.points[k].quota = draws / points + (k < draws % points ? 1 : 0);
  }

  /// An indicator's linear range grows as the root of the sample's size, and should reach a target.
  /// A size that is too large shrinks more slowly, in proportion.
  void learn_size(const Situation& now) {
    // The targets: 16 events, or 9. More leave less bias in a Newton value, and fewer points.
    constexpr double independent_range = 4;
    constexpr double dependent_range = 3;
    constexpr double least_range = 1.5;  // A smaller one, as with no events, tells only that much.
    constexpr double exact_range = 1e3;  // That of an H with no noise.
    constexpr Count blind_growth = 4;    // From a stage whose draws have not come back.
    const auto seen = std::find_if(now.stages.rbegin(), now.stages.rend(), [](const Stage& stage) {
      return stage.finished() >= Stage::least_points;
    });
    // Empirical floors. Higher ones steady what a sample measures, and leave fewer points.
    constexpr Count for_variance = 16;
    constexpr Count for_batch_means = 64;  // Of a chain: four steps to each of 16 batches.
    constexpr Count an_entry = 8;          // For the slope.
    constexpr Count a_control = 24;        // For the regression on the control variates.
    const Count fewest =
        std::max(now.source == DrawKind::chains ? for_batch_means : for_variance,
                 an_entry * (now.entrywise ? 1 : now.shape.theta) + a_control * now.shape.controls);
    const Count most =
        std::max(fewest, std::min<Count>(most_values / (now.shape.stride() + 1), largest_size));
    const double range = seen != now.stages.rend() ? seen->linear_range(now.source) : -1;
    if (!now.stages.empty() && now.stages.back().pooled) {
      // Their range is that of one draw. Without one, the samples share a stage's draws.
      const auto draws = static_cast<double>(now.stages.back().draws());
      const double size = range > 0    ? std::pow(independent_range / range, 2)
                          : range == 0 ? draws / Stage::least_points
                                       : 0;
      measured_size_ =
          std::max(static_cast<Count>(std::min(size, static_cast<double>(most))), fewest);
      knows_size_ = range > 0;
    } else if (range >= 0 && !seen->pooled) {
      const bool independent = now.source == DrawKind::draws && now.setup.options.noise == 0;
      const double shortfall =
          (independent ? independent_range : dependent_range) / std::max(range, least_range);
      const Matrix& variance = seen->values.variance;
      const bool noiseless =
          std::count(variance.data(), variance.data() + variance.size(), 0.0) == variance.size() &&
          range > exact_range;
      auto size = static_cast<Count>(static_cast<double>(seen->sample_size) * shortfall *
                                     std::max(shortfall, 1.0));
      // Longer chains show slower parts of their law, so their size may go on growing.
      if (knows_size_ && !seen->is_undersized(now.source) && now.source != DrawKind::chains)
        size = std::min(size, measured_size_);
      measured_size_ = std::clamp(size, noiseless ? 2 : fewest, most);
      knows_size_ = !seen->is_undersized(now.source);
    }
    least_size_ = measured_size_ = now.stages.empty() ? fewest : measured_size_;
    if (!knows_size_ && !now.stages.empty() && seen != now.stages.rbegin()) {
      least_size_ = std::clamp(blind_growth * now.stages.back().sample_size, least_size_,
                               std::max(least_size_, most));
    }
  }

  /// The constants are empirical. More points show more terms, but cost the fit more time and leave
  /// smaller inner samples. Quasi-random draws do best in large samples, so they take fewer points.
  static Index wanted_points(const Situation& now) {
    constexpr Index fewest = 64;
    constexpr Index a_term = 4;
    constexpr Index quasi_random_fewest = 24;
    constexpr Index quasi_random_a_term = 2;
    constexpr Index an_input = 3;
    constexpr Index most_points = 1024;
    constexpr Index most_roots = 1 << 20;  // Points times entries. Each takes about 100 bytes.
    constexpr Index most_blind = 256;
    Index terms = length(now.fixed);
    bool needs_points = false;
    for (const WarmStart& fit : now.fits) {
      terms = std::max(terms, length(fit.terms));
      needs_points = needs_points || fit.needs_points;
    }
    Index count = now.setup.options.noise > 0
                      ? std::max(quasi_random_fewest, quasi_random_a_term * terms)
                      : std::max(fewest, a_term * terms);
    count = std::max(count, an_input * now.shape.w);
    // A large first request must serve whatever terms turn out to be needed.
    if (now.fits.empty()) {
      count = std::max(
          count,
          std::min(static_cast<Index>(std::sqrt(static_cast<double>(now.asked)) / 4), most_blind));
    }
    if (needs_points && !now.stages.back().has_uncertain_jumps())
      count = std::max(count, 2 * now.stages.back().count());
    const Index most = std::min(most_points, most_roots / std::max<Index>(now.shape.theta, 1));
    return std::min(count, std::max(most, 2 * length(now.fixed)));
  }

  /// The terms in use, and the lowest ones.
  static Terms terms_to_serve(const Situation& now) {
    const Inputs& inputs = now.setup.inputs;
    Terms terms = now.fixed;
    for (const WarmStart& fit : now.fits)
      terms.insert(terms.end(), fit.terms.begin(), fit.terms.end());
    Index lowest = inputs.size() + 1;
    if (inputs.size() == 1 &&
        !terms.empty()) {  // Every degree so far, and the next if it may join.
      lowest =
          total_degree(*std::max_element(terms.begin(), terms.end())) + (now.fixed.empty() ? 2 : 1);
    }
    const Terms more = first_terms(inputs, lowest);
    terms.insert(terms.end(), more.begin(), more.end());
    std::sort(terms.begin(), terms.end());
    terms.erase(std::unique(terms.begin(), terms.end()), terms.end());
    return terms;
  }

  /// Quasi-random points from the inputs' law times the mean square of the terms to serve.
  void place(const Situation& now, Index first, Index count, Stage& stage) {
    constexpr double least_importance = 1e-280;  // Its inverse stays finite.
    const Inputs& inputs = now.setup.inputs;
    if (!sequence_) sequence_.emplace(inputs.size() + 1);
    RowMatrix levels(count, inputs.size() + 1);  // The last column picks a term.
    sequence_->fill(stream_seed(now.setup.options.seed, SeedFamily::inputs, 0), first, levels);
    const RowView of_inputs = levels.leftCols(inputs.size());
    stage.importance.setConstant(count, 1);
    if (!tilted_.possible(inputs)) {
      stage.w = inputs.quantile(of_inputs);
      return;
    }
    const Terms terms = terms_to_serve(now);
    const auto size = static_cast<double>(length(terms));
    std::vector<const Term*> picks(count);
    for (Index k = 0; k < count; ++k)
      picks[k] = &terms[static_cast<Index>(levels(k, inputs.size()) * size)];
    stage.w = tilted_.draw(inputs, picks, of_inputs);
    const Matrix values = design(inputs, terms, stage.w);
    kernel.squared_norms(Design(values).left(values.cols()), stage.importance.data());
    for (double& importance : stage.importance)
      importance = std::max(size / importance, least_importance);
  }

  bool knows_size_ = false;  ///< Whether a stage has shown how large an inner sample must be.
  Count least_size_ = 8;     ///< The size to use at least,
  Count measured_size_ = 8;  ///< and the one that the draws seen so far call for.
  Scratch<std::optional<QuasiRandom>> sequence_;
  Scratch<TiltedLaw> tilted_;
};

}  // namespace sacpp::detail
