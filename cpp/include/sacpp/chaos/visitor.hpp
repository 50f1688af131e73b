#pragma once

#include <numeric>
#include <optional>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/chaos/stage.hpp"
#include "sacpp/roots/local_solver.hpp"

namespace sacpp {

/// Turns the draws of visits to a stage's nodes into Newton values. It holds only work space.
class Visitor {
 public:
  /// Group g of the trial is a visit to nodes[g]. The stage changes only once all have succeeded.
  void visit(const LearnerSetup& setup, Trial& trial, const Indices& nodes, Stage& stage) {
    if (nodes.empty()) return;
    const Index size = trial.shape().theta;
    Limits limits = setup.limits(size);
    if (!solver_ || !(solver_->limits() == limits)) solver_.emplace(std::move(limits));
    std::vector<Linearization>& models = solver_->models;
    if (models.size() < nodes.size()) models.resize(nodes.size());
    solver_->settings = {trial.serial() ? 3.0 : 2.0, 2.5,
                         trial.serial() || setup.options.noise > 0};
    Indices groups(nodes.size());
    std::iota(groups.begin(), groups.end(), 0);
    for (const Index g : groups) start(stage, nodes[g], trial, models[g]);
    if (!stage.forecast.is_sound) {
      solver_->expect_search(
          trial, those(groups, [&](Index g) { return stage.forecast.deviation(nodes[g], 0) > 0; }));
    }
    solver_->centre(trial, groups);
    const Indices outside = those(groups, [&](Index g) { return !all_finite(models[g].mean); });
    if (!outside.empty()) start_afresh(setup, trial, outside, stage.forecast.knew > 0);
    solver_->settle(trial, groups);
    if (stage.forecast.knew > 0)
      retry(setup, trial, those(groups, [&](Index g) { return models[g].failed; }));
    for (const Index g : groups) {
      // A chain counts as deep enough once a visit spans some forty of its memories.
      const double mixing =
          trial.serial() ? static_cast<double>(trial.rows(g)) / models[g].inflation / 13 : infinity;
      if (setup.options.noise > 0 && size == 1 && models[g].sloped && !models[g].any_pinned())
        straighten(models[g]);
      // Quasi-random draws give a slope of their own that is better than any forecast.
      stage.record(nodes[g], models[g], mixing, setup.options.noise == 0);
    }
  }

 private:
  void start(const Stage& stage, Index k, const Trial& trial, Linearization& model) {
    const Forecast& forecast = stage.forecast;
    anchor_ = solver_->limits().clip(forecast.anchor.row(k).transpose());
    const double width =
        solver_->settings.width / std::sqrt(static_cast<double>(stage.nodes[k].size));
    probes_.setZero(anchor_.size(), anchor_.size());
    for (Index j = 0; j < anchor_.size(); ++j) {
      probes_(j, j) = width * forecast.deviation(k, j);
      if (!(probes_(j, j) > 0)) probes_(j, j) = blind_probes(anchor_.segment<1>(j))(0, 0);
    }
    // Where the forecast has the slope well, a few nodes keep it up to date.
    const bool known = anchor_.size() == 1 && forecast.scatter[0] < 0.01 && stage.count() >= 48 &&
                       (trial.serial() || !solver_->settings.contrast);
    const bool spot_check = k == 0 || scramble(k) % (trial.serial() ? 3 : 5) == 0;
    model.restart(anchor_, probes_, !known || spot_check);
    model.is_guess = !forecast.is_sound;
  }

  /// Makes the Newton step one of second order. Quasi-random draws are so precise that the step is
  /// mostly the anchor's error, whose square would show as a bias. With independent draws the step
  /// is mostly noise, and this would add one.
  static void straighten(Linearization& model) {
    const double gain = model.inverse(0, 0);
    model.controlled[0] *=
        1 + std::clamp(model.curvature * gain * gain * model.controlled[0] / 2, -0.5, 0.5);
  }

  void restart_at_theta0(const LearnerSetup& setup, Trial& trial, const Indices& groups) {
    anchor_ = solver_->limits().clip(
        setup.first_series(trial.shape().theta).coefficients.row(0).transpose());
    for (const Index g : groups) solver_->models[g].restart(anchor_, blind_probes(anchor_));
    solver_->centre(trial, groups);
  }

  /// A fitted anchor may lie across a pole from the root.
  void retry(const LearnerSetup& setup, Trial& trial, const Indices& groups) {
    if (groups.empty()) return;
    restart_at_theta0(setup, trial, groups);
    solver_->solve(trial, groups);
  }

  /// A fitted anchor may stray outside the field's domain, where theta0 does not.
  void start_afresh(const LearnerSetup& setup, Trial& trial, const Indices& groups, bool fitted) {
    std::vector<Linearization>& models = solver_->models;
    const Vector strayed = models[groups[0]].theta;
    if (fitted) restart_at_theta0(setup, trial, groups);
    for (const Index g : groups) {
      models[g].is_guess = true;
      if (!all_finite(models[g].mean)) throw_not_finite(strayed);
    }
  }

  std::optional<LocalSolver> solver_;
  Vector anchor_;
  Matrix probes_;
};

}  // namespace sacpp
