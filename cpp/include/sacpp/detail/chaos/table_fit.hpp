#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sacpp/detail/chaos/column_fit.hpp"
#include "sacpp/detail/chaos/near_repeats.hpp"
#include "sacpp/detail/chaos/pooled_solver.hpp"
#include "sacpp/detail/chaos/posterior_fit.hpp"
#include "sacpp/detail/chaos/run_table.hpp"
#include "sacpp/detail/chaos/stairs.hpp"
#include "sacpp/detail/chaos/table_checks.hpp"

namespace sacpp::detail {

/// Fits the columns of a table of runs.
class TableFit {
 public:
  /// Fewer runs say too little of their own error.
  static constexpr Index least_runs = 10;

  TableFit(const Inputs& inputs, const RunTable& table)
      : setup_{inputs, {}, {}, {}}, table_(table), values_(inputs) {
    values_.move_to(table.w);
    constexpr Index most_levels = 32;  // A series that needs more is short of terms anyway.
    for (Index j = 0; j < inputs.size(); ++j) {
      const Index levels = table.distinct_values(j, most_levels);
      const bool has_more =
          levels < inputs[j].max_terms() && !std::holds_alternative<OwnBasis>(inputs.bases()[j]);
      if (has_more && levels > 1 && levels <= most_levels && levels < table.rows())
        grids_.push_back({static_cast<int>(j), static_cast<int>(levels - 1)});
    }
  }

  /// Whether the runs have no noise, and are at every value that discrete inputs can take.
  bool is_complete() const {
    return (table_.noise == Noise::none || table_.had_copies) &&
           has_values(setup_.inputs, table_.rows());
  }

  /// The mean of y. If it is noisy and `weighs`, the runs are weighed by a model of the variance.
  ColumnFit mean_of(const Array& y, bool weighs) {
    const Array ones = Array::Constant(y.size(), 1);
    if (is_complete()) return interpolation(y, normalised(ones));
    std::optional<PosteriorFit> fit;  // One at a time, since each may take 512 MB.
    fit.emplace(setup_.inputs, values_, y, ones, false);
    const bool noisy =
        table_.noise == Noise::unknown
            ? !fit->is_short_of_terms() && !table_.are_smooth(fit->residuals(), fit->series().terms)
            : table_.noise == Noise::present && !fit->is_exact();
    if (!noisy) {
      ColumnFit found = result(*fit, y, false, 0);
      const double events = rare_departures(y);
      if (events > 0 && events < least_events && !fit->is_exact())
        found.distrust(too_rare(events, static_cast<double>(y.size())));
      return found;
    }
    fit.emplace(setup_.inputs, values_, y, ones, true);
    ColumnFit found = result(*fit, y, true, 0);
    fit.reset();
    if (!weighs) return found;
    std::vector<ColumnFit> weighted = roots_of(BuiltIn<fields::Mean>(), y.data(), 1, false);
    if (weighted[0].series.coefficients.hasNaN()) return found;
    weighted[0].loo_error = found.loo_error;
    weighted[0].variance = found.variance;
    return std::move(weighted[0]);
  }

  /// The root of a field, whose draws have so many entries. `PooledSolver` gives each run a Newton
  /// value and a weight, and those are fitted: if `guided`, beside a multiple of the draws' mean.
  std::vector<ColumnFit> roots_of(const Field& field, const double* x, Index width, bool guided) {
    const Index count = table_.rows();
    const Shape shape{field.size(width), width, 0, table_.w.cols()};
    require(shape.theta >= 1 && shape.theta <= most_measured_entries, "theta can have 1 to ",
            most_measured_entries, " entries with this field, got ", shape.theta);
    Runs runs(count);
    for (Index i = 0; i < count; ++i) runs[i] = {nullptr, &table_.w(i, 0), x + i * width, 1};
    KeptDraws draws(field, shape, std::move(runs), std::vector<double>(count, 1));
    const Terms chosen;
    const PooledSolver solver(
        setup_, draws, false, chosen,
        width == 1 ? PooledSolver::AtAtom::smooth : PooledSolver::AtAtom::stop);
    const double range = solver.linear_range * std::sqrt(static_cast<double>(count));
    std::vector<ColumnFit> found(shape.theta);
    for (Index j = 0; j < shape.theta; ++j) {
      if (solver.values().rows() == 0 || !all_finite(solver.values().value)) {
        found[j] = {{{Term()}, Matrix::Constant(1, 1, undefined)},
                    {Matrix(1, 0), infinity},
                    undefined,
                    undefined,
                    true,
                    unsolved};
        continue;
      }
      const Array z = column_of(solver.values().value, j);
      const Array& weights = solver.weights(j);
      Array rest = z;
      std::optional<ColumnFit> guide;
      if (guided) guide = take_multiple_of_mean(weights, rest);
      const PosteriorFit fit(setup_.inputs, values_, rest, weights, true);
      found[j] = result(fit, z, true, range > 0 ? slope_noise(range) : 0);
      if (guide) found[j].add(*guide);
      // Unequal weights let the fit be off where they are small, which the plain mean shows.
      found[j].allow_for_shift(sum_of(found[j].residuals) / static_cast<double>(count));
      if (range > 0) {
        // The Newton steps start from this very fit, and cannot miss by more than it does.
        const double squared_error = found[j].squared_error();
        const double deviation = std::sqrt(dot(weights, column_of(solver.values().variance, j)));
        const double bias = newton_bias(squared_error, solver.linear_range, deviation);
        if (deviation > 0) found[j].allow_for_shift(std::min(bias, std::sqrt(squared_error)));
      }
      if (solver.met_atom) allow_for_stairs(z, found[j]);
      Array pulls = fit.residuals();
      for (Index i = 0; i < count; ++i) pulls[i] *= weights[i];
      const double events = rare_events(pulls);
      found[j].variance = weighted_variance(z, weights);
      if (events < least_events) found[j].distrust(too_rare(events, static_cast<double>(count)));
      found[j].distrust(range == 0 ? unsolved : why_too_heavy(solver.tails[j]));
    }
    return found;
  }

 private:
  static constexpr const char* unsolved =
      "the runs do not settle theta(w): they are too few in its tail, or its root is at a jump of "
      "their law, as a quantile of a few distinct values is";

  /// The draws' mean m(w) is known far better than a quantile in their tail, and often has much of
  /// its shape. This takes b m(w) from z and returns it, where b is the regression of z on m,
  /// shrunk as James and Stein do. The rest of z keeps whatever that misses.
  std::optional<ColumnFit> take_multiple_of_mean(const Array& weights, Array& z) {
    constexpr double significant = 2;  // Standard errors. A smaller b is taken as 0.
    const Array x = table_.column(0);
    const PosteriorFit fit(setup_.inputs, values_, x, weights, true);
    Array mean = fit.residuals();
    for (Index i = 0; i < x.size(); ++i) mean[i] = x[i] - mean[i];
    const double centre = dot(weights, mean), level = dot(weights, z);
    double squares = 0, products = 0, noise = 0;
    for (Index i = 0; i < x.size(); ++i) {
      mean[i] -= centre;
      squares += weights[i] * mean[i] * mean[i];
      products += weights[i] * mean[i] * (z[i] - level);
    }
    for (Index i = 0; i < x.size(); ++i)
      noise += std::pow(weights[i] * mean[i] * (z[i] - level - products / squares * mean[i]), 2);
    noise *= significant * significant;
    if (!(products * products > noise)) return {};
    const double multiple = (products - noise / products) / squares;
    ColumnFit found = result(fit, x, true, 0);
    found.series.coefficients(0, 0) -= centre;
    found.series.coefficients *= multiple;
    found.errors.factor *= multiple;
    for (Index i = 0; i < found.errors.factor.cols(); ++i) found.errors.factor(0, i) = 0;
    found.errors.lack_of_fit *= multiple * multiple;
    // A mean that is more error than shape is no guide.
    if (2 * found.squared_error() > multiple * multiple * squares) return {};
    kernel.add_scaled(-multiple, mean.data(), z.data(), z.size());
    return found;
  }

  /// Over a few stairs, the mean may be missed by as much as theta(w) is.
  void allow_for_stairs(Array values, ColumnFit& fit) const {
    kernel.add_scaled(-1, fit.residuals.data(), values.data(), values.size());
    const double missed = squared_miss_of_stairs(table_.column(0), values);
    if (missed == infinity) return fit.distrust(unsolved);
    fit.errors.lack_of_fit += missed;
    fit.allow_for_shift(std::sqrt(missed));
  }

  /// How many values differ from the rest, if three quarters or more are equal.
  static double rare_departures(Array y) {
    std::sort(y.begin(), y.end());
    const Index others = y.size() - std::count(y.begin(), y.end(), y[y.size() / 2]);
    return 4 * others <= y.size() ? static_cast<double>(others) : infinity;
  }

  static double weighted_variance(Array y, const Array& weights) {
    const double first = y[0];
    for (double& value : y) value -= first;
    const double mean = dot(weights, y);
    for (double& value : y) value = (value - mean) * (value - mean);
    return dot(weights, y);
  }

  ColumnFit result(const PosteriorFit& fit, const Array& y, bool noisy, double more_noise) const {
    ColumnFit found{fit.series(),    noisy ? fit.noisy_errors(more_noise) : fit.exact_errors(),
                    fit.loo_error(), weighted_variance(y, normalised(Array::Constant(y.size(), 1))),
                    noisy,           {},
                    fit.residuals()};
    if (noisy) {
      // The prior expects a smooth function, so its own errors are too small for a rough one.
      const NearRepeats cells(table_.w, found.series, fit.used_dof(), found.residuals,
                              fit.weights());
      found.errors.lack_of_fit = std::max(found.errors.lack_of_fit, cells.plausible());
      // Beyond the runs a series mostly errs to one side. The bound is Cauchy and Schwarz's.
      found.allow_for_shift(std::sqrt(share_beyond_runs() * fit.error_beyond_runs()));
    }
    for (const Factor& highest : grids_) allow_for_grid(highest, found);
    if (y.size() < least_runs) {
      found.distrust(
          message("too few runs to tell the error: ", y.size(), ", of at least ", least_runs));
    }
    return found;
  }

  /// The chance that a new point passes all n runs in an unbounded input: 1 / (n + 1) an end.
  double share_beyond_runs() const {
    double ends = 0;
    for (Index j = 0; j < setup_.inputs.size(); ++j) ends += setup_.inputs[j].bounded() ? 0 : 2;
    return std::min(ends / static_cast<double>(table_.rows() + 1), 1.0);
  }

  /// Runs at k of an input's values show it only to the degree k - 1, and no residual shows what
  /// the others hold. That is taken to be as large as the terms of the `highest` degree. It
  /// may move the mean too.
  static void allow_for_grid(const Factor& highest, ColumnFit& fit) {
    constexpr double most_unseen = 0.01;  // Of the variance. More is no guide to the rest.
    constexpr double significant = 4;     // A square of two standard errors.
    const Vector variances = row_squares(fit.errors.factor);
    double unseen = 0, noise = 0, all = 0;
    for (Index k = 1; k < length(fit.series.terms); ++k) {
      const double square = fit.series.coefficients(k, 0) * fit.series.coefficients(k, 0);
      all += square;
      if (degree_in(fit.series.terms[k], highest.input) >= highest.degree)
        unseen += square, noise += variances[k];
    }
    fit.allow_for_shift(std::sqrt(unseen));
    fit.errors.lack_of_fit += unseen;
    fit.loo_error += unseen;
    if (!(unseen > most_unseen * all && unseen > significant * noise)) return;
    fit.distrust(message("the runs hold only ", highest.degree + 1, " values of input w[",
                         highest.input, "], too few to tell theta(w) at its others"));
  }

  ColumnFit interpolation(const Array& y, const Array& weights) {
    TermRegression fit(values_, y, weights);
    fit.take(fit.candidates(first_terms(setup_.inputs, y.size())), first_indices(y.size()));
    return {{fit.terms(), fit.coefficients()},
            {Matrix(y.size(), 0), 0},
            0,
            weighted_variance(y, weights),
            false,
            {}};
  }

  LearnerSetup setup_;
  const RunTable& table_;
  TermValues values_;
  std::vector<Factor> grids_;  ///< The highest degree that the runs show, where they repeat values.
};

}  // namespace sacpp::detail
