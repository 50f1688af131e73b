#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/roots/differentiator.hpp"
#include "sacpp/detail/solvers/damped_newton.hpp"

namespace sacpp::detail {

/// Brings each group of a sample to a point from which one Newton step reaches its root. That is
/// the point it starts at, if its draws find that plausible: the step is then free of the bias of a
/// sample's own root. Otherwise that root is sought, by brackets along each entry and by damped
/// Newton steps.
class LocalSolver : public Differentiator {
 public:
  using Differentiator::Differentiator;

  bool expect_jumps = false;  ///< Earlier roots were at jumps, which no Newton step finds.
  /// Whether a scalar root with no noise needs its slope. Its bracket is exact without one.
  bool noiseless_needs_slope = true;
  /// How near to zero a search must come, in standard errors.
  double tolerance = 1e-3;
  /// A chain pays in draws for each evaluation, so its search stops within the noise. The true root
  /// passes this 7 times in 8.
  double chain_tolerance = 1.5;

  /// An indicator's mean comes no nearer to zero than one draw. From within so many standard
  /// errors, the caller's Newton step does the rest.
  static constexpr double near_enough = 0.2;

  /// A mean within so many standard errors of zero may be noise. A true root fails this in one
  /// sample of 16,000, so the search that follows adds no bias to speak of.
  static constexpr double plausible = 4;

  /// The groups must be centred. Slopes are measured for those that `want_slope`, a sorted subset,
  /// and wherever the solver needs one.
  void settle(CommonSample& sample, const Indices& groups, const Indices& want_slope) {
    const auto is_in = [](const Indices& sorted, Index group) {
      return std::binary_search(sorted.begin(), sorted.end(), group);
    };
    const Indices far = those(groups, [&](Index group) { return is_far(models[group]); });
    const Indices measured = those(groups, [&](Index group) {
      const Linearization& model = models[group];
      return !is_in(far, group) && (is_in(want_slope, group) || model.field.noiseless_rows() > 0 ||
                                    is_on_boundary(bounds(), model.theta));
    });
    differentiate(sample, measured);
    solve(sample, those(groups, [&](Index group) {
            const FieldSlope& slope = models[group].slope;
            const bool no_step = is_in(measured, group) && (!slope.known || slope.nonlinear);
            return is_in(far, group) || no_step || !is_plausible(group);
          }));
  }

  /// Moves centred groups to their own roots, and measures them there.
  void solve(CommonSample& sample, const Indices& groups) {
    if (groups.empty()) return;
    const bool scalar = sample.shape().theta == 1;
    if (scalar) {
      sweep(sample, groups);
    } else {
      solve_vectors(sample, groups);
    }
    const Indices open = those(groups, [&](Index group) {
      RootSearch& search = models[group].search;
      search.made = true;
      search.failed = !models[group].field.is_finite() || (scalar && search.failed);
      return !search.failed && (!scalar || sample.rows(group) > 1 || noiseless_needs_slope);
    });
    differentiate_well(sample, open);
    for (const Index group : open) {
      Linearization& model = models[group];
      const bool bracketed = scalar && !is_on_boundary(bounds(), model.theta);
      model.search.failed = !model.slope.known || !(bracketed || is_plausible(group));
    }
  }

 private:
  static constexpr int most_evaluations = 400;       ///< Of a bracket.
  static constexpr int most_chain_evaluations = 40;  ///< Each costs a run of the chains.

  double tolerance_for(const CommonSample& sample) const {
    return sample.is_serial() ? chain_tolerance : tolerance;
  }

  bool is_plausible(Index group) const {
    return models[group].is_near_root(bounds(), plausible, 1);
  }

  /// Whether a search is needed whatever the slope. On the boundary, a large mean may be right.
  bool is_far(const Linearization& model) const {
    const FieldMean& field = model.field;
    if (expect_jumps || field.noiseless_rows() == field.mean.size()) return true;
    for (Index j = 0; j < field.mean.size(); ++j) {
      if (field.std_error[j] > 0 && std::abs(field.mean[j]) > plausible * field.std_error[j]) {
        return !is_on_boundary(bounds(), model.theta);
      }
    }
    return false;
  }

  /// Along the axes, noise or curvature swamps an ill-conditioned slope. So the steps turn to
  /// width * A^-1 L, where L L' is the mean's covariance, until their effects are well apart.
  void differentiate_well(CommonSample& sample, Indices open) {
    constexpr int most_passes = 8;  // Each gains about as many digits as the differences have.
    for (int pass = 0; pass < most_passes && !open.empty(); ++pass) {
      differentiate(sample, open);
      if (sample.shape().theta == 1 || sample.is_serial()) return;
      open = those(open, [&](Index group) { return turn_steps(models[group]); });
    }
  }

  /// False if the steps will do, or cannot be bettered.
  bool turn_steps(Linearization& model) const {
    if (!model.slope.known || model.search.any_jump() || model.newton.is_held() ||
        model.field.noiseless_rows() > 0 || model.slope.is_diagonal()) {
      return false;
    }
    constexpr double least_own_noise = 1e-5;  // Of a row, beyond what it shares with the others.
    const Index size = model.theta.size();
    const Cholesky noise = model.noise_factor(model.search.at_jump);
    for (Index j = 0; j < size; ++j) {
      if (noise.dropped()[j] || noise.lower()(j, j) < least_own_noise * model.field.std_error[j]) {
        return false;
      }
    }
    Matrix turned = product(model.newton.inverse, noise.lower());
    turned *= settings.width;
    // The mean square of the turned steps in units of the present ones, which is 1 if those are as
    // good. The inverse's squared relative error is about this over the effective size.
    const Matrix in_steps = product(model.slope.to_steps, turned);
    const double conditioning = 4 * kernel.dot(in_steps.data(), in_steps.data(), in_steps.size()) /
                                static_cast<double>(size);
    // Empirical: the steps will do if that squared error is under a tenth. A turn costs another
    // slope, so steps that are nearly as good always stay, and very poor ones never do.
    constexpr double size_a_conditioning = 10;
    constexpr double always_kept = 6;
    constexpr double never_kept = 100;
    const double allowed =
        std::clamp(model.slope.effective_size / size_a_conditioning, always_kept, never_kept);
    if (conditioning < allowed) return false;
    model.steps = std::move(turned);
    return true;
  }

  /// Solves each row of H in its own entry, in turn, as Gauss and Seidel do.
  void sweep(CommonSample& sample, const Indices& groups) {
    if (groups.empty()) return;
    std::vector<std::optional<Bracket>> brackets(models.size());
    for (Index j = 0; j < sample.shape().theta; ++j) {
      const auto tell = [&](Index group, const SampleMean& found) {
        if (brackets[group]) return brackets[group]->tell(found);
        const Linearization& model = models[group];
        const EntryRange range = entry_range(bounds(), model.theta, j);
        const int evaluations = sample.is_serial() ? most_chain_evaluations : most_evaluations;
        brackets[group] =
            Bracket(model.theta[j], found, row_norm(model.steps, j),
                    {range.low, range.high, tolerance_for(sample), evaluations, expect_jumps});
      };
      const auto is_open = [&](Index group) {
        return !brackets[group] || !brackets[group]->done();
      };
      for (const Index group : groups) {
        brackets[group].reset();
        if (j == 0) tell(group, models[group].field.first_row);
      }
      for (Indices open = those(groups, is_open); !open.empty(); open = those(open, is_open)) {
        Matrix points = thetas(sample, open);
        for (Index k = 0; k < points.cols(); ++k) {
          if (brackets[open[k]]) points(j, k) = brackets[open[k]]->next();
        }
        const Matrix& h = evaluate(sample, open, points, false);
        for (Index k = 0, first = 0; k < points.cols(); first += sample.rows(open[k++])) {
          tell(open[k], sample.mean_of(&h(first, j), open[k]));
        }
      }
      for (const Index group : groups)
        accept(*brackets[group], sample.rows(group), j, models[group]);
    }
    centre(sample, groups);
  }

  void accept(const Bracket& bracket, Index draws, Index j, Linearization& model) const {
    RootSearch& search = model.search;
    model.theta[j] = bracket.answer();
    search.failed = bracket.outcome() == Bracket::none;
    if (search.failed) search.nearest = bracket.nearest();
    search.at_jump[j] = bracket.outcome() == Bracket::at_jump;
    if (search.at_jump[j]) {
      search.jump_margin = std::min(search.jump_margin, bracket.jump_margin());
      const double events = bracket.tail_share() * static_cast<double>(draws);
      search.jump_range = std::min(search.jump_range, std::sqrt(events));
    }
    const double length = settings.width * bracket.root_error();
    const bool along_axes = std::count(model.steps.data(), model.steps.data() + model.steps.size(),
                                       0.0) >= model.steps.size() - model.steps.rows();
    if (bracket.outcome() == Bracket::root && length > 0 && along_axes) model.steps(j, j) = length;
  }

  /// Newton steps first, since they stay near the start. But they can run off to where the field
  /// fades, as a score does at a large variance; the search then starts again with a sweep, and at
  /// last from a step aside.
  void solve_vectors(CommonSample& sample, const Indices& groups) {
    std::vector<Vector> starts(models.size());
    std::vector<Matrix> steps(models.size());
    for (const Index group : groups)
      starts[group] = models[group].theta, steps[group] = models[group].steps;
    // If no draw moves H at the start, it may be a singular point, as a portfolio of nothing is.
    const Indices singular = those(groups, [&](Index group) {
      return sample.rows(group) > 1 && models[group].field.noiseless_rows() == sample.shape().theta;
    });
    const auto start_again = [&](const Indices& among, double aside) {
      const Indices lost =
          those(among, [&](Index group) { return !expect_jumps && !is_plausible(group); });
      for (const Index group : lost) {
        Vector start = starts[group];
        for (Index j = 0; j < start.size(); ++j) start[j] += aside * row_norm(steps[group], j);
        models[group].restart(projected(bounds(), start), steps[group]);
      }
      centre(sample, lost);
      sweep(sample, lost);
      NewtonSearch(*this, sample).run(lost);
    };
    if (expect_jumps) sweep(sample, groups);
    NewtonSearch(*this, sample).run(groups);
    start_again(groups, 0);
    start_again(singular, 1);
  }

  /// Damped Newton steps while they help, and a sweep when they do not.
  class NewtonSearch final : NewtonSystems {
   public:
    NewtonSearch(LocalSolver& solver, CommonSample& sample)
        : solver_(solver),
          sample_(sample),
          helped_(solver.models.size()),
          sweeps_(helped_.size()) {}

    void run(const Indices& groups) { damped_newton(*this, groups, most_rounds, least_share); }

   private:
    static constexpr int most_rounds = 60;
    static constexpr double least_share = 1e-3;
    static constexpr int most_sweeps = 12;  ///< In the place of steps that did not help.
    /// Steps that help may yet be creeping up on a jump, so each fourth is followed by a sweep.
    static constexpr int rounds_a_sweep = 4;
    static constexpr double noiseless_share = 1e-6;  ///< Of `FieldSlope::tolerance`.

    Linearization& model(Index group) { return solver_.models[group]; }
    bool is_close(Index group) { return model(group).is_near_root(solver_.bounds(), 1, 1); }

    Indices find_steps(const Indices& groups) override {
      const Indices open = those(groups, [&](Index group) {
        const bool stepping = std::exchange(helped_[group], 0) != 0 && !solver_.expect_jumps;
        const double errors = std::max(solver_.tolerance_for(sample_), stepping ? near_enough : 0);
        return model(group).field.is_finite() &&
               !model(group).is_near_root(solver_.bounds(), errors, noiseless_share);
      });
      solver_.differentiate_well(sample_, open);
      return open;
    }

    /// Deuflhard's natural monotonicity test: a step helps if the next, with the same slope, would
    /// be shorter. Lengths are in units of the differences' steps, so theta's units do not matter.
    Indices try_steps(const Indices& groups, double share) override {
      const Indices open = those(groups, [&](Index group) { return model(group).slope.known; });
      const Index size = sample_.shape().theta;
      Matrix points = solver_.thetas(sample_, open);
      for (Index k = 0; k < points.cols(); ++k) {
        const Vector& target = model(open[k]).newton.theta;
        for (Index j = 0; j < size; ++j)
          points(j, k) = target[j] + (1 - share) * (points(j, k) - target[j]);
      }
      const Matrix& h = solver_.evaluate(sample_, open, points, false);
      for (Index k = 0, first = 0; k < points.cols(); first += sample_.rows(open[k++])) {
        Linearization& own = model(open[k]);
        Vector point(size);
        Vector mean(size);
        for (Index j = 0; j < size; ++j) {
          point[j] = points(j, k);
          mean[j] = sample_mean(&h(first, j), sample_.rows(open[k])).mean;
        }
        if (!kernel.are_finite(mean.data(), size)) continue;
        const LinearRoot next = linear_root(solver_.bounds(), own.through(point, mean), point);
        if (next.exists && step_length(own, point, next.theta) <
                               (1 - share / 4) * step_length(own, own.theta, own.newton.theta)) {
          helped_[open[k]] = 1;
          own.theta = std::move(point);
        }
      }
      // Within the noise, a step that is cut to a quarter and still fails is not worth cutting
      // again.
      return those(open, [&](Index group) {
        return helped_[group] == 0 && (share > 0.25 || !is_close(group));
      });
    }

    static double step_length(const Linearization& model, const Vector& from, Vector to) {
      kernel.add_scaled(-1, from.data(), to.data(), to.size());
      return times(model.slope.to_steps, to).norm();
    }

    Indices after_steps(const Indices& open, const Indices& /*stuck*/) override {
      solver_.centre(sample_, those(open, [&](Index group) { return helped_[group] != 0; }));
      const bool due = ++rounds_ % rounds_a_sweep == 0;
      solver_.sweep(sample_, those(open, [&](Index group) {
                      if (!model(group).field.is_finite()) return false;
                      // A move of the other entries may take an entry off its jump.
                      if (helped_[group] != 0) return due || model(group).search.any_jump();
                      return ++sweeps_[group] <= (is_close(group) ? 1 : most_sweeps);
                    }));
      return those(open, [&](Index group) {
        return helped_[group] != 0 || (sweeps_[group] <= most_sweeps && !is_close(group));
      });
    }

    LocalSolver& solver_;
    CommonSample& sample_;
    Indices helped_;  ///< For each group, 1 if its last step did.
    Indices sweeps_;
    int rounds_ = 0;
  };
};

}  // namespace sacpp::detail
