#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/diagnosis.hpp"
#include "sacpp/detail/chaos/kept_draws.hpp"
#include "sacpp/detail/chaos/scale_model.hpp"
#include "sacpp/detail/roots/linearization.hpp"

namespace sacpp::detail {

/// The slope and the noise of the field around theta, at the points of the kept draws. A point may
/// hold a single draw, so both are smooth models. The slope is A(w) = diag(a(w)) C, with ones on
/// the diagonal of C.
class PooledModel {
 public:
  Matrix theta;        ///< A row a point.
  PointValues values;  ///< Of one draw: `slope` is a(w), and `variance` that of a Newton step.

  /// `exact`: the draws have no noise.
  PooledModel(const Inputs& inputs, KeptDraws& draws, TermValues& table, bool exact)
      : inputs_(inputs), draws_(draws), table_(table), exact_(exact), rows_(entries()) {}

  /// Whether some row of H moves in steps, as an indicator does.
  bool has_steps() const {
    return std::any_of(rows_.begin(), rows_.end(), [](const Row& row) { return row.is_stepped; });
  }

  /// Those of the regression of entry j. They sum to 1.
  const Array& weights(Index j) const { return rows_[j].weights; }

  /// Of one draw, as in `FieldSlope`.
  double linear_range() const { return std::max(range_, 1.0) / std::sqrt(count()); }

  /// Starts from a `common_shift`. Returns the deviation that one draw gives it.
  Vector start_at(const Linearization& root) {
    values.reset(points(), entries());
    values.value = theta = draws_.shifted(root.theta.data());
    Vector deviations = sandwich_errors(root.newton.inverse, root.field.covariance);
    deviations *= std::sqrt(count());
    for (Index j = 0; j < entries(); ++j) {
      for (Index i = 0; i < points(); ++i) {
        values.slope(i, j) = root.slope.matrix(j, j) / draws_.unit(i, j);
        values.variance(i, j) = std::pow(deviations[j] * draws_.unit(i, j), 2);
      }
      weigh(j);
    }
    return deviations;
  }

  /// Updates A(w) from steps of a few standard errors, and returns whether its level stayed about
  /// the same. An indicator changes in so few draws there that they show only that level, so its
  /// a(w) keeps its shape unless it is to `reshape`. The fit has so many `terms`.
  bool measure_slope(bool reshape, const std::vector<Terms>& terms) {
    constexpr double most_change = 4;  // Of the level in a round, since a step may see no draw.
    constexpr double same = 1.5;       // A change that the noise of ten draws often makes.
    // Hall and Sheather's bandwidth is about 2.5 standard errors at a range of 4, or 16 events.
    const double width = has_steps() ? 2.5 * std::cbrt(std::max(range_ / 4, 1.0)) : 2;
    Matrix coupling(entries(), entries());
    std::vector<Array> shapes(entries(), Array::Constant(points(), 1));
    Vector levels(entries());
    bool stayed = true;
    range_ = FieldSlope::most_size;
    for (Index k = 0; k < entries(); ++k) {
      const auto [narrow, moved] = differences(k, width / std::sqrt(count()));
      for (Index j = 0; j < entries(); ++j) coupling(j, k) = dot(weights(j), column_of(narrow, j));
      double level = coupling(k, k);
      // Only the start tells: a smooth row also ceases to move, where theta runs off.
      if (inverse_.size() == 0) rows_[k].is_stepped = moved < 0.5 && !exact_;
      if (rows_[k].is_stepped) {
        // An exact fit passes through a draw for each term. About half of those are in the steps.
        const double within = moved * count();
        level *= std::max(1 - static_cast<double>(terms[k].size()) / (2 * within + 1), 0.5);
        range_ = std::min(range_, within / (2 * width));
        if (reshape) shapes[k] = wide_rescaling(k);
      } else {
        shapes[k] = rescaling(column_of(values.slope, k), column_of(narrow, k), rows_[k].of_slope);
      }
      stayed = stayed && level < same && level > 1 / same;
      levels[k] = std::clamp(level, 1 / most_change, most_change);
      if (rows_[k].is_stepped && stayed) levels[k] = std::sqrt(level);  // Halves its noise.
    }
    for (Index k = 0; k < entries(); ++k) {
      for (Index j = 0; j < entries(); ++j)
        coupling(j, k) = j == k ? 1 : coupling(j, k) / levels[j];
      const double level = levels[k] / dot(weights(k), shapes[k]);
      for (Index i = 0; i < points(); ++i) {
        const double factor = level * shapes[k][i];
        values.slope(i, k) *= factor;
        values.variance(i, k) /= factor * factor;
      }
    }
    if (!invert(coupling, inverse_)) inverse_.setConstant(entries(), entries(), undefined);
    return stayed;
  }

  /// -A(w)^-1 times each point's mean of H at its row of `at`.
  Matrix newton_steps(const Matrix& at) {
    Matrix means = draws_.means_at(at, h_);
    for (Index k = 0; k < means.size(); ++k) means.data()[k] /= -values.slope.data()[k];
    return entries() == 1 ? means : product(means, inverse_, Transposed::right);
  }

  /// From the last `newton_steps`: updates the model of the variance, and each point's own estimate
  /// of it. An indicator has the same variance at every root, so only its slope shapes that model.
  void measure_noise(const Matrix& steps) {
    by_draw_ = h_;
    draws_.divide(by_draw_, values.slope);
    if (entries() > 1) by_draw_ = product(by_draw_, inverse_, Transposed::right);
    for (Index j = 0; j < entries(); ++j) {
      const double least = std::pow(rounding(j), 2);
      Array ratios(points()), of_field(points());
      const double* back = &by_draw_(0, j);  // Each draw's step, with its sign turned.
      for (Index i = 0; i < points(); ++i) {
        const double n = draws_.sizes[i];
        const double step = steps(i, j);
        double within = 0;
        for (const double* end = back + static_cast<Index>(n); back < end; ++back)
          within += (*back + step) * (*back + step);
        values.half_variance(i, j) = within / std::max(n - 1, 1.0);
        const double model = values.variance(i, j) = std::max(values.variance(i, j), least);
        ratios[i] = (within / n + step * step + least) / model;
        of_field[i] = model * values.slope(i, j) * values.slope(i, j);
      }
      const Array shape = rows_[j].is_stepped || exact_
                              ? Array::Constant(points(), 1)
                              : rescaling(of_field, ratios, rows_[j].of_variance);
      for (Index i = 0; i < points(); ++i) ratios[i] /= shape[i];
      const double level = dot(draws_.sizes, ratios) / count();
      for (Index i = 0; i < points(); ++i) values.variance(i, j) *= shape[i] * level;
      weigh(j);
    }
  }

  /// The product of two changes of theta. The error of a fit has a square of its number of terms.
  double inner(const Matrix& a, const Matrix& b) const {
    double sum = 0;
    for (Index j = 0; j < entries(); ++j) {
      const double *weight = weights(j).data(), *left = &a(0, j), *right = &b(0, j);
      double own = 0;
      for (Index i = 0; i < points(); ++i) own += weight[i] * left[i] * right[i];
      sum += own / rows_[j].variance_of_mean;
    }
    return sum;
  }

  /// Takes the smooth rows into the linear range. False if one is not linear over the error of the
  /// fit, as where it is flat at its root or has none.
  bool measure_range() {
    for (Index k = 0; k < entries() && !exact_; ++k) {
      if (rows_[k].is_stepped) continue;
      const double range = smooth_range(k);
      if (range < Stage::least_range) return false;
      range_ = std::min(range_, range);
    }
    return true;
  }

  /// Ends the model: variances that are only rounding become 0. Returns the tails of the draws.
  std::vector<Tails> conclude() {
    std::vector<Tails> tails(entries());
    Matrix units = values.variance;
    kernel.sqrt(units.data(), units.size());
    for (Index j = 0; j < entries(); ++j) {
      const Array deviations = column_of(units, j);
      if (exact_ || most_of(deviations) < 2 * rounding(j))
        std::fill_n(&values.variance(0, j), points(), 0.0);
      const double least = least_tail_unit(column_of(values.slope, j), deviations);
      for (Index i = 0; i < points(); ++i)
        units(i, j) = std::max(deviations[i], least / std::abs(values.slope(i, j)));
    }
    draws_.divide(by_draw_, units);
    for (Index j = 0; j < entries(); ++j) {
      if (!(values.variance(0, j) > 0) || rows_[j].is_stepped) continue;
      // Few draws have a shallow tail. From their mean, the short side of a skewed law would reach
      // into it, and its small excesses beside the large ones would pass for a power law.
      const double median = early_median(&by_draw_(0, j), by_draw_.rows());
      for (Index i = 0; i < by_draw_.rows(); ++i) by_draw_(i, j) -= median;
      add_excesses(&by_draw_(0, j), by_draw_.rows(), tails[j]);
    }
    return tails;
  }

 private:
  /// What is known of one row of H.
  struct Row {
    bool is_stepped = false;
    double wide_step = 0.4;  ///< In deviations of a draw. It adapts.
    Terms of_slope;          ///< The terms of the logarithm of its a(w),
    Terms of_variance;       ///< and of its variance.
    Array weights;
    double variance_of_mean = 0;  ///< Of the weighted mean of its Newton values.
  };

  Index points() const { return draws_.points(); }
  Index entries() const { return draws_.shape().theta; }
  double count() const { return static_cast<double>(draws_.rows()); }

  /// A deviation below which an entry of theta shows only rounding.
  double rounding(Index j) const {
    constexpr double roundings = 1024;  // A difference over so many is good to three digits.
    constexpr double least = 1e-140;    // Its square is a normal number.
    const double squares = kernel.dot(&theta(0, j), &theta(0, j), points());
    return roundings * epsilon * std::sqrt(squares / static_cast<double>(points())) + least;
  }

  void weigh(Index j) {
    Array noise = column_of(values.variance, j);
    Array common = draws_.sizes;
    const double mean = dot(noise, draws_.importance) / sum_of(draws_.importance);
    for (Index i = 0; i < points(); ++i) {
      noise[i] /= common[i];
      common[i] = projection_share * mean / common[i];
    }
    Row& row = rows_[j];
    row.weights = normalised(exact_ ? draws_.importance
                                    : precision_weights(noise, common, draws_.importance));
    row.variance_of_mean = dot(row.weights, noise) / static_cast<double>(points());
  }

  /// Each point's central difference along entry k, over so many deviations of a draw each way,
  /// with each row in units of its a(w). And the share of the draws whose row k changed.
  std::pair<Matrix, double> differences(Index k, double deviations) {
    Matrix lower = theta;
    Matrix upper = theta;
    const double least = rounding(k);
    for (Index i = 0; i < points(); ++i) {
      const double step = std::max(deviations * std::sqrt(values.variance(i, k)), least);
      lower(i, k) -= step;
      upper(i, k) += step;
    }
    const Matrix below = draws_.means_at(lower, below_);
    Matrix change = draws_.means_at(upper, h_);
    Index changed = 0;
    const double *before = &below_(0, k), *after = &h_(0, k);
    for (Index n = 0, draws = h_.rows(); n < draws; ++n) changed += after[n] != before[n] ? 1 : 0;
    for (Index j = 0; j < entries(); ++j) {
      for (Index i = 0; i < points(); ++i) {
        const double ratio =
            (change(i, j) - below(i, j)) / ((upper(i, k) - lower(i, k)) * values.slope(i, j));
        change(i, j) = std::isfinite(ratio) ? ratio : 0;
      }
    }
    return {std::move(change), static_cast<double>(changed) / count()};
  }

  /// Over d standard errors, a secant differs from the slope by the share d / (2 R) if R is the
  /// linear range. This takes each side, so that an inflection shows too, and the root mean square
  /// of that share's regression on w, so that its signs at two w do not cancel. The range is 0 if
  /// the field has faded at some w, as it does where theta runs off after a root that is not there.
  double smooth_range(Index k) {
    constexpr double reach = 4;     // d: it holds nearly every estimate.
    constexpr double faded = 0.25;  // Of the slope. An exponential falls so far over 4 units.
    const Array centre = column_of(draws_.means_at(theta, h_), k);
    const Array law = normalised(draws_.importance);
    const double least = rounding(k);
    double range = FieldSlope::most_size;
    for (const double sign : {-1, 1}) {
      Matrix moved = theta;
      for (Index i = 0; i < points(); ++i)
        moved(i, k) += sign * std::max(reach * std::sqrt(values.variance(i, k) / count()), least);
      Array gaps = column_of(draws_.means_at(moved, h_), k);
      for (Index i = 0; i < points(); ++i)
        gaps[i] = (gaps[i] - centre[i]) / ((moved(i, k) - theta(i, k)) * values.slope(i, k)) - 1;
      if (!all_finite(gaps)) return 0;
      if (2 * std::max(most_of(gaps), -least_of(gaps)) * range < reach) continue;
      const Array residuals = SparseFit(inputs_, table_, gaps, draws_.sizes, law, rows_[k].of_slope,
                                        RoughFit::settings(inputs_))
                                  .residuals();
      double squares = 0, flat = 0;
      for (Index i = 0; i < points(); ++i) {
        const double gap = gaps[i] - residuals[i];
        squares += law[i] * gap * gap;
        flat += 1 + gap < faded ? law[i] : 0;
      }
      range = flat > most_rootless ? 0 : std::min(range, reach / (2 * std::sqrt(squares)));
    }
    return range;
  }

  /// Steps that move many draws show how an indicator's slope varies with w. In a tail their number
  /// grows faster than the step, so half of the change that they ask for is made.
  Array wide_rescaling(Index k) {
    constexpr double wanted = 0.25;  // Of the draws. More would reach into another part of the law.
    Row& row = rows_[k];
    const auto [wide, moved] = differences(k, row.wide_step);
    row.wide_step *= std::clamp(std::sqrt(wanted / (moved + 1 / count())), 0.5, 2.0);
    Array shape = rescaling(column_of(values.slope, k), column_of(wide, k), row.of_slope);
    for (double& factor : shape) factor = std::sqrt(factor);
    return shape;
  }

  /// Factors that bring a model of one sign nearer to observations that are `ratios` times it: a
  /// scoring step of a regression with a log link. It bounds each ratio's influence, since most may
  /// be 0 and a few huge. Only the factors' proportions mean anything.
  Array rescaling(Array model, const Array& ratios, Terms& terms) {
    constexpr double most_pull = 4;  // On the logarithm. More follows rare draws, and less is slow.
    constexpr double alike = 1e-3;   // Ratios that differ by less are not worth a fit.
    const double mean = dot(draws_.sizes, ratios) / count();
    Array pulls = Array::Constant(points(), 1);
    if (!(mean > 0) || most_of(ratios) - least_of(ratios) < alike * mean) return pulls;
    for (double& size : model) size = std::abs(size);
    kernel.log(model.data(), points());
    for (Index i = 0; i < points(); ++i) {
      const double ratio = std::max(ratios[i] / mean, 0.0);
      model[i] += pulls[i] = most_pull * (ratio - 1) / (ratio + most_pull - 1);
    }
    const SparseFit fit(inputs_, table_, model, draws_.sizes, draws_.importance, terms,
                        RoughFit::settings(inputs_));
    terms = fit.chosen();
    const Array residuals = fit.residuals();
    for (Index i = 0; i < points(); ++i)
      pulls[i] = std::clamp(pulls[i] - residuals[i], -most_pull, most_pull);
    kernel.exp(pulls.data(), points());
    return pulls;
  }

  const Inputs& inputs_;
  KeptDraws& draws_;
  TermValues& table_;
  bool exact_;
  std::vector<Row> rows_;
  double range_ = 0;  ///< The linear range of all the draws together.
  Matrix inverse_;    ///< Of C.
  Matrix h_;          ///< This and the next two have a row a draw.
  Matrix below_;
  Matrix by_draw_;
};

}  // namespace sacpp::detail
