#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/detail/roots/field_series.hpp"
#include "sacpp/detail/roots/sample_root.hpp"

namespace sacpp::detail {

/// The default method of `find_root` on a simulator. A pilot keeps its draws and solves on them,
/// until they show that the field is linear over the root's uncertainty. After that, each block is
/// evaluated at the estimate so far and joins a `PooledRoot`.
class NewtonRoot {
 public:
  NewtonRoot(DrawSource& source, const RootProblem& problem, const RootOptions& options,
             Count budget)
      : source_(source), problem_(problem), options_(options), budget_(budget) {}

  Root run() {
    draw_first();
    pilot(options_.start(source_.shape().theta));
    return finish();
  }

  /// The pilot's first draws, which show the shape of the problem.
  void draw_first() {
    constexpr Count first_rows = 512;  // Fewer cost as much, in calls of Python.
    constexpr Count share = 16;        // A quasi-random pilot is not one of the replicates.
    grow_pilot(is_quasi_random()
                   ? std::clamp(power_of_two_below(budget_ / share), share, first_rows)
                   : first_rows);
  }

  /// Whether it ended with a root that later blocks can refine.
  bool pilot(Vector start) {
    SampleRoot& own = own_.emplace(options_.bounds, std::move(start));
    for (;; grow_pilot(growth * source_.spent())) {
      StoredSample sample(problem_.field, source_.shape(), x_.data(), x_.rows());
      own.solve(sample);
      diagonal_ = own.model().slope.is_diagonal();
      const bool last = source_.spent() == budget_ || x_.size() >= most_stored_values;
      if (!own.pool && (last || is_refuted())) return false;
      if (!own.pool || !(last || shows_slope())) continue;
      const Index irregular = own.count_irregular(sample);
      if (irregular > 0 && !last) continue;
      if (irregular > 0) own.invert_tests(sample, own.tails.skewness());
      pilot_ = own.model();
      record();
      return goes_on_ = irregular < source_.shape().theta && source_.spent() < budget_;
    }
  }

  Root finish() {
    if (goes_on_) follow_blocks();
    const auto draws = static_cast<double>(source_.spent() - source_.omitted());
    Root root = replicates_.batches() > 1 ? by_replicates()
                                          : own_->result(own_->tails.skewness(), draws - 1);
    if (!own_->pool && own_->model().field.noiseless_rows() > 0)
      root.note += "; it may be that " + rare_event_note(0, static_cast<double>(x_.rows()));
    root.n_draws = source_.spent();
    root.n_omitted = source_.omitted();
    root.trace = trace_;
    return root;
  }

  const PooledRoot& pool() const { return *own_->pool; }

  /// Of H for one draw.
  Matrix draw_covariance() const {
    Matrix covariance = pilot_.field.covariance;
    covariance *= static_cast<double>(x_.rows());
    return covariance;
  }

 private:
  /// Of the pilot, so that its earlier searches cost a third of the last.
  static constexpr Count growth = 4;
  /// So many draws would have met an event of probability 1e-4 ten times.
  static constexpr Count searching_rows = 1 << 17;

  static Count power_of_two_below(Count n) {
    return Count{1} << std::ilogb(static_cast<double>(std::max<Count>(n, 1)));
  }

  bool is_quasi_random() const { return options_.noise > 0; }

  /// To so many rows. It takes the whole budget if that would leave too little to go on with: less
  /// than it has had, or than 8 replicates of a quarter of its size.
  void grow_pilot(Count rows) {
    if ((is_quasi_random() ? 3 : 2) * rows > budget_) rows = budget_;
    const Draws draws = source_.draw(rows - source_.spent(), source_.spent() > 0);
    RowMatrix all(x_.rows() + draws.rows, draws.cols);
    std::copy_n(draws.data, draws.rows * draws.cols, std::copy_n(x_.data(), x_.size(), all.data()));
    x_.swap(all);
    pilot_draws_ = rows;
    require(x_.rows() > 0 || rows < std::min<Count>(budget_, most_stored_values), "all ", rows,
            " draws failed: each has a NaN");
    if (x_.rows() == 0) grow_pilot(growth * rows);
  }

  /// Whether a search that failed kept so far from zero that more draws would not help.
  bool is_refuted() {
    const Linearization& model = own_->model();
    return x_.rows() >= searching_rows && model.field.noiseless_rows() == 0 &&
           model.search.nearest > LocalSolver::plausible &&
           !model.is_near_root(options_.bounds, LocalSolver::plausible, 1);
  }

  /// The effective size that the pilot's slope needs, for steps within about 20% of the right ones.
  double needed_size() const {
    // Empirical. More makes the pilot longer, and less leaves more of each block's distance to go.
    constexpr double least_size = 16;
    constexpr double size_an_entry = 8;  // The errors of the columns add up in the inverse.
    const Index entries = diagonal_ ? 1 : source_.shape().theta;
    return least_size + size_an_entry * static_cast<double>(entries);
  }

  /// At a bound where no draw moves H, no slope tells when the draws suffice.
  bool shows_slope() {
    const Linearization& model = own_->model();
    for (const Index j : marked(model.newton.held)) {
      if (model.field.std_error[j] == 0 && x_.rows() < searching_rows) return false;
    }
    return model.slope.effective_size >= needed_size();
  }

  /// Independent blocks each add half as many draws again, and are best kept in the cache.
  /// Quasi-random ones are replicates of one size, a power of two. Either is a good part of the
  /// pilot's size, so that it too shows the slope.
  Count next_rows() const {
    constexpr Count fewest = 256;             // Rows that pay for a call.
    constexpr Count cached_values = 1 << 16;  // Half a megabyte.
    constexpr Count replicates = 24;          // For the degrees of freedom of their spread.
    const Count left = budget_ - source_.spent();
    const Count least = pilot_draws_ / growth;
    const Count cached = cached_values / (source_.shape().stride() + source_.shape().theta);
    const Count most = std::max({least, fewest, cached});
    if (is_quasi_random()) {  // Their error falls faster with size, which outweighs the cache.
      const Count rows = power_of_two_below(std::clamp(budget_ / replicates, least, 4 * most));
      return rows <= left ? rows : 0;
    }
    const Count rows = std::clamp(source_.spent() / 2, std::max(least, fewest), most);
    return 2 * left < 3 * rows ? left : rows;  // No last block is under half a usual one.
  }

  /// The differences' steps shrink as the fifth root of the draws, which balances their bias and
  /// their noise.
  void follow_blocks() {
    constexpr double well_known = 16;  // Times the pilot's need: then few blocks add a slope.
    constexpr double fifth_root = 0.2;
    SampleRoot& own = *own_;
    const Shape& shape = source_.shape();
    const auto pilot_rows = static_cast<double>(pilot_draws_);
    Count next_slope = 0;
    own.solver.settings.slack = Differentiator::any_length;
    for (Count rows = next_rows(); rows > 0; rows = next_rows()) {
      const Draws draws = source_.draw(rows);
      if (draws.rows == 0) continue;
      StoredSample sample(problem_.field, shape, draws.data, draws.rows);
      const double shrink = std::pow(pilot_rows / static_cast<double>(source_.spent()), fifth_root);
      const double relative_size = static_cast<double>(rows) / pilot_rows;
      Matrix steps = own.steps;
      steps *= shrink;
      own.centre(sample, own.estimate, steps);
      own.tails.add(own.solver.values());
      if (is_quasi_random()) add_replicate(own.solver.values());
      if (source_.spent() >= next_slope || pool().effective_size() < well_known * needed_size()) {
        own.model().search.at_jump = pilot_.search.at_jump;
        own.solver.settings.width =
            Differentiator::Settings().width * shrink * std::sqrt(relative_size);
        own.solver.differentiate(sample, {0});
        // A slope costs two evaluations for each entry, so wide fields measure it seldom.
        next_slope = (2 + shape.theta) * source_.spent();
      }
      own.pool->add(own.model(), static_cast<double>(draws.rows));
      own.estimate = pool().estimate();
      record();
    }
  }

  /// The errors come from the spread of the replicates. Stratified counts of an event can all
  /// agree, and yet a further draw may cross the gap between the values of H in 3 replicates out of
  /// so many (the rule of three). The interval is at least that wide.
  Root by_replicates() {
    SampleRoot& own = *own_;
    const auto count = static_cast<double>(replicates_.batches());
    const Matrix spread = replicates_.covariance(pool().field().slope);
    Vector errors(spread.rows());
    for (Index i = 0; i < errors.size(); ++i)
      errors[i] =
          std::max(std::sqrt(spread(i, i)), one_draw_[i] * rare_event_bound(0, count) / z95);
    replicates_.replace_blocks(*own.pool, errors);
    return own.result(own.tails.skewness(replicates_.skewness(pool().field().slope), true),
                      count - 1);
  }

  void add_replicate(const Matrix& h) {
    replicates_.add(own_->model().theta.data(), own_->model().field.controlled);
    if (replicates_.batches() > 1) return;
    one_draw_.resize(h.cols());
    for (Index i = 0; i < h.cols(); ++i)
      one_draw_[i] = widest_gap(&h(0, i), h.rows()) / static_cast<double>(h.rows());
  }

  void record() {
    if (!trace_.is_due(source_.spent())) return;
    trace_.add(source_.spent(), own_->estimate, pool().errors());
  }

  DrawSource& source_;
  const RootProblem& problem_;
  const RootOptions& options_;
  Count budget_;
  RowMatrix x_;            ///< The pilot's draws.
  Count pilot_draws_ = 0;  ///< With those that failed.
  std::optional<SampleRoot> own_;
  Linearization pilot_;
  bool diagonal_ = false;  ///< The pilot's slope.
  bool goes_on_ = false;
  FieldSeries replicates_;
  Vector one_draw_;  ///< How far a draw moves the first replicate's mean across its widest gap.
  Trace trace_;
};

}  // namespace sacpp::detail
