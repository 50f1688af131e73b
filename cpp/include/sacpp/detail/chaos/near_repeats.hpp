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
/// The points are halved again and again at the median of an input. In a cell of weight W, the
/// weighted residuals u have U = (sum u)^2 - (1 - s) sum u^2, where s is the share of a cell's mean
/// that the fit has taken up. U is 0 on average for noise, with the variance
/// 2 ((sum u^2)^2 - sum u^4). A bias b adds b^2 times the sum of the products of two weights.
class NearRepeats {
 public:
  /// The fit has `dof` degrees of freedom.
  NearRepeats(const RowMatrix& w, const Series& fit, double dof, const Array& residuals,
              const Array& weights)
      : residuals_(residuals), weights_(weights), dof_(dof), order_(first_indices(w.rows())) {
    constexpr double significant = 4;  // Standard errors, for a dozen skewed statistics.
    // What a series leaves out changes sign about once a term. Fewer cells would average it away,
    // and more add noise.
    constexpr double cells_a_term = 4;
    Array widths = deviations_along(fit, w.cols());
    for (Index cells = 1; 4 * cells <= w.rows(); cells *= 2) {
      const Index input = std::max_element(widths.begin(), widths.end()) - widths.begin();
      widths[input] /= 2;
      const auto is_lower = [&](Index a, Index b) {
        return w(a, input) < w(b, input) || (w(a, input) == w(b, input) && a < b);
      };
      for (Index c = 0; c < cells; ++c)
        std::nth_element(edge(c, cells), edge(2 * c + 1, 2 * cells), edge(c + 1, cells), is_lower);
      if (2 * static_cast<double>(cells) < dof) continue;  // The fit takes up such cells whole.
      const SquaredBias level = measure(2 * cells);
      if (level.estimate > significant * level.std_error) clear_ = std::max(clear_, level.estimate);
      if (static_cast<double>(cells) < cells_a_term * dof) next_terms_ = level;
    }
  }

  /// The largest mean squared bias that any scale shows, or 0. At the scale of the next terms a
  /// bias is expected, so there the level of 10% will do.
  double shown() const {
    constexpr double tenth = 1.28;
    const bool passes = next_terms_.estimate > tenth * next_terms_.std_error;
    return std::max(clear_, passes ? next_terms_.estimate : 0);
  }

  /// With an allowance for what is too small to show, as a bias of the fit's own variance may be.
  double plausible() const {
    // Standard errors. It is about the mean of a positive bias whose estimate is 0.
    constexpr double margin = 0.75;
    return std::max(clear_, next_terms_.estimate + margin * next_terms_.std_error);
  }

 private:
  struct SquaredBias {
    double estimate = 0;
    double std_error = 0;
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

  /// Pools the cells' U / W.
  SquaredBias measure(Index cells) {
    const double unit = std::max(most_of(residuals_), -least_of(residuals_));
    const double share =
        dof_ / static_cast<double>(cells) - dof_ / static_cast<double>(residuals_.size());
    double statistic = 0, variance = 0, sensitivity = 0;
    for (Index c = 0; c < cells && unit > 0; ++c) {
      double sum = 0, squares = 0, fourths = 0, weight = 0, products = 0;
      for (auto i = edge(c, cells), end = edge(c + 1, cells); i != end; ++i) {
        const double u = weights_[*i] * residuals_[*i] / unit;
        sum += u, squares += u * u, fourths += u * u * u * u;
        products += 2 * weight * weights_[*i];
        weight += weights_[*i];
      }
      if (!(products > 0)) continue;
      statistic += (sum * sum - (1 - share) * squares) / weight;
      variance += 2 * std::max(squares * squares - fourths, 0.0) / (weight * weight);
      sensitivity += products / weight;
    }
    if (!(sensitivity > 0)) return {};
    return {statistic / sensitivity * unit * unit, std::sqrt(variance) / sensitivity * unit * unit};
  }

  const Array& residuals_;
  const Array& weights_;
  double dof_;
  Indices order_;
  SquaredBias next_terms_;
  double clear_ = 0;  ///< The largest estimate that is `significant`.
};

}  // namespace sacpp::detail
