#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sacpp/chaos/node_table.hpp"
#include "sacpp/chaos/scale_model.hpp"

namespace sacpp {

/// What one fit of an entry of theta hands to the next.
struct FitMemory {
  Terms terms;
  double misfit = 0;     ///< The mean square that neither the terms nor the noise explain.
  bool crowded = false;  ///< The misfit exceeds a node's noise: more nodes help more than draws.

  template <class Archive>
  void serialize(Archive& archive) {
    archive("terms", terms)("misfit", misfit)("crowded", crowded);
    archive.expect(misfit >= 0);
  }
};

/// One entry of theta as a function of w, from the Newton values of a table of nodes.
class EntryFit {
 public:
  ScaleModel variance;  ///< Of a value from one draw.
  FitMemory memory;

  /// `dependent`: the draws of a visit are quasi-random or a chain. `fixed`: the terms to fit.
  EntryFit(const Inputs& inputs, const NodeTable& table, TermValues& values, Index entry,
           const FitMemory& before, bool dependent, const Terms& fixed)
      : memory(before) {
    measure_noise(inputs, table, values, entry, dependent);
    for (int pass = 0; pass < 3; ++pass) {
      // The terms left out are large where the importance is small. Weighing a little by it keeps
      // the fit near the projection under the inputs' law, whatever the noise.
      const Array spread = noise_ + (memory.misfit + 0.1 * level_) / table.importance;
      const double least = spread.maxCoeff() > 0 ? 0 : 1;
      Array weights =
          table.discount / (spread + least / table.importance + 1e-12 * spread.minCoeff() + 1e-300);
      weights /= weights.maxCoeff();
      weights = weights.max(1e-250);
      SparseFit::Settings settings;
      settings.noise = (weights * own_.max(noise_)).sum() / weights.sum();
      if (!fixed.empty()) settings = {length(fixed), 0, infinity, true};
      fit_.emplace(inputs, values, table.value.col(entry), weights, table.importance,
                   fixed.empty() ? memory.terms : fixed, settings);
      memory.terms = fit_->chosen();
      const double assumed = memory.misfit;
      measure_misfit(table);
      if (level_.maxCoeff() == 0 ||
          std::abs(memory.misfit - assumed) <=
              0.7 * (level_.minCoeff() + std::max(assumed, memory.misfit)))
        break;
    }
    fit_->shrink_in();
  }

  const SparseFit& fit() const { return *fit_; }
  Series series() const { return {fit_->terms(), fit_->coefficients()}; }

 private:
  /// A node's own variance moves with its value, so weights take a smooth model of it instead,
  /// scaled to each stage.
  void measure_noise(const Inputs& inputs, const NodeTable& table, TermValues& values, Index entry,
                     bool dependent) {
    const Array per_draw = table.variance.col(entry).array() * table.size;
    variance = ScaleModel(inputs, table.w, table.importance,
                          (per_draw > 0).select(per_draw, per_draw.mean()), table.size.min(50));
    noise_ = variance.at(values) / (table.size * table.visits);
    own_ = (dependent ? table.contrast : table.variance).col(entry).array() / table.visits;
    level_.setZero(table.rows());
    if (noise_.maxCoeff() == 0) return;
    const Array pull = table.importance * table.size * table.discount;
    double factor = (pull * own_).sum() / (pull * noise_).sum();
    for (std::size_t k = 0; k < table.stages.size(); ++k) {
      const auto part = [&](auto& column) {
        return column.segment(table.stages[k].first, table.stages[k].count);
      };
      const double mass = part(table.importance).sum();
      const double modelled = (part(table.importance) * part(noise_)).sum();
      if (dependent) {
        // A stage of few nodes leans on the one before.
        const double own = (part(table.importance) * part(own_)).sum() / modelled;
        const auto count = static_cast<double>(table.stages[k].count);
        factor += (k == 0 ? 1 : count / (count + 8)) * (own - factor);
        factor = std::max(factor, 0.2 / part(table.size).mean());
      }
      part(noise_) *= factor;
      part(level_).setConstant(factor * modelled / mass);
    }
    if (dependent) own_ = noise_;
  }

  void measure_misfit(const NodeTable& table) {
    const auto rows = static_cast<double>(table.rows());
    const double spare = std::max(rows - static_cast<double>(length(fit_->terms())), 1.0);
    const Array trouble = level_ + memory.misfit;
    Array weights = table.importance * table.discount;
    if (trouble.minCoeff() > 0) weights *= (trouble.minCoeff() / trouble).square();
    weights /= weights.sum();
    const double noise = (weights * own_).sum();
    const double excess = (weights * fit_->residuals().square()).sum() * rows / spare - noise;
    const double error = std::sqrt(2 * rows / spare) * (weights * own_.max(noise_)).matrix().norm();
    const double rounding =
        1e-17 * fit_->coefficients().tail(length(fit_->terms()) - 1).squaredNorm() +
        std::pow(100 * epsilon * fit_->coefficients()[0], 2);
    // The noise is itself an estimate, and a rough one from few nodes.
    const double doubt = 0.25 * noise + 4 * error * (1 + 40 / spare);
    memory.misfit = excess > doubt + rounding ? excess : 0;
    memory.crowded = memory.misfit > noise;
  }

  Array noise_;  ///< The modelled variance of each value.
  Array own_;    ///< An unbiased estimate of it.
  Array level_;  ///< Its mean over the node's stage.
  std::optional<SparseFit> fit_;
};

}  // namespace sacpp
