#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/chaos/columns.hpp"

namespace sacpp::detail {

/// The lack of fit of a regression, with neighbouring points in the place of repeats.
///
/// The points are halved again and again at the median of an input. In a cell, the weighted
/// residuals u have U = (sum u)^2 - sum u^2. That is 0 on average for noise, with the variance
/// 2 ((sum u^2)^2 - sum u^4), and is otherwise the cell's squared bias times the same sum of the
/// weights' products.
class NearRepeats {
 public:
  /// `importance` weighs the points back to the inputs' law.
  NearRepeats(const RowMatrix& w, const Series& fit, const Array& residuals, const Array& weights,
              const Array& importance)
      : residuals_(residuals),
        weights_(weights),
        importance_(importance),
        order_(first_indices(w.rows())) {
    constexpr double significant = 4;  // Standard errors, for a dozen skewed statistics.
    Array widths = deviations_along(fit, w.cols());
    for (Index cells = 1; 4 * cells <= w.rows(); cells *= 2) {
      const Index input = std::max_element(widths.begin(), widths.end()) - widths.begin();
      widths[input] /= 2;
      const auto is_lower = [&](Index a, Index b) {
        return w(a, input) < w(b, input) || (w(a, input) == w(b, input) && a < b);
      };
      for (Index c = 0; c < cells; ++c)
        std::nth_element(edge(c, cells), edge(2 * c + 1, 2 * cells), edge(c + 1, cells), is_lower);
      const Level level = measure(2 * cells);
      if (level.statistic > significant * std::sqrt(level.variance))
        lack_of_fit_ = std::max(lack_of_fit_, level.squared_bias / sum_of(importance));
    }
  }

  /// The largest mean squared bias that a level shows significantly, or 0.
  double lack_of_fit() const { return lack_of_fit_; }

 private:
  struct Level {
    double statistic = 0;
    double variance = 0;
    double squared_bias = 0;
  };

  /// The fit's deviation along each input. The next split is where it varies most within a cell.
  static Array deviations_along(const Series& fit, Index inputs) {
    constexpr double least_share = 0.01;  // An input that the fit has missed gets its turn too.
    Array squares = Array::Zero(inputs);
    for (Index k = 1; k < length(fit.terms); ++k) {
      for (const Factor& factor : fit.terms[k])
        squares[factor.input] += fit.coefficients(k, 0) * fit.coefficients(k, 0);
    }
    const double most = most_of(squares);
    for (double& square : squares) square = std::sqrt(least_share + (most > 0 ? square / most : 0));
    return squares;
  }

  Indices::iterator edge(Index cell, Index cells) {
    return order_.begin() + cell * length(order_) / cells;
  }

  Level measure(Index cells) {
    const double unit = std::max(most_of(residuals_), -least_of(residuals_));
    Level level;
    for (Index c = 0; c < cells && unit > 0; ++c) {
      double sum = 0, squares = 0, fourths = 0, weight = 0, products = 0, mass = 0;
      for (auto i = edge(c, cells), end = edge(c + 1, cells); i != end; ++i) {
        const double u = weights_[*i] * residuals_[*i] / unit;
        sum += u, squares += u * u, fourths += u * u * u * u;
        products += 2 * weight * weights_[*i];
        weight += weights_[*i];
        mass += importance_[*i];
      }
      if (!(products > 0)) continue;
      level.statistic += (sum * sum - squares) / weight;
      level.variance += 2 * (squares * squares - fourths) / (weight * weight);
      level.squared_bias += mass * (sum * sum - squares) / products * unit * unit;
    }
    return level;
  }

  const Array& residuals_;
  const Array& weights_;
  const Array& importance_;
  Indices order_;
  double lack_of_fit_ = 0;
};

}  // namespace sacpp::detail
