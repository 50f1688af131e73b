#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "sacpp/detail/chaos/assemble.hpp"
#include "sacpp/detail/chaos/entry_fit.hpp"

namespace sacpp::detail {

/// theta(w), its noise and its slope, as all the stages so far show them.
class StagedFit {
 public:
  /// `dependent`: the draws of an inner sample are quasi-random or a chain. `fixed`: the terms to
  /// fit.
  StagedFit(const LearnerSetup& setup, const std::vector<Stage>& stages,
            const std::vector<WarmStart>& starts, bool dependent, Terms fixed)
      : setup_(setup), values_(setup.inputs), fixed_(std::move(fixed)), dependent_(dependent) {
    const Ball* ball = setup.ball();
    for (const Stage& stage : stages) {
      if (ball != nullptr && stage.values.rows() > 0) lambda_ = multiplier_of(stage.forecast.ridge);
    }
    for (int step = 1;; ++step) {
      fit_entries(stages, starts);
      if (ball == nullptr || empty() || step == most_multiplier_steps) break;
      const double norm = coefficient_norm(fits());
      if (meets_radius(lambda_, norm, ball->radius())) break;
      lambda_ = next_multiplier(table_.values, table_.importance, lambda_, norm, ball->radius());
    }
  }

  StagedFit(const StagedFit&) = delete;
  StagedFit& operator=(const StagedFit&) = delete;

  bool empty() const { return table_.rows() == 0; }
  bool ball_is_active() const { return lambda_ > 0; }

  std::vector<WarmStart> warm_starts() const {
    std::vector<WarmStart> all(entries_.size());
    for (Index j = 0; j < length(all); ++j) all[j] = entries_[j]->warm_start();
    return all;
  }

  ScaleModel slope(Index j) const {
    return {setup_.inputs, table_.w, table_.importance, column_of(table_.values.slope, j),
            column_of(table_.values.slope_size, j)};
  }

  /// At the rows of w, for a theta of so many entries.
  Forecast forecast(const RowMatrix& w, Index size) const {
    TermValues values(setup_.inputs);
    values.move_to(w);
    Forecast found;
    found.theta = setup_.first_series(size).at(values);
    for (Matrix* table : {&found.deviation, &found.slope, &found.margin})
      table->setZero(w.rows(), size);
    found.log_slope_variance.setConstant(size, ScaleModel::unreliable);
    found.ridge = empty() ? Vector::Zero(size) : ridge_of(table_.values, lambda_);
    found.is_reliable = !table_.undersized && !table_.jumps && !has_few_events();
    for (Index j = 0; j < length(entries_); ++j) {
      set_column(found.theta, j, entries_[j]->series().at(values).data());
      const Array variance = entries_[j]->variance().at(values);
      for (Index i = 0; i < w.rows(); ++i) found.deviation(i, j) = std::sqrt(variance[i]);
      if (table_.undersized) continue;
      const ScaleModel model = slope(j);
      set_column(found.slope, j, model.at(values).data());
      found.log_slope_variance[j] = model.log_variance();
    }
    if (!empty() && is_bounded(setup_.box())) {
      found.margin = expected_margins(setup_.inputs, table_.w, table_.importance,
                                      table_.sample_size, table_.values, values);
    }
    return found;
  }

  ChaosExpansion expansion() const {
    const std::string failure = why_errors_are_unknown();
    Vector lack_of_fit(length(entries_));
    for (Index j = 0; j < lack_of_fit.size(); ++j) {
      lack_of_fit[j] = failure.empty() ? entries_[j]->warm_start().lack_of_fit : infinity;
    }
    Array weights = table_.importance;
    for (Index i = 0; i < weights.size(); ++i) weights[i] *= table_.sample_size[i];
    ChaosExpansion found = assemble(setup_, fits(), fixed_, weights, lack_of_fit);
    found.warning =
        failure.empty() && fixed_.empty() ? why_unresolved(found.coefficients()) : failure;
    return found;
  }

 private:
  void fit_entries(const std::vector<Stage>& stages, const std::vector<WarmStart>& starts) {
    table_ = PointTable(stages, setup_.options.noise > 0, lambda_);
    entries_.clear();
    if (empty()) return;
    values_.move_to(table_.w);
    for (Index j = 0; j < table_.values.entries(); ++j) {
      entries_.push_back(std::make_unique<EntryFit>(setup_.inputs, table_, values_, j,
                                                    j < length(starts) ? starts[j] : WarmStart(),
                                                    dependent_, fixed_));
    }
  }

  std::vector<const SparseFit*> fits() const {
    std::vector<const SparseFit*> all(entries_.size());
    for (Index j = 0; j < length(all); ++j) all[j] = &entries_[j]->fit();
    return all;
  }

  /// With under 36 events in an inner sample, a Newton step spans so much of a curved tail that it
  /// falls short, and keeps part of the forecast's error. The sample's own root is then the better
  /// value.
  bool has_few_events() const {
    constexpr double least_range = 6;  // The root of the events, as in `FieldSlope::linear_range`.
    return !dependent_ && table_.linear_range >= 0 && table_.linear_range < least_range;
  }

  std::string why_errors_are_unknown() const {
    // Empirical. A few early samples may have no root by chance, but a larger share would hide a
    // region of w that has none.
    constexpr double most_rootless = 0.02;
    if (table_.rootless > most_rootless) {
      return message("the field has no root at about ", std::round(100 * table_.rootless),
                     "% of the values of w tried");
    }
    const bool short_of_terms = length(entries_[0]->fit().terms()) < length(fixed_);
    if (table_.undersized || table_.rows() < Stage::least_points || short_of_terms) {
      return "too few draws to resolve theta(w): run the learner for longer";
    }
    return {};
  }

  std::string why_unresolved(const Matrix& coefficients) const {
    // Empirical. The lack of fit may be 0.15% of the variance. And with one input and 20 terms or
    // more, a jump leaves from 0.4% to 5% of it in the later half of them, which a smooth function
    // does not. Wider limits would warn of more jumps, and of more smooth functions too.
    constexpr double most_share = 1.5e-3;
    constexpr Index long_series = 20;
    constexpr double least_tail = 4e-3;
    constexpr double most_tail = 0.05;
    const Index n = coefficients.rows();
    for (Index j = 0; j < length(entries_); ++j) {
      const auto last_squares = [&](Index count) {
        const double* first = &coefficients(0, j) + n - count;
        return kernel.dot(first, first, count);
      };
      const double lack_of_fit = entries_[j]->warm_start().lack_of_fit;
      const double share = lack_of_fit / (lack_of_fit + last_squares(n - 1));
      if (share > most_share) {
        return message("the basis is not resolving theta(w): ", std::round(1e4 * share) / 100,
                       "% of its variance is unexplained. It may have a jump, or need more draws");
      }
      const double tail = last_squares(n / 2) / last_squares(n - 1);
      if (setup_.inputs.size() == 1 && n >= long_series && tail > least_tail && tail < most_tail) {
        return "the basis is not resolving theta(w): its coefficients decay slowly, as at a jump";
      }
    }
    return {};
  }

  const LearnerSetup& setup_;
  PointTable table_;
  TermValues values_;
  Terms fixed_;
  bool dependent_;
  double lambda_ = 0;  ///< A ball's multiplier.
  std::vector<std::unique_ptr<EntryFit>> entries_;
};

}  // namespace sacpp::detail
