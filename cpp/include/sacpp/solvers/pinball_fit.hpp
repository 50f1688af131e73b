#pragma once

#include <optional>
#include <vector>

#include "sacpp/fields/pinball.hpp"
#include "sacpp/kernels/leverage.hpp"
#include "sacpp/solvers/interior_point.hpp"

namespace sacpp {

/// Exact quantile regression by Portnoy and Koenker's preprocessing. Only the rows near a first fit
/// enter the linear programme; the others join two pooled rows, above and below. The solution is
/// that of all the rows once no pooled row has changed side.
class PinballFit {
 public:
  PinballFit(const fields::Pinball& field, const Problem& problem)
      : field_(field),
        problem_(problem),
        leverage_(problem.moments / problem.weight),
        sides_(problem.rows.block_count()) {}

  Solution solve(const std::optional<Vector>& start, Precision precision) {
    const auto rows = static_cast<double>(problem_.rows.rows());
    const auto size = static_cast<double>(problem_.size());
    const double tail = std::min(field_.level(), 1 - field_.level());
    // A fit on m rows is off by about sqrt(size / m) in rank, which sets the band to keep.
    const double pilot_rows = std::max(2 * std::cbrt(rows * rows * size), 4 * size / tail) + 200;
    Solution solution{start.value_or(Vector::Zero(problem_.size()))};
    if (3 * pilot_rows > rows) return solve_band(solution.theta, 1, precision);

    solution.theta = fit_pilot(static_cast<Index>(pilot_rows), start);
    // The band doubles until it covers every row, so this ends.
    for (double share = (start ? 0.5 : 1.5) * pilot_rows / rows;; share *= 2) {
      const Solution better = solve_band(solution.theta, share < 0.7 ? share : 1, precision);
      if (better.converged || share >= 0.7) return better;
    }
  }

 private:
  enum Side : std::int8_t { below, above, near };

  /// Draws the pilot sample, and fits it unless there is a start already.
  Vector fit_pilot(Index rows, const std::optional<Vector>& start) {
    const BlockBuffer pilot = subsample(problem_.rows, start ? std::min<Index>(rows, 4096) : rows);
    Design design;
    problem_.coordinates.design(pilot.block(), design);
    design.write(pilot_);
    if (start) return *start;
    const Vector zero = Vector::Zero(problem_.size());
    return InteriorPoint(pilot_, row_weights(pilot.block()), field_.level(), problem_, zero)
        .solve(zero)
        .theta;
  }

  /// The residuals, and their sizes relative to how far each row's fitted value may move.
  void locate(const Design& design, const Vector& theta) {
    design.times(theta, residuals_);
    residuals_ = design.last_col() - residuals_;
    leverage_.score(design, margins_);
    margins_ = residuals_.abs() / margins_.sqrt();
  }

  double band_holding(double share, const Vector& theta) {
    locate(Design(pilot_), theta);
    if (!all_finite(margins_)) return infinity;
    const auto edge =
        margins_.begin() + static_cast<Index>(share * static_cast<double>(margins_.size()));
    std::nth_element(margins_.begin(), edge, margins_.end());
    return std::max(*edge, 1e-11);
  }

  /// Fails if so many pooled rows change side that a wider band is cheaper.
  Solution solve_band(Vector theta, double share, Precision precision) {
    const double band = share < 1 ? band_holding(share, theta) : infinity;
    const auto rows = static_cast<double>(problem_.rows.rows());
    near_ = BlockBuffer(problem_.size() + 1);
    near_.reserve(static_cast<Index>(std::min(1.5 * share, 1.0) * rows) + 2, 0);
    for (auto& sides : sides_) sides.clear();
    regroup(theta, band);
    // The tilt is not convex, so it is linearised afresh a few times.
    int tilt_rounds = precision != Precision::anchor && !problem_.tilt.curvature.isZero(0) ? 3 : 1;
    for (int round = 0; round < 12; ++round) {
      const Index kept = near_.rows();
      const Solution solution = solve_grouped(theta);
      if (!solution.converged) return solution;
      theta = solution.theta;
      const Index moved = band < infinity ? regroup(theta, band, kept) : 0;
      if (moved > kept) break;
      --tilt_rounds;
      if (moved <= (precision != Precision::anchor ? 0 : kept / 100) && tilt_rounds <= 0) {
        return solution;
      }
    }
    return {theta, false};
  }

  /// Assigns new rows to a group, and moves pooled rows that changed side to the near ones, up to
  /// `most` of them. Returns how many changed side.
  Index regroup(const Vector& theta, double band, Index most = 0) {
    pools_.setZero(problem_.size() + 1, 2);
    pool_weights_.setZero();
    Index moved = 0;
    Design design;
    Matrix members;
    problem_.rows.for_each([&](const Block& block, Index index) {
      problem_.coordinates.design(block, design);
      locate(design, theta);
      std::vector<Side>& sides = sides_[index];
      const bool fresh = sides.empty();
      sides.resize(block.rows());
      members.setZero(block.rows(), 2);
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
          members(i, sides[i]) = weight;
        }
      }
      for (const Side side : {below, above}) {
        design.add_transposed_times(members.col(side).data(), pools_.col(side));
        pool_weights_[side] += members.col(side).sum();
      }
    });
    return moved;
  }

  /// The pinball loss is homogeneous, so a pool is its rows' sum, scaled to a typical weight.
  Solution solve_grouped(const Vector& theta) {
    const Index kept = near_.rows();
    const double weight = problem_.weight / static_cast<double>(problem_.rows.rows());
    for (const Side side : {below, above}) {
      if (pool_weights_[side] == 0) continue;
      const Vector pooled = pools_.col(side) / weight;
      near_.append({pooled.data(), 1, pooled.size(), 1, &weight}, 0);
    }
    const Block rows = near_.block();
    Solution solution = InteriorPoint(rows.values, row_weights(rows), field_.level(), problem_,
                                      problem_.tilt.gradient(theta))
                            .solve(theta);
    near_.commit(kept - near_.rows());
    return solution;
  }

  const fields::Pinball& field_;
  const Problem& problem_;
  Leverage leverage_;
  std::vector<std::vector<Side>> sides_;
  Matrix pilot_;
  BlockBuffer near_;
  Matrix pools_;
  Eigen::Array<double, 2, 1, Eigen::DontAlign> pool_weights_;
  Array residuals_;
  Array margins_;
};

inline Solution minimise(const fields::Pinball& field, const Problem& problem,
                         const std::optional<Vector>& start, Precision precision) {
  return PinballFit(field, problem).solve(start, precision);
}

}  // namespace sacpp
