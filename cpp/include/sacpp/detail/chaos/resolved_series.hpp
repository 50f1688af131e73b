#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/basis/terms.hpp"
#include "sacpp/core/interrupt.hpp"

namespace sacpp::detail {

/// One entry of theta over the whole law of the inputs, far tails included.
///
/// A series S = sum c_k B_k fitted with root mean square error e errs at w by at most e sqrt(K(w)),
/// where K = sum B_k^2, by the Cauchy-Schwarz inequality. Far in a tail K is huge, and a series
/// whose last terms are no larger than its error shows nothing but that error. A point is resolved
/// while the bound is small beside |S(w) - mean| + sd. So a polynomial that the data settle is
/// resolved everywhere. Past the resolved points theta goes on linearly, as a natural spline does,
/// along each ray from the origin of the normal scores.
class ResolvedSeries {
 public:
  /// What is known of theta at a point.
  enum class State : std::uint8_t {
    resolved,
    continued,  ///< Past the resolved points, where theta was nearly straight.
    guessed     ///< Past them, where it was not.
  };

  struct Values {
    Array theta;
    std::vector<State> states;
  };

  /// Values are clipped to [low, high]. Inputs that theta does not depend on are left out.
  ResolvedSeries(const std::shared_ptr<const Inputs>& inputs, const Terms& terms,
                 const VectorView& coefficients, double error, double low, double high)
      : mean_(coefficients[0]), error_(error), low_(low), high_(high) {
    std::vector<int> places(inputs->size(), -1);
    for (Index k = 0; k < length(terms); ++k) {
      for (const Factor& factor : terms[k]) {
        if (coefficients[k] != 0) places[factor.input] = 0;
      }
    }
    if (std::count(places.begin(), places.end(), 0) == 0) places[0] = 0;
    std::vector<AnyBasis> bases;
    for (Index i = 0; i < inputs->size(); ++i) {
      if (places[i] < 0) continue;
      places[i] = static_cast<int>(used_.size());
      used_.push_back(i);
      bases.emplace_back(OwnBasis{{inputs, &(*inputs)[i]}});  // Shared, not copied.
    }
    inputs_ = Inputs(std::move(bases));
    for (Index k = 0; k < length(terms); ++k) {
      if (k > 0 && coefficients[k] == 0) continue;
      Term term;
      for (const Factor& factor : terms[k])
        term = term.shifted(places[factor.input], factor.degree);
      packed_.append(term);
      terms_.push_back(std::move(term));
      coefficients_.push_back(coefficients[k]);
      if (k > 0) deviation_ = std::hypot(deviation_, coefficients[k]);
    }
  }

  /// The independent coordinates that theta depends on, and its terms in them.
  const Inputs& inputs() const { return inputs_; }
  const Terms& terms() const { return terms_; }

  double mean() const { return mean_; }            ///< Of the series.
  double deviation() const { return deviation_; }  ///< Its standard deviation.
  bool is_clipped() const { return low_ > -infinity || high_ < infinity; }

  /// Whether some input has no quantiles, only random draws.
  bool is_only_sampled() const {
    for (Index i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].score_edges().size() == 0) return true;
    }
    return false;
  }

  /// The series itself at each row of `coordinates`. Points that are not resolved are `guessed`.
  Values series_at(const MatrixView& coordinates) const {
    constexpr Index block = TermValues::cached_rows;
    const Index n = coordinates.rows();
    Values found{Array(n), std::vector<State>(n, State::resolved)};
    TermValues values(inputs_);
    values.cover(terms_);
    Array squares(block);
    const double bulk = bulk_squares * static_cast<double>(terms_.size());
    for (Index first = 0; first < n; first += block) {
      values.move_to_coordinates(coordinates.middleRows(first, std::min(block, n - first)));
      values.combine(packed_, coefficients_.data(), &found.theta[first], squares.data());
      for (Index i = 0; i < values.rows(); ++i) {
        if (squares[i] <= bulk) continue;
        const double size = deviation_ + std::abs(found.theta[first + i] - mean_);
        if (!(error_ * std::sqrt(squares[i]) <= largest_bound * size && size < infinity)) {
          found.states[first + i] = State::guessed;
        }
      }
    }
    return found;
  }

  /// theta at each row of the normal scores z, which has a column for each of `inputs()`.
  Values at_scores(const Matrix& z) const {
    Values found = series_at(coordinates_at(z));
    complete(found, [&](Index row, Index i) { return z(row, i); });
    return found;
  }

  /// theta at points given both by their levels and by their coordinates, for all the inputs.
  Array at_levels(const RowMatrix& levels, const Matrix& coordinates) const {
    Matrix own(coordinates.rows(), inputs_.size());
    for (Index i = 0; i < own.cols(); ++i)
      std::copy_n(&coordinates(0, used_[i]), own.rows(), &own(0, i));
    Values found = series_at(own);
    complete(found, [&](Index row, Index i) { return normal_quantile(levels(row, used_[i])); });
    return std::move(found.theta);
  }

 private:
  /// The bound is some ten times the true error. Where a series has blown up it is of the order of
  /// the series or more, since the last terms are at most a few times the error.
  static constexpr double largest_bound = 1.0 / 3;
  /// Points with K under this many times its mean, the number of terms, are resolved whatever the
  /// error. For one normal input they reach a score of 3.7 or more.
  static constexpr double bulk_squares = 100;

  Matrix coordinates_at(Matrix z) const {
    for (Index i = 0; i < z.cols(); ++i) z.col(i) = inputs_[i].at_scores(z.col(i));
    return z;
  }

  /// Continues theta to the points that are not resolved, and clips it.
  void complete(Values& found, const std::function<double(Index, Index)>& score) const {
    std::vector<Index> rows;
    for (Index row = 0; row < found.theta.size(); ++row) {
      if (found.states[row] != State::resolved) rows.push_back(row);
    }
    if (!rows.empty()) {
      Matrix z(length(rows), inputs_.size());
      for (Index k = 0; k < z.rows(); ++k) {
        for (Index i = 0; i < z.cols(); ++i) z(k, i) = score(rows[k], i);
      }
      continue_to(z, rows, found);
    }
    for (Index row = 0; is_clipped() && row < found.theta.size(); ++row) {
      found.theta[row] = std::clamp(found.theta[row], low_, high_);
    }
    require<DivergenceError>(kernel.are_finite(found.theta.data(), found.theta.size()),
                             "theta(W) has no law: the expansion's values are not finite");
  }

  /// Bisects for the share s of each ray at which the resolved points end, and extends the secant
  /// through theta(0.75 s z) and theta(s z). A shorter secant would be mostly error.
  void continue_to(const Matrix& z, const std::vector<Index>& rows, Values& found) const {
    constexpr int halvings = 10;  // To under 0.01 of a score, in the tails that are asked for.
    constexpr double secant = 0.25;
    constexpr double most_curved = 0.05;  // Of the size of theta, for the line to be trusted.
    const auto along = [&](const Array& shares, double offset, double factor) {
      Matrix points = z;
      for (Index i = 0; i < z.cols(); ++i) {
        for (Index k = 0; k < z.rows(); ++k) points(k, i) *= (shares[k] + offset) * factor;
      }
      return series_at(coordinates_at(std::move(points)));
    };
    Array shares = Array::Zero(z.rows());
    for (int halving = 1; halving <= halvings; ++halving) {
      const double step = std::ldexp(1.0, -halving);
      const Values tried = along(shares, step, 1);
      for (Index k = 0; k < z.rows(); ++k)
        shares[k] += tried.states[k] == State::resolved ? step : 0;
    }
    const Array outer = along(shares, 0, 1).theta;
    const Array inner = along(shares, 0, 1 - secant).theta;
    const Array innermost = along(shares, 0, 1 - 2 * secant).theta;
    for (Index k = 0; k < z.rows(); ++k) {
      const double steps = shares[k] > 0 ? (1 - shares[k]) / (secant * shares[k]) : 0;
      found.theta[rows[k]] = outer[k] + steps * (outer[k] - inner[k]);
      // What a parabola through the three points would add to the line.
      const double curved = steps * (steps + 1) / 2 * (outer[k] - 2 * inner[k] + innermost[k]);
      const double size = deviation_ + std::abs(outer[k] - mean_);
      found.states[rows[k]] =
          std::abs(curved) > most_curved * size ? State::guessed : State::continued;
    }
  }

  Inputs inputs_;
  std::vector<Index> used_;  ///< The place of each of them among all the inputs.
  Terms terms_;
  PackedTerms packed_;
  std::vector<double> coefficients_;
  double mean_;
  double deviation_ = 0;
  double error_;
  double low_;
  double high_;
};

/// Says that a result rests on points where theta is guessed.
inline std::string guessed_warning(const char* result) {
  return message(result,
                 " is decided by inputs so rare that the expansion does not resolve theta there: "
                 "it needs more runs or draws");
}

/// The root mean square error of a series that comes with no errors. If it is long, its later half
/// is taken for noise; if it is short it cannot blow up, and is taken as exact.
inline double error_from_decay(const Terms& terms, const VectorView& coefficients) {
  constexpr int least_degree = 5;
  constexpr double median_of_square = 0.455;  // Of a standard normal number.
  if (total_degree(terms.back()) < least_degree) return 0;
  std::vector<double> squares;
  for (Index k = length(terms) / 2; k < length(terms); ++k) {
    squares.push_back(std::isnan(coefficients[k]) ? infinity : coefficients[k] * coefficients[k]);
  }
  std::sort(squares.begin(), squares.end());
  return std::sqrt(static_cast<double>(terms.size()) * squares[squares.size() / 2] /
                   median_of_square);
}

/// Each entry, a column, at n points. `fill(first, levels)` writes their levels a block at a time.
inline Matrix values_at_levels(const Inputs& inputs, const std::vector<ResolvedSeries>& entries,
                               Index n, const std::function<void(Index, RowMatrix&)>& fill) {
  constexpr Index block = 8 * TermValues::cached_rows;
  Matrix theta(n, length(entries));
  RowMatrix levels;
  for (Index first = 0; first < n; first += block) {
    poll_interrupt();
    levels.resize(std::min(block, n - first), inputs.size());
    fill(first, levels);
    const Matrix coordinates = inputs.coordinates_at(levels);
    for (Index j = 0; j < theta.cols(); ++j) {
      std::copy_n(entries[j].at_levels(levels, coordinates).data(), levels.rows(),
                  &theta(first, j));
    }
  }
  return theta;
}

}  // namespace sacpp::detail
