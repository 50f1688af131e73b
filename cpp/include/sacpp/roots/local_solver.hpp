#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/roots/prober.hpp"
#include "sacpp/roots/sieve.hpp"

namespace sacpp {

template <class Test>
Indices those(Indices groups, const Test& test) {
  groups.erase(std::remove_if(groups.begin(), groups.end(), std::not_fn(test)), groups.end());
  return groups;
}

/// Brings each group of a trial to a point from which one Newton step reaches its root. That is
/// the point it starts at, if its draws find that plausible: the step is then unbiased. Otherwise
/// the group's own root is sought, by brackets along each coordinate and damped Newton steps.
class LocalSolver : public Prober {
 public:
  using Prober::Prober;

  bool expect_atoms = false;

  /// Readies groups for a search from a good start, which seldom goes beyond a few probes.
  void expect_search(Trial& trial, const Indices& groups) {
    sift(trial, groups, [&](Index group) {
      const double start = models[group].theta[0];
      const double reach = 3.5 * models[group].probes(0, 0);
      return std::array{std::max(start - reach, limits().low[0]), start,
                        std::min(start + reach, limits().high[0])};
    });
  }

  /// The groups must be centred. Slopes are measured where wanted, and wherever theta moves.
  void settle(Trial& trial, const Indices& groups) {
    const auto doubtful = [&](Index group) {
      const Linearization& model = models[group];
      const Index exact = (model.error.array() == 0).count();
      return expect_atoms || model.is_guess || exact == model.error.size() ||
             (model.error.array() > 0 && model.mean.array().abs() > plausible * model.error.array())
                 .any();
    };
    const Indices measured = those(groups, [&](Index group) {
      return !doubtful(group) &&
             (models[group].wants_slope || (models[group].error.array() == 0).any());
    });
    slopes(trial, measured);
    solve(trial, those(groups, [&](Index group) {
            const Linearization& model = models[group];
            const bool flat = (!model.sloped || model.bent) &&
                              std::binary_search(measured.begin(), measured.end(), group);
            return doubtful(group) || flat || !model.is_near_root(plausible, 1);
          }));
  }

  /// Moves centred groups to their own roots, and measures them there.
  void solve(Trial& trial, const Indices& groups) {
    if (groups.empty()) return;
    const bool scalar = trial.shape().theta == 1;
    for (const Index group : groups)
      models[group].solved = true, models[group].reuses_exact = false;
    if (scalar) {
      sweep(trial, groups);
    } else {
      solve_vectors(trial, groups);
    }
    sound_slopes(trial, those(groups, [&](Index group) {
                   Linearization& model = models[group];
                   model.failed = !all_finite(model.mean) || (scalar && model.any(Bracket::none));
                   // With no noise, a bracket is exact already.
                   model.sloped = scalar && trial.size(group) == 1 && trial.shape().w > 0;
                   model.inverse.setZero(1, 1);
                   return !model.failed && !model.sloped;
                 }));
    for (const Index group : groups) {
      Linearization& model = models[group];
      model.failed =
          model.failed || !model.sloped || (!scalar && !model.is_near_root(plausible, 1));
    }
  }

  /// The error of a coordinate at an atom: half the way to where the mean is two errors from zero.
  double atom_error(Trial& trial, Index group, Index j) {
    const Linearization& model = models[group];
    Vector point = model.theta;
    const auto read_at = [&](double value) {
      point[j] = value;
      Reading found;
      look(
          trial, {group}, false, [&](Index /*group*/) -> const Vector& { return point; },
          [&](Index /*group*/, const auto& h) {
            found = reading<false>(trial, group, h.col(j).data());
          });
      return found;
    };
    const double error =
        std::max(model.error[j], read_at(std::nextafter(model.theta[j], -infinity)).error);
    double farthest = 0;
    for (const double shift : {-2 * error, 2 * error}) {
      Bracket bracket(model.theta[j], {model.mean[j] + shift, 0, 0}, model.probes.row(j).norm(),
                      {limits().low[j], limits().high[j], 0, 200, true});
      while (!bracket.done()) bracket.tell({read_at(bracket.next()).mean + shift, 0, 0});
      farthest = std::max(farthest, std::abs(bracket.answer() - model.theta[j]));
    }
    return farthest / 2;
  }

 private:
  static constexpr double plausible = 4;

  /// How near to zero a search must come, in standard errors. A chain pays for each evaluation.
  static double tolerance(const Trial& trial) { return trial.serial() ? 1.5 : 1e-3; }

  /// Halves and control variates need every row of H.
  void sift(Trial& trial, const Indices& groups, const Sieve::Windows& windows) {
    const Shape& shape = trial.shape();
    if (shape.theta > 1 || shape.controls > 0 || settings.contrast || trial.serial()) return;
    const auto is_large = [&](Index group) {
      return trial.rows(group) >= Sieve::least_rows && trial.set_aside(group).count == 0;
    };
    sieve_.sift(trial, those(groups, is_large), windows);
  }

  /// Along the axes, noise or curvature swamps an ill-conditioned slope. So the probes turn
  /// along the axes of the root's own uncertainty, until their responses are well apart.
  void sound_slopes(Trial& trial, Indices open) {
    for (int pass = 0; pass < 8 && !open.empty(); ++pass) {
      slopes(trial, open);
      open = those(open, [&](Index group) {
        Linearization& model = models[group];
        if (model.theta.size() == 1 || !model.sloped || trial.serial() || model.any_pinned() ||
            (model.error.array() == 0).any()) {
          return false;
        }
        const Matrix whitener = model.whitener();
        const double strain =
            (2 * settings.width * model.decoder * whitener).colwise().squaredNorm().mean();
        const bool singular = (whitener.diagonal().array() < 1e-5 * model.error.array()).any();
        if (singular || strain < std::clamp(model.support.minCoeff() / 10, 6.0, 100.0))
          return false;
        model.probes = settings.width * model.inverse * whitener;
        return true;
      });
    }
  }

  /// Solves each row of H in its own coordinate, in turn.
  void sweep(Trial& trial, const Indices& groups) {
    if (groups.empty()) return;
    std::vector<std::optional<Bracket>> brackets(models.size());
    Vector point;
    for (Index j = 0; j < trial.shape().theta; ++j) {
      const Bracket::Settings options{limits().low[j], limits().high[j], tolerance(trial),
                                      trial.serial() ? 40 : 400, expect_atoms};
      const auto begin = [&](Index group, const Reading& found) {
        const Linearization& model = models[group];
        brackets[group].emplace(model.theta[j], found, model.probes.row(j).norm(), options);
      };
      const auto next = [&](Index group) -> const Vector& {
        point = models[group].theta;
        if (brackets[group]) point[j] = brackets[group]->next();
        return point;
      };
      for (const Index group : groups) {
        brackets[group].reset();
        const Linearization& model = models[group];
        if (j > 0) continue;
        if (trial.serial() || trial.size(group) == 1) {
          begin(group, {model.mean[0], model.error[0], 0});
        } else if (!std::isnan(model.first_row.mean)) {
          begin(group, model.first_row);
        }
      }
      const auto unfinished = [&](Index group) {
        return !brackets[group] || !brackets[group]->done();
      };
      Indices open = those(groups, unfinished);
      for (int round = 1; !open.empty(); ++round, open = those(std::move(open), unfinished)) {
        if (round == 12) {  // A search this long is closing in on an atom, digit by digit.
          sift(trial, those(open, [&](Index group) { return brackets[group]->is_bracketed(); }),
               [&](Index group) {
                 const Bracket& bracket = *brackets[group];
                 return std::array{bracket.low(), bracket.next(), bracket.high()};
               });
        }
        look(trial, open, false, next, [&](Index group, const auto& h) {
          const Reading found = reading<true>(trial, group, h.col(j).data());
          brackets[group] ? brackets[group]->tell(found) : begin(group, found);
        });
      }
      for (const Index group : groups) {
        models[group].theta[j] = brackets[group]->answer();
        models[group].outcomes[j] = brackets[group]->outcome();
        const double length = settings.width * brackets[group]->unit();
        if (brackets[group]->outcome() == Bracket::root && length > 0 &&
            models[group].probes.isDiagonal(0))
          models[group].probes(j, j) = length;
        if (brackets[group]->outcome() != Bracket::atom) continue;
        models[group].margin = std::min(models[group].margin, brackets[group]->margin());
        const double events = brackets[group]->rarity() * static_cast<double>(trial.size(group));
        models[group].atom_depth = std::min(models[group].atom_depth, std::sqrt(events));
      }
    }
    centre(trial, groups);
  }

  /// Newton steps first, since they stay near the start. But they can run off to where the field
  /// fades, as a score does at a large variance; the search then starts again with a sweep.
  void solve_vectors(Trial& trial, const Indices& groups) {
    std::vector<std::pair<Vector, Matrix>> starts(models.size());
    for (const Index group : groups) starts[group] = {models[group].theta, models[group].probes};
    if (expect_atoms) sweep(trial, groups);
    iterate(trial, groups);
    const Indices lost = those(groups, [&](Index group) {
      return !expect_atoms && !models[group].is_near_root(plausible, 1);
    });
    for (const Index group : lost) {
      models[group].restart(starts[group].first, starts[group].second);
      models[group].solved = true;
    }
    centre(trial, lost);
    sweep(trial, lost);
    iterate(trial, lost);
  }

  /// Newton steps while they help, and a sweep when they do not.
  void iterate(Trial& trial, Indices open) {
    std::vector<int> sweeps(models.size(), 0);
    std::vector<bool> helped(models.size(), false);
    const auto unfinished = [&](Index group) {
      const Linearization& model = models[group];
      // An indicator comes no nearer than one draw, and the caller's Newton step does the rest.
      const double errors = std::max(tolerance(trial), helped[group] && !expect_atoms ? 0.2 : 0);
      return all_finite(model.mean) && !model.is_near_root(errors, 1e-6);
    };
    const auto is_close = [&](Index group) { return models[group].is_near_root(1, 1); };
    for (int round = 0; round < 60; ++round) {
      open = those(open, unfinished);
      if (open.empty()) return;
      sound_slopes(trial, open);
      helped = damped_steps(trial, open);
      // A step that helps little is creeping up on an atom or a bound. A move may release a pin.
      const Indices stuck = those(open, [&](Index group) {
        return all_finite(models[group].mean) &&
               (helped[group] ? round % 4 == 3 || models[group].any_pinned()
                              : ++sweeps[group] <= (is_close(group) ? 1 : 12));
      });
      sweep(trial, stuck);
      open = those(open, [&](Index group) {
        return helped[group] || (sweeps[group] <= 12 && !is_close(group));
      });
    }
  }

  /// Shortens each Newton step until the next one would be shorter, in the frame of the probes.
  std::vector<bool> damped_steps(Trial& trial, const Indices& groups) {
    std::vector<bool> helped(models.size(), false);
    Indices open = those(groups, [&](Index group) { return models[group].sloped; });
    Vector point;
    for (double share = 1; share > 1e-3 && !open.empty(); share /= share < 0.3 ? 4 : 2) {
      const auto target = [&](Index group) -> const Vector& {
        const Linearization& model = models[group];
        return point = limits().clip(model.theta - share * (model.inverse * model.mean));
      };
      look(trial, open, false, target, [&](Index group, const auto& h) {
        Linearization& model = models[group];
        const auto distance = [&](Vector mean) {
          for (Index j = 0; j < mean.size(); ++j) mean[j] *= static_cast<double>(!model.pinned(j));
          return (model.decoder * mean).norm();
        };
        Vector mean(h.cols());
        for (Index j = 0; j < h.cols(); ++j) mean[j] = read<false>(h.col(j).data(), h.rows()).mean;
        helped[group] = distance(std::move(mean)) < (1 - share / 4) * distance(model.mean);
        if (helped[group]) model.theta = target(group);
      });
      open = those(open, [&](Index group) {
        return !helped[group] && (share > 0.3 || !models[group].is_near_root(1, 1));
      });
    }
    centre(trial, those(groups, [&](Index group) { return helped[group]; }));
    return helped;
  }

  Sieve sieve_;
};

}  // namespace sacpp
