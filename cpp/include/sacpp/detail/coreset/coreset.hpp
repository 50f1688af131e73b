#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sacpp/detail/coreset/capacity.hpp"
#include "sacpp/detail/coreset/drift.hpp"
#include "sacpp/detail/coreset/quadratic_control.hpp"
#include "sacpp/detail/coreset/row_order.hpp"
#include "sacpp/detail/coreset/sampling_rule.hpp"
#include "sacpp/detail/data/duplicates.hpp"
#include "sacpp/detail/fits/minimise.hpp"

namespace sacpp::detail {

/// A stream's summed loss in bounded memory: a weighted sample of its rows, and a quadratic control
/// variate Q.
///
///   sum_stream w_i loss_i(theta)  ~  sum_sample v_i loss_i(theta) + Q(theta)
///
/// Rows are kept whole until the reservoir is full. Each time it fills, the right side is
/// minimised, or one Newton step is taken on it, to give an expansion point a, and about half the
/// rows are dropped at random. As a row's weight goes from v to v' (v / p or 0), Q gains (v - v')
/// times its loss to second order at a. So the sum keeps its gradient and Hessian at a, and stays
/// unbiased everywhere else, in any row order. New rows are thinned in the same way as they come,
/// unless they pull the fit away from a: then they are kept whole until the next expansion point.
class Coreset {
 public:
  struct Digest : Thinning {
    bool thinned = false;
    Quadratic control;
    Vector gradient;
    BlockBuffer arranged;  ///< The rows as the sample keeps them, if they arrive otherwise.
    BlockBuffer kept;
  };

  /// An estimator that has an exact summary of its own needs no control variate.
  Coreset(std::shared_ptr<const Objective> objective, const Options& options,
          bool has_control = true)
      : objective_(std::move(objective)),
        penalty_(options.penalty),
        reservoir_size_(options.reservoir_size),
        has_control_(has_control),
        reservoir_(spec()),
        control_(options.cov_type == CovType::serial, spec().clustered) {}

  const Objective& objective() const { return *objective_; }
  const Specification& spec() const { return objective_->spec(); }
  const Reservoir& reservoir() const { return reservoir_; }
  const QuadraticControl& control() const { return control_; }
  Count rows() const { return rows_; }
  Index block_rows() const { return detail::block_rows(spec().columns()); }
  Index footprint() const { return reservoir_.footprint() + control_.footprint(); }

  /// Whether any row may have been dropped. Only then has it coordinates.
  bool is_sampled() const { return rule_.has_value(); }
  const Coordinates& coordinates() const { return rule_->coordinates(); }

  /// The points that the reservoir's rows name.
  std::vector<ExpansionPoint> points_in(const Coordinates& to) const {
    std::vector<ExpansionPoint> points = points_;
    if (!rule_) return points;
    const CoordinateChange change(coordinates(), to);
    for (ExpansionPoint& point : points) point = change.point(point);
    return points;
  }

  /// The rows that stand for the stream: the reservoir's, and then those not yet absorbed.
  Source sample(int n_jobs, const Block* pending = nullptr) const {
    return reservoir_.source(thread_count(n_jobs), pending);
  }

  /// As `Sample::recode`.
  void recode(const std::shared_ptr<const Coding>& coding, const std::vector<int>& ids) {
    reservoir_.recode(coding, ids);
    if (rule_ && !ids.empty()) rule_->renumber(ids, coding->ids());
  }

  /// `ahead` rows are to be absorbed before these.
  bool digest(const Block& arriving, Count ahead, Digest& out) const {
    out.thinned = rule_ && !drift_.found();
    if (!out.thinned) return false;
    const Block block = reservoir_.arranged(arriving, out.arranged);
    out.thinned = rule_->assess(objective(), block, out);
    if (!out.thinned) return false;
    const Count first = rows_ + ahead;
    const auto note = [&](Index i, Reservoir::Note which) {
      if (which == Reservoir::own_weight) return block.weight(i);
      return which == Reservoir::position ? static_cast<double>(first + i) : 0.0;
    };
    out.draw(block, note, latest_point(), Random(seed_, 2 * first));
    out.kept.gather(block, out.picks);
    if (!has_control()) return true;
    out.gradient.setZero(coordinates().size());
    out.derivatives.add_gradients(block.weights, out.gradient);
    if (blocks_a_matrix() > 1) return true;  // Its rows go straight to Q.
    out.control.reset(rule_->point().theta);
    out.derivatives.add_expansions(removed_weights(out).data(), out.control, digits());
    return true;
  }

  /// Returns whether digests made before this call are now stale.
  bool absorb(const Block& arriving, Digest& digest) {
    if (rows_ == 0) {
      seed_ = seed_from_order(arriving);
      reservoir_.choose_dense(arriving);
    }
    const Block block = digest.thinned && digest.arranged.rows() > 0
                            ? digest.arranged.block()
                            : reservoir_.arranged(arriving, digest.arranged);
    reservoir_.see(block);
    control_.extend(block.rows());
    drift_.add_weight(block.total_weight());
    if (digest.thinned && has_control()) {
      drift_.add_gradient(digest.gradient);
      if (is_time_to_watch()) drift_.watch(digest, objective(), rule_->point().trust_radius);
    }
    if (rule_ && !digest.thinned) drift_.declare();
    if (digest.thinned && !drift_.found()) {
      if (has_control()) {
        blocks_a_matrix() > 1 ? control_.add(digest.derivatives, removed_weights(digest), digits())
                              : control_.add(digest.control);
      }
      add_by_part(block, digest, [&](Index i) { return static_cast<double>(rows_ + i); });
      reservoir_.append(digest.kept.block(), digest.notes);
    } else {
      Reservoir::first_notes(block, rows_, digest.notes);
      reservoir_.append(block, digest.notes);
    }
    rows_ += block.rows();
    return is_full();
  }

  /// Makes room in a full reservoir by the cheapest means that does: a thinning after one Newton
  /// step; before any thinning, joining equal rows; the one growth of an ordered stream; and last,
  /// a thinning at the minimum.
  void make_room(const Options& options) {
    if (!is_full()) return;
    if (rule_ && drift_.can_step(rule_->point().trust_radius)) {
      rule_->advance(drift_.step(coordinates().size()));
      drift_.restart();
      thin(options.n_jobs);
      if (reservoir_.rows() <= roomy()) return;
    }
    DuplicateJoiner::run(reservoir_, control_.cuts(), spec().weight_type,
                         thread_count(options.n_jobs));
    if (!rule_ && reservoir_.rows() <= roomy()) return;
    if (has_control() && !ordered_ && (rule_ ? drift_.found() : shows_order(reservoir_))) {
      const Index before = capacity();
      ordered_ = true;
      if (capacity() > before && !is_full()) return;
    }
    thin_at_minimum(nullptr, capacity() / 2, options.n_jobs);
  }

  void merge(const Coreset& other, const Options& options) {
    if (other.rows_ == 0) return;
    if (rows_ == 0) {
      *this = other;
      return;
    }
    reservoir_.join(other.reservoir_, rows_, Index(points_.size()));
    rows_ += other.rows_;
    ordered_ = ordered_ || other.ordered_;
    seed_ = scramble(seed_ ^ other.seed_) + rows_;
    if (!rule_ && !other.rule_) {
      control_.merge(other.control_);
      make_room(options);
    } else {
      thin_at_minimum(&other, roomy(), options.n_jobs);
    }
    reservoir_.trim(capacity());
  }

  /// Minimises `problem`, whose rows are the sample's, after giving it the control variate.
  Solution solve(Problem& problem, Precision precision) const {
    if (rule_ && has_control()) {
      problem.control =
          CoordinateChange(coordinates(), problem.coordinates).quadratic(control_.total());
    }
    // A compact point keeps the rows nearest to a geometric median. Where one column holds nearly
    // all the spread, the others' gradient is that of these few, so no standard error bounds it.
    const bool compact = rule_ && rule_->point().compact;
    return solve_with_control(problem, compact ? Precision::full : precision);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("rows", rows_)("seed", seed_)("ordered", ordered_)("reservoir", reservoir_);
    archive("sampling_rule", rule_, spec())("expansion_points", points_);
    archive("control", control_)("drift", drift_, reservoir_.is_sparse());
    const Index size = rule_ ? coordinates().size() : 0;
    archive.expect(!rule_ || reservoir_.suits(coordinates().spec().layout.get()));
    archive.expect(rows_ >= reservoir_.rows() && rows_ < most_rows &&
                   (rows_ == 0) == (reservoir_.rows() == 0));
    archive.expect(rule_.has_value() != points_.empty() && control_.fits(size, rows_) &&
                   drift_.size() == (has_control() ? size : 0));
    for (const ExpansionPoint& point : points_) archive.expect(point.theta.size() == size);
    for (Index k = 0; archive.loading() && k < reservoir_.page_count(); ++k) {
      for (Index i = 0; i < reservoir_.page(k).rows(); ++i) {
        archive.expect(reservoir_.note(k, Reservoir::weight_variance)[i] == 0 ||
                       reservoir_.note(k, Reservoir::expansion_point)[i] <= latest_point());
      }
    }
  }

 private:
  bool has_control() const { return has_control_; }

  double latest_point() const { return static_cast<double>(points_.size()) - 1; }

  Index capacity() const {
    return reservoir_capacity(objective(), reservoir_, reservoir_size_, ordered_);
  }

  bool is_full() const { return reservoir_.rows() + block_rows() > capacity(); }

  /// With so few rows, the reservoir does not fill again at once.
  Index roomy() const { return capacity() * 3 / 4; }

  /// If the control variate leaves the problem without a minimum, the sample alone is used, and
  /// `problem` shows that.
  Solution solve_with_control(Problem& problem, Precision precision) const {
    constexpr double farthest_start = 1e6;  // In working units. Beyond it, 0 is the safer start.
    std::optional<Vector> start;
    // A band about a plane that the stream has left would miss, where a pilot fit's does not.
    const bool left_behind =
        drift_.found() && objective_->kind() == Objective::Kind::piecewise_linear;
    if (rule_ && !left_behind && rule_->point().theta.lpNorm<Eigen::Infinity>() < farthest_start) {
      Vector step = drift_.step(coordinates().size());
      if (!Drift::is_tame(step, rule_->point().trust_radius)) step.setZero();
      start = start_from(rule_->point().theta + step, coordinates(), problem);
    }
    Solution solution = minimise(problem, start, precision);
    if (solution.converged || !problem.control) return solution;
    problem.control.reset();
    return minimise(problem, std::nullopt, precision);
  }

  QuadraticControl control_in(const Coordinates& to) const {
    QuadraticControl control = control_;
    rule_ ? control.change(CoordinateChange(coordinates(), to)) : control.start(to.size());
    return control;
  }

  /// Finds a new expansion point, and thins the reservoir there to about `keep` rows. `merged` is a
  /// coreset whose rows have just been appended.
  void thin_at_minimum(const Coreset* merged, Index keep, int n_jobs) {
    const InterruptScope solving = InterruptScope::pure();
    const Source rows = sample(n_jobs);
    Problem problem(objective(), rows, penalty_);
    QuadraticControl control = control_in(problem.coordinates);
    std::vector<ExpansionPoint> points = points_in(problem.coordinates);
    if (merged != nullptr) {
      control.merge(merged->control_in(problem.coordinates));
      for (const ExpansionPoint& point : merged->points_in(problem.coordinates)) {
        points.push_back(point);
      }
    }
    if (has_control() && !points.empty()) problem.control = control.total();
    Solution solution = solve_with_control(problem, Precision::rough);
    const InverseCdf residuals = problem.residual_law(solution.theta);
    const ExpansionPoint point = problem.point(solution.theta, residuals);
    ExpansionPoint sampling = point;
    objective().set_sampling_widths(residuals, static_cast<double>(rows_), sampling);
    SamplingRule rule(problem, std::move(sampling), std::min(keep, reservoir_.rows()));
    if (has_control() && solution.hessian.size() == 0) {
      solution.hessian = LocalModels(problem).at(point).expansion.hessian;
    }
    drift_ = has_control() ? Drift(problem, std::move(solution.hessian)) : Drift(problem.weight);
    // An interruption up to here has changed nothing, and there is none below.
    rule_ = std::move(rule);
    points_ = std::move(points);
    control_ = std::move(control);
    thin(n_jobs);
    drop_unused_points(reservoir_, points_);
  }

  /// Drops rows at the rule's point.
  void thin(int n_jobs) {
    const InterruptScope whole_or_nothing(nullptr);
    points_.push_back(rule_->point());
    control_.move_to(rule_->point().theta);
    std::vector<std::uint64_t> seeds(reservoir_.page_count());
    std::generate(seeds.begin(), seeds.end(), Random(seed_ + points_.size(), 2 * rows_ + 1));
    std::vector<std::vector<int>> picks(seeds.size());
    struct Removal {
      Quadratic sum;
      Scratch<Thinning> work;
      void merge(const Removal& other) { sum.merge(other.sum); }
    };
    const auto thin_page = [&](Removal& removed, const Block& page, Index k) {
      Thinning& work = removed.work;
      const auto note = [&](Index i, Reservoir::Note which) {
        return reservoir_.note(k, which)[i];
      };
      rule_->assess(objective(), page, work);
      if (k == 0) work.probabilities[0] = 1;  // The sample is never empty.
      work.draw(page, note, latest_point(), Random(seeds[k]));
      if (has_control())
        work.derivatives.add_expansions(removed_weights(work).data(), removed.sum, digits());
      add_by_part(page, work, [&](Index i) { return note(i, Reservoir::position); });
      picks[k] = work.picks;
      for (Index which = 0; which < Reservoir::notes; ++which) {
        double* const noted = reservoir_.note(k, static_cast<Reservoir::Note>(which));
        for (Index i = 0; i < Index(picks[k].size()); ++i)
          noted[picks[k][i]] = work.notes(i, which);
      }
    };
    // Batches and groups are added to in order.
    const Source rows = sample(control_.batches() || spec().clustered ? 1 : n_jobs);
    control_.add(rows.reduce(Removal{Quadratic(rule_->point().theta), {}}, thin_page).sum);
    reservoir_.keep(picks, thread_count(n_jobs));
  }

  /// Rows that are fitted with certainty leave nothing, or their noise would steer a separated fit.
  const Array& removed_weights(Thinning& rows) const {
    constexpr double certain = 1e-9;  // A smooth loss's score is then this small a probability.
    if (objective_->kind() == Objective::Kind::smooth && rows.scores.minCoeff() <= certain) {
      for (Index i = 0; i < rows.removed.size(); ++i) {
        if (rows.scores[i] <= certain) rows.removed[i] = 0;
      }
    }
    return rows.removed;
  }

  /// The expansions of a quadratic loss are exact, and so must their sums be.
  Digits digits() const {
    return objective_->kind() == Objective::Kind::quadratic ? Digits::full : drift_.digits();
  }

  /// So many blocks repay a pass over a matrix of the parameter's size, as dense rows always do.
  Index blocks_a_matrix() const {
    constexpr Index terms_a_row = 32;
    return reservoir_.is_sparse() ? 1 + drift_.size() * drift_.size() / (terms_a_row * block_rows())
                                  : 1;
  }

  bool is_time_to_watch() const {
    // Exact expansions hold anywhere, but the groups of clusters have no Hessian.
    if (objective_->kind() == Objective::Kind::quadratic && !spec().clustered) return false;
    return rows_ / block_rows() % blocks_a_matrix() == 0;
  }

  template <class Position>
  void add_by_part(const Block& block, const Thinning& rows, const Position& position) {
    control_.add_by_group(block, rows.derivatives, rows.removed);
    if (!control_.batches()) return;
    Derivatives run;
    for_each_run(
        control_.cuts(), block.rows(), position, [&](Index batch, Index first, Index count) {
          objective().differentiate(coordinates(), block.part(first, count), rule_->point(), run);
          run.add_expansions(&rows.removed[first], control_.of_batch(batch));
        });
  }

  std::shared_ptr<const Objective> objective_;
  double penalty_;
  Index reservoir_size_;

  bool has_control_;
  Count rows_ = 0;
  std::uint64_t seed_ = 0;
  bool ordered_ = false;  ///< Whether the stream has been seen to change.
  Sample reservoir_;
  std::optional<SamplingRule> rule_;
  std::vector<ExpansionPoint> points_;  ///< Those that rows name; the last is the rule's.
  QuadraticControl control_;
  Drift drift_;
};

}  // namespace sacpp::detail
