#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/even_levels.hpp"
#include "sacpp/detail/chaos/frontier.hpp"
#include "sacpp/detail/linalg/gram.hpp"

namespace sacpp::detail {

/// What is known of the noise in a table's outputs.
enum class Noise : std::uint8_t { unknown, none, present };

/// A table of runs, in an order that owes nothing to the one that they were given in: the first
/// rows are then a fair sample of all. Repeats that all agree are kept once.
struct RunTable {
  RowMatrix w;
  RowMatrix x;
  Noise noise;
  bool had_copies = false;

  RunTable(const RowMatrix& points, const RowMatrix& outputs, Noise known) : noise(known) {
    constexpr double seldom = 1e-3;  // That noise has all the repeats agree.
    std::vector<double> keys(points.rows());
    for (Index i = 0; i < points.rows(); ++i) keys[i] = key_of(points, i, 0);
    const Indices order = largest_first(keys, length(keys));
    double repeats = 0, agreeing = 0, tied = 0;
    std::vector<bool> is_repeat(keys.size());
    for (Index k = 1; k < length(order); ++k) {
      const bool same = are_equal(outputs, order[k], order[k - 1]);
      if (!are_equal(points, order[k], order[k - 1])) {
        tied += same ? 1 : 0;
        continue;
      }
      is_repeat[order[k]] = true;
      keys[order[k]] = key_of(points, order[k], k);
      repeats += 1, agreeing += same ? 1 : 0;
    }
    const double chance = tied / (static_cast<double>(points.rows()) - repeats);
    if (agreeing < repeats) noise = Noise::present;
    had_copies = repeats > 0 && agreeing == repeats && std::pow(chance, repeats) < seldom;
    const Index count = points.rows() - (had_copies ? static_cast<Index>(repeats) : 0);
    w.resize(count, points.cols());
    x.resize(count, outputs.cols());
    Index row = 0;
    for (const Index i : largest_first(keys, length(keys))) {
      if (had_copies && is_repeat[i]) continue;
      copy_rows(points, i, w, row);
      copy_rows(outputs, i, x, row++);
    }
  }

  Index rows() const { return w.rows(); }

  Array column(Index j) const {
    Array values(rows());
    for (Index i = 0; i < rows(); ++i) values[i] = x(i, j);
    return values;
  }

  /// Whether runs that are nearest neighbours have residuals alike, which noise would not give.
  /// Distances are in the inputs that the terms hold, each over its range.
  bool are_smooth(const Array& residuals, const Terms& terms) const {
    constexpr Index most = 500;         // Runs that are compared.
    constexpr double correlated = 0.5;  // Over 3 standard errors, from 40 runs on.
    const Index count = std::min(rows(), most);
    std::vector<bool> used(w.cols(), length(terms) == 1);
    for (const Term& term : terms) {
      for (const Factor& factor : term) used[factor.input] = true;
    }
    Matrix distances = Matrix::Zero(count, count);
    Array column(count);
    for (Index j = 0; j < w.cols(); ++j) {
      for (Index i = 0; i < count; ++i) column[i] = w(i, j);
      const double range = most_of(column) - least_of(column);
      for (Index a = 0; a < count && used[j] && range > 0; ++a) {
        for (Index b = 0; b < count; ++b) {
          const double gap = (column[a] - column[b]) / range;
          distances(b, a) += gap * gap;
        }
      }
    }
    double products = 0, squares = 0;
    for (Index a = 0; a < count; ++a) {
      distances(a, a) = infinity;
      const double* own = &distances(0, a);
      const double other = residuals[std::min_element(own, own + count) - own];
      products += residuals[a] * other;
      squares += (residuals[a] * residuals[a] + other * other) / 2;
    }
    return products > correlated * squares;
  }

 private:
  static bool are_equal(const RowMatrix& rows, Index a, Index b) {
    return std::equal(&rows(a, 0), &rows(a, 0) + rows.cols(), &rows(b, 0));
  }

  static double key_of(const RowMatrix& points, Index row, std::uint64_t hash) {
    for (Index j = 0; j < points.cols(); ++j) {
      const double value = points(row, j) + 0.0;  // Makes -0 into 0.
      std::uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof bits);
      hash = Random(hash, bits)();
    }
    return Random(hash).uniform();
  }
};

/// Whether discrete inputs can take just so many values.
inline bool has_values(const Inputs& inputs, Index count) {
  return length(first_terms(inputs, std::min(count, most_measured_terms) + 1)) == count &&
         count <= most_measured_terms;
}

inline void require_runs(const Inputs& inputs, Index runs, Count failed = 0) {
  constexpr Index fewest = 4;  // Two to fit a line, and two to check it.
  require(runs >= fewest || (runs > 0 && length(first_terms(inputs, fewest)) <= runs),
          "too few runs for any fit: it needs ", fewest, " distinct ones, got ", runs,
          failed > 0 ? message(" after ", failed, " failed") : "");
}

/// Refuses a point that its law could not give.
inline void require_support(const Inputs& inputs, const RowView& w) {
  for (Index j = 0; j < inputs.size(); ++j) {
    const auto [low, high] = inputs.support(j);
    const double scale =
        std::max(std::isinf(low) ? 0 : std::abs(low), std::isinf(high) ? 0 : std::abs(high));
    const double rounding = 1e-6 * scale;  // Of single precision, or a text file.
    for (Index i = 0; i < w.rows(); ++i) {
      require(w(i, j) >= low - rounding && w(i, j) <= high + rounding, "input w[", j, "] is ",
              w(i, j), " in row ", i, ", outside the support of its law, from ", low, " to ", high);
    }
  }
}

/// The warning for runs that leave out a fifth of an input's law at one end, if chance would not.
inline std::string why_uncovered(const Inputs& inputs, const RowMatrix& w) {
  constexpr Index fifths = 5;
  constexpr double level = 1e-4;  // Of a false warning, over all the ends.
  if (2 * static_cast<double>(w.cols()) *
          std::pow(1 - 1.0 / fifths, static_cast<double>(w.rows())) >
      level)
    return {};
  const Matrix edges = cell_edges(inputs, fifths);
  for (Index j = 0; j < w.cols(); ++j) {
    double low = infinity, high = -infinity;
    for (Index i = 0; i < w.rows(); ++i)
      low = std::min(low, w(i, j)), high = std::max(high, w(i, j));
    const double rounding = 1e-6 * std::max(std::abs(low), std::abs(high));
    if (low > edges(0, j) + rounding || high < edges(fifths - 2, j) - rounding) {
      return message("the runs do not cover the law of input w[", j, "]: they reach only from ",
                     low, " to ", high);
    }
  }
  return {};
}

/// The warning for columns that are taken as independent and are not, by their correlation.
inline std::string why_dependent(const RowMatrix& w) {
  constexpr double slight = 0.1;  // It changes the variance of a sum by a tenth.
  constexpr double level = 1e-4;  // Of a false warning, over all the pairs.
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
  double most = std::max(slight, -normal_quantile(level / static_cast<double>(products.size())) /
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
