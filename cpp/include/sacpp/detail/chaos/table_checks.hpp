#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <variant>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/even_levels.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/stats/mixing.hpp"

// Whether the points of a table can tell theta(w) over the inputs' law.

namespace sacpp::detail {

inline constexpr double false_warnings = 1e-4;  ///< Their chance in each check of random points.

inline bool is_continuous(const Inputs& inputs, Index j) {
  const AnyBasis& basis = inputs.bases()[j];
  return !std::holds_alternative<DiscreteLaw>(basis) && !std::holds_alternative<OwnBasis>(basis);
}

/// Whether the inputs can take just so many values, and have a term for each.
inline bool has_values(const Inputs& inputs, Index count) {
  Index values = 1;
  for (const AnyBasis& basis : inputs.bases()) {
    const auto* law = std::get_if<DiscreteLaw>(&basis);
    if (law == nullptr || law->size() > law->max_terms()) return false;
    if ((values *= law->size()) > most_measured_terms) return false;
  }
  return values == count;
}

inline void require_runs(const Inputs& inputs, Index runs, Count failed = 0) {
  constexpr Index fewest = 4;  // Two to fit a line, and two to check it.
  require(runs >= fewest || (runs > 0 && length(first_terms(inputs, fewest)) <= runs),
          "too few runs for any fit: it needs ", fewest, " distinct ones, got ", runs,
          failed > 0 ? message(" after ", failed, " failed") : "");
}

/// Refuses a point that its law could not give.
inline void require_support(const Inputs& inputs, const RowView& w) {
  constexpr double most_beyond = 0.01;  // Of the width of a support that is far from 0.
  for (Index j = 0; j < inputs.size(); ++j) {
    const auto [low, high] = inputs.support(j);
    const double scale =
        std::max(std::isinf(low) ? 0 : std::abs(low), std::isinf(high) ? 0 : std::abs(high));
    const double rounding =
        std::min(table_rounding * scale, high > low ? most_beyond * (high - low) : infinity);
    const auto shown = [&](double end) { return std::abs(end) < epsilon * scale ? 0 : end; };
    for (Index i = 0; i < w.rows(); ++i) {
      require(w(i, j) >= low - rounding && w(i, j) <= high + rounding, "input w[", j, "] is ",
              w(i, j), " in row ", i, ", outside the support of its law, from ", shown(low), " to ",
              shown(high));
    }
  }
}

/// The warning for runs that leave out a fifth of an input's law at one end, if chance would not.
inline std::string why_uncovered(const Inputs& inputs, const RowMatrix& w) {
  constexpr Index fifths = 5;
  if (2 * static_cast<double>(w.cols()) *
          std::pow(1 - 1.0 / fifths, static_cast<double>(w.rows())) >
      false_warnings)
    return {};
  const Matrix edges = cell_edges(inputs, fifths);
  for (Index j = 0; j < w.cols(); ++j) {
    double low = infinity, high = -infinity;
    for (Index i = 0; i < w.rows(); ++i)
      low = std::min(low, w(i, j)), high = std::max(high, w(i, j));
    const double rounding = table_rounding * std::max(std::abs(low), std::abs(high));
    if (low > edges(0, j) + rounding || high < edges(fifths - 2, j) - rounding) {
      return message("the runs do not cover the law of input w[", j, "]: they reach only from ",
                     low, " to ", high);
    }
  }
  return {};
}

/// The warning for two continuous inputs x and y whose 1, x, y and x y are collinear over the runs,
/// as when they are changed one at a time, or in step. Points from their law never are. The first
/// rows must be a fair sample of all.
inline std::string why_confounded(const Inputs& inputs, const RowMatrix& w) {
  constexpr Index most_rows = 2000;
  constexpr double collinear = 1e-10;  // Squared, so it allows for `table_rounding`.
  const Index rows = std::min(w.rows(), most_rows);
  Matrix powers(rows, 2 * w.cols() + 1);  // Of each input from its mean: x and x^2. The last is 1.
  const Index one = 2 * w.cols();
  std::fill_n(&powers(0, one), rows, 1.0);
  for (Index j = 0; j < w.cols(); ++j) {
    double* x = &powers(0, 2 * j);
    for (Index i = 0; i < rows; ++i) x[i] = w(i, j);
    take_mean(x, rows);
    const double range = *std::max_element(x, x + rows) - *std::min_element(x, x + rows);
    if (range == 0 && is_continuous(inputs, j))
      return message("the runs do not cover the law of input w[", j, "]: it never varies");
    for (Index i = 0; i < rows && range > 0; ++i) x[i] /= range;
    for (Index i = 0; i < rows; ++i) powers(i, 2 * j + 1) = x[i] * x[i];
  }
  const Matrix sums = gram_matrix(powers);
  Matrix gram(4, 4);
  for (Index j = 0; j < w.cols() && rows > gram.rows(); ++j) {
    for (Index k = 0; k < j && is_continuous(inputs, j); ++k) {
      const auto column = [&](Index input, Index power) {
        return power == 0 ? one : 2 * input + power - 1;
      };
      for (Index a = 0; a < 4; ++a) {
        for (Index b = 0; b < 4; ++b)
          gram(a, b) = sums(column(k, a % 2 + b % 2), column(j, a / 2 + b / 2));
      }
      // x y may be 0 but for rounding, so it is judged beside what independent inputs would give.
      const double independent = gram(1, 1) * gram(2, 2) / gram(0, 0);
      const Cholesky factor(gram, {}, collinear);
      const double last = factor.lower()(3, 3);
      if (!is_continuous(inputs, k) ||
          (marked(factor.dropped()).empty() && last * last > collinear * independent))
        continue;
      return message("the runs do not vary input w[", k, "] and input w[", j,
                     "] freely: they change one at a time or in step, so theta(w) is not known "
                     "elsewhere. design gives points that do");
    }
  }
  return {};
}

/// The warning for columns that are taken as independent and are not, by their correlation.
inline std::string why_dependent(const RowMatrix& w) {
  constexpr double slight = 0.1;  // It changes the variance of a sum by a tenth.
  Matrix ranks(w.rows(), w.cols());
  std::vector<double> column(w.rows());
  for (Index j = 0; j < w.cols(); ++j) {
    for (Index i = 0; i < w.rows(); ++i) column[i] = w(i, j);
    std::sort(column.begin(), column.end());
    for (Index i = 0; i < w.rows(); ++i) {
      const auto [from, to] = std::equal_range(column.begin(), column.end(), w(i, j));
      ranks(i, j) = static_cast<double>((from - column.begin()) - (column.end() - to));
    }
  }
  const Matrix products = gram_matrix(ranks);
  double most =
      std::max(slight, -normal_quantile(false_warnings / static_cast<double>(products.size())) /
                           std::sqrt(static_cast<double>(w.rows())));
  std::string found;
  for (Index j = 0; j < w.cols(); ++j) {
    for (Index k = 0; k < j; ++k) {
      const double correlation = products(j, k) / std::sqrt(products(j, j) * products(k, k));
      if (!(std::abs(correlation) > most)) continue;
      most = std::abs(correlation);
      found = message("input w[", k, "] and input w[", j, "] have a rank correlation of ",
                      std::round(100 * correlation) / 100,
                      ", but are taken as independent: give inputs, with a GaussianCopula");
    }
  }
  return found;
}

}  // namespace sacpp::detail
