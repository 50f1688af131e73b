#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/detail/chaos/columns.hpp"
#include "sacpp/detail/chaos/frontier.hpp"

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

  /// The number of distinct values of an input, if it is at most `most`. Otherwise most + 1.
  Index distinct_values(Index input, Index most) const {
    std::vector<double> seen;
    for (Index i = 0; i < rows() && length(seen) <= most; ++i) {
      if (std::find(seen.begin(), seen.end(), w(i, input)) == seen.end())
        seen.push_back(w(i, input));
    }
    return length(seen);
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

}  // namespace sacpp::detail
