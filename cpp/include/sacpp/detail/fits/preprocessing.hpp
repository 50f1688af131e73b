#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sacpp/detail/fits/interior_point.hpp"
#include "sacpp/detail/objective/leverage.hpp"
#include "sacpp/detail/objective/problem.hpp"

namespace sacpp::detail {

/// The exact minimum of a piecewise linear loss, by Portnoy and Koenker's preprocessing. Only the
/// rows in a band about a first fit enter the linear programme; the others join two pooled rows,
/// above and below. The solution is that of all the rows once no pooled row has changed side.
class PreprocessedFit {
 public:
  explicit PreprocessedFit(const Problem& problem)
      : problem_(problem),
        level_(problem.objective.spec().loss->properties().level),
        leverage_(problem.moments / problem.weight),
        sides_(problem.source.block_count()) {}

  /// A fit on m of n rows is off by about sqrt(p / m) in rank, so the band must hold n sqrt(p / m)
  /// rows or so. The two cost the same at m = (n^2 p)^(1/3). The pilot also needs a few rows for
  /// each coefficient beyond the plane.
  Solution solve(const std::optional<Vector>& start, Precision precision) {
    constexpr double least_pilot = 200;
    constexpr double most_share = 0.7;  // Past it, pooling saves nothing.
    constexpr double pilot_factor = 2;  // Balances the pilot's cost against that of the band.
    constexpr double rows_beyond = 4;
    constexpr double least_pilots = 3;       // Fewer rows than so many pilots are solved whole.
    constexpr double band_from_start = 0.5;  // In pilots. A start that was given is the better fit.
    constexpr double band_from_pilot = 1.5;
    const auto rows = static_cast<double>(problem_.source.rows());
    const auto size = static_cast<double>(problem_.size());
    const double tail = std::min(level_, 1 - level_);
    const double pilot =
        std::max(pilot_factor * std::cbrt(rows * rows * size), rows_beyond * size / tail) +
        least_pilot;
    if (least_pilots * pilot > rows) {
      return solve_band(start ? *start : Vector(Vector::Zero(problem_.size())), 1, precision);
    }
    const Vector theta = fit_pilot(static_cast<Index>(pilot), start);
    // The band doubles until it holds every row.
    for (double share = (start ? band_from_start : band_from_pilot) * pilot / rows;; share *= 2) {
      Solution better = solve_band(theta, share < most_share ? share : 1, precision);
      if (better.converged || share >= most_share) return better;
    }
  }

 private:
  enum Side : std::int8_t { below, above, near };

  Solution solve_rows(const Block& rows, Vector linear, Vector theta,
                      double pooled_weight = 0) const {
    const KinkedProgramme programme{
        rows, level_, std::move(linear), problem_.ridge, problem_.collinear, pooled_weight};
    const bool converged = InteriorPoint(programme).solve(theta);
    return {std::move(theta), converged};
  }

  /// Draws the pilot sample, and fits it unless there is a start already.
  Vector fit_pilot(Index rows, const std::optional<Vector>& start) {
    constexpr Index enough_for_a_band = 4096;
    const BlockBuffer pilot =
        subsample(problem_.source, start ? std::min(rows, enough_for_a_band) : rows);
    Design design;
    problem_.coordinates.design(pilot.block(), design);
    design.write(pilot_);
    if (start) return *start;
    const Vector zero = Vector::Zero(problem_.size());
    const Block block(pilot_.data(), pilot.rows(), pilot_.cols(), pilot.rows(),
                      pilot.block().weights);
    return solve_rows(block, zero, zero).theta;
  }

  /// The residuals, and their sizes relative to how far each row's fitted value may move.
  void locate(const Design& design, const Vector& theta) {
    design.times(theta, residuals_);
    residuals_ = design.last_col() - residuals_;
    leverage_.score(design, margins_);
    kernel.sqrt(margins_.data(), margins_.size());
    margins_ = residuals_.abs() / margins_;
  }

  double band_holding(double share, const Vector& theta) {
    constexpr double on_the_plane = 1e-11;  // Ties there belong to the band.
    locate(Design(pilot_), theta);
    if (!kernel.are_finite(margins_.data(), margins_.size())) return infinity;
    double* const edge =
        margins_.data() + static_cast<Index>(share * static_cast<double>(margins_.size()));
    std::nth_element(margins_.data(), edge, margins_.data() + margins_.size());
    return std::max(*edge, on_the_plane);
  }

  /// Fails if so many pooled rows change side that a wider band is cheaper.
  Solution solve_band(Vector theta, double share, Precision precision) {
    constexpr int most_rounds = 12;
    constexpr int control_rounds = 3;  // It is not convex, so it is linearised afresh a few times.
    constexpr Index rows_for_each_stray = 100;  // A rough fit lets so few be on the wrong side.
    const double band = share < 1 ? band_holding(share, theta) : infinity;
    const auto rows = static_cast<double>(problem_.source.rows());
    near_ = BlockBuffer(problem_.size() + 1);
    near_.reserve(static_cast<Index>(std::min(1.5 * share, 1.0) * rows) + 2, 0);
    for (auto& sides : sides_) sides.clear();
    regroup(theta, band);
    const bool rough = precision == Precision::rough;
    const int least_rounds = !rough && problem_.control ? control_rounds : 1;
    for (int round = 1; round <= most_rounds; ++round) {
      const Index kept = near_.rows();
      Solution solution = solve_grouped(theta);
      if (!solution.converged) return solution;
      theta = solution.theta;
      const Index moved = band < infinity ? regroup(theta, band, kept) : 0;
      if (moved > kept) break;
      if (moved <= (rough ? kept / rows_for_each_stray : 0) && round >= least_rounds) {
        return solution;
      }
    }
    return {theta, false};
  }

  /// Assigns new rows to a group, and moves pooled rows that changed side to the near ones, up to
  /// `most` of them. Returns how many changed side.
  Index regroup(const Vector& theta, double band, Index most = 0) {
    for (Vector& pool : pools_) pool.setZero(problem_.size() + 1);
    pool_weights_ = {};
    Index moved = 0;
    Design design;
    std::array<Array, 2> members;
    problem_.source.for_each([&](const Block& block, Index number) {
      problem_.coordinates.design(block, design);
      locate(design, theta);
      std::vector<Side>& sides = sides_[number];
      const bool fresh = sides.empty();
      sides.resize(block.rows());
      for (Array& weights : members) weights.setZero(block.rows());
      for (Index i = 0; i < block.rows(); ++i) {
        const Side side = residuals_[i] > 0 ? above : below;
        if (fresh) sides[i] = side;
        if (sides[i] == near) continue;
        const double weight = block.weight(i);
        if (fresh ? !(margins_[i] > band) : sides[i] != side && ++moved <= most) {
          sides[i] = near;
          const Vector row = design.row(i);
          near_.append({row.data(), 1, row.size(), 1, &weight}, near_.rows() * 9 / 8);
        } else {
          members[sides[i]][i] = weight;
        }
      }
      for (const Side side : {below, above}) {
        design.add_transposed_times(members[side].data(), pools_[side]);
        pool_weights_[side] += members[side].sum();
      }
    });
    return moved;
  }

  /// The loss is homogeneous, so a pool is its rows' sum, scaled to a typical weight.
  Solution solve_grouped(const Vector& theta) {
    const Index kept = near_.rows();
    const double weight = problem_.mean_weight();
    for (const Side side : {below, above}) {
      if (pool_weights_[side] == 0) continue;
      const Vector pooled = pools_[side] / weight;
      near_.append({pooled.data(), 1, pooled.size(), 1, &weight}, 0);
    }
    Vector linear = Vector::Zero(theta.size());
    if (problem_.control) linear = problem_.control->gradient_at(theta);
    Solution solution = solve_rows(near_.block(), std::move(linear), theta,
                                   pool_weights_[below] + pool_weights_[above]);
    near_.commit(kept - near_.rows());
    return solution;
  }

  const Problem& problem_;
  double level_;
  Leverage leverage_;
  std::vector<std::vector<Side>> sides_;
  Matrix pilot_;
  BlockBuffer near_;
  std::array<Vector, 2> pools_;
  std::array<double, 2> pool_weights_{};
  Array residuals_;
  Array margins_;
};

}  // namespace sacpp::detail
