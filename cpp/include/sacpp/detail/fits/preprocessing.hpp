#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sacpp/detail/fits/band_sums.hpp"
#include "sacpp/detail/fits/interior_point.hpp"

namespace sacpp::detail {

/// The exact minimum of a piecewise linear loss, by Portnoy and Koenker's preprocessing. Only the
/// rows in a band about a first fit enter the linear programme; the others join two pooled rows,
/// above and below. The solution is that of all the rows once no pooled row has changed side.
class PreprocessedFit {
 public:
  /// Makes a pass that adds every row to the sums.
  using Sort = std::function<void(BandSums&)>;

  explicit PreprocessedFit(const Problem& problem)
      : PreprocessedFit(problem, problem.source.rows(),
                        [&](BandSums& sums) { problem.source({&sums}); }) {
    is_sample_ = false;
  }

  /// The same for so many rows, of which the problem's are a weighted sample.
  PreprocessedFit(const Problem& problem, Count rows, Sort sort)
      : problem_(problem),
        rows_(static_cast<double>(rows)),
        sort_(std::move(sort)),
        level_(problem.spec().loss->properties().level) {}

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
    const auto size = static_cast<double>(problem_.size());
    const double tail = std::min(level_, 1 - level_);
    const double pilot =
        std::max(pilot_factor * std::cbrt(rows_ * rows_ * size), rows_beyond * size / tail) +
        least_pilot;
    const bool whole = least_pilots * pilot > rows_ && !is_sample_;
    // A control variate must be linearised near the minimum.
    const Vector theta = start                        ? *start
                         : whole && !problem_.control ? Vector::Zero(problem_.size()).eval()
                                                      : fit_pilot(static_cast<Index>(pilot));
    if (whole) return solve_whole(theta, precision);
    leverage_ = problem_.leverage();
    // The band doubles until it holds every row.
    double share = (start ? band_from_start : band_from_pilot) * pilot / rows_;
    // The band must hold the worst entry's error on either side. A start errs by a standard error
    // in each, or by half as much again if it was streamed.
    constexpr double margin = 2 * 1.5;
    share = std::max(share,
                     margin * std::sqrt(2 * std::log(size + 1) * tail * (1 - tail) * size / rows_));
    for (;; share *= 2) {
      if (share >= most_share && !is_sample_) return solve_whole(theta, precision);
      Solution better =
          solve_band(theta, share < most_share ? band_holding(share, theta) : infinity, precision);
      if (better.converged || share >= most_share) return better;
    }
  }

 private:
  /// The rows of a programme: in working coordinates, with y after the dense regressors.
  struct Programme {
    BlockBuffer rows;
    Indices places;
  };

  /// The control variate is not convex, so it is linearised afresh a few times.
  int least_rounds(Precision precision) const {
    constexpr int control_rounds = 3;
    return precision != Precision::rough && problem_.control ? control_rounds : 1;
  }

  void append(const Block& rows, Index room, Programme& to) const {
    Design design;
    problem_.coordinates.design(rows, design);
    if (to.rows.cols() == 0) to = {BlockBuffer(design.cols()), design.places()};
    to.rows.reserve(room - to.rows.rows(), 0);
    Matrix columns;
    design.write_dense(design.cols(), columns);
    Block working(columns.data(), rows.rows(), columns.cols(), rows.rows(), rows.weights);
    working.sparse = design.sparse();
    to.rows.append(working, 0);
  }

  /// The loss is homogeneous, so a pool is its rows' sum, scaled to a typical weight.
  void append_pool(const Vector& pool, Programme& to) const {
    const Index size = problem_.size();
    const double weight = problem_.weight / rows_;
    Vector dense = pool / weight;
    SparseBuffer sparse;
    if (problem_.spec().layout) {
      Vector rest = std::exchange(dense, Vector(to.rows.cols()));
      for (Index j = 0; j + 1 < dense.size(); ++j) dense[j] = std::exchange(rest[to.places[j]], 0);
      dense[dense.size() - 1] = rest[size];
      sparse.truncate(0);
      for (Index j = 0; j < size; ++j) {
        if (rest[j] != 0) sparse.add(j, rest[j]);
      }
      sparse.end_row();
    }
    Block row(dense.data(), 1, to.rows.cols(), 1, &weight);
    row.sparse = sparse.view();
    to.rows.append(row, 0);
  }

  Solution solve_rows(const Programme& rows, Vector theta, bool with_control,
                      double pooled_weight = 0) const {
    Vector linear = Vector::Zero(theta.size());
    if (with_control && problem_.control) linear = problem_.control->gradient_at(theta);
    const KinkedProgramme programme{
        rows.rows.block(),  level_,        std::move(linear), problem_.ridge,
        problem_.collinear, pooled_weight, rows.places};
    const bool converged = InteriorPoint(programme).solve(theta);
    return {std::move(theta), converged};
  }

  Vector fit_pilot(Index rows) const {
    const BlockBuffer sample = subsample(problem_.source, rows);
    Programme pilot;
    append(sample.block(), sample.rows(), pilot);
    return solve_rows(pilot, Vector::Zero(problem_.size()), false).theta;
  }

  Solution solve_whole(const Vector& start, Precision precision) const {
    Programme all;
    problem_.source.for_each(
        [&](const Block& block, Index /*number*/) { append(block, problem_.source.rows(), all); });
    Solution solution{start, true};
    for (int round = 0; solution.converged && round < least_rounds(precision); ++round) {
      solution = solve_rows(all, solution.theta, true);
    }
    return solution;
  }

  double band_holding(double share, const Vector& theta) const {
    constexpr double on_the_plane = 1e-11;  // Ties there belong to the band.
    constexpr Index enough_rows = 4096;
    const BlockBuffer sample = subsample(problem_.source, enough_rows);
    Design design;
    Array residuals;
    Array margins;
    problem_.coordinates.design(sample.block(), design);
    locate(design, theta, leverage_, residuals, margins);
    if (!kernel.are_finite(margins.data(), margins.size())) return infinity;
    const double* const weights = is_sample_ ? sample.block().weights : nullptr;
    return std::max(InverseCdf::of(margins.data(), weights, margins.size()).quantile(share),
                    on_the_plane);
  }

  /// Fails if so many pooled rows change side that a wider band is cheaper.
  Solution solve_band(const Vector& start, double band, Precision precision) const {
    constexpr int most_rounds = 12;
    // A rough fit lets a few rows be on the wrong side: few, even if all bear on one entry.
    const Index rows_for_each_stray = 20 * problem_.size();
    std::vector<Vector> planes{start};
    Programme near;
    Count kept = 0;
    for (int round = 0; round <= most_rounds; ++round) {
      BandSums sums(problem_.coordinates, leverage_, band, planes, round == 0 ? most_rows : kept);
      sort_(sums);
      if (round > 0 && sums.newly_near > kept) break;
      const Count tolerated = precision == Precision::rough ? kept / rows_for_each_stray : 0;
      if (round >= least_rounds(precision) && sums.newly_near <= tolerated) {
        return {planes.back(), true};
      }
      const std::vector<Block> pages = sums.kept.pages();
      Index room = near.rows.rows() + 2;
      for (const Block& page : pages) room += page.rows();
      for (const Block& page : pages) append(page, room, near);
      if ((kept += sums.newly_near) == 0) break;
      const Index own_rows = near.rows.rows();
      double pooled_weight = 0;
      for (const Vector& pool : sums.pools) {
        pooled_weight += pool[pool.size() - 1];
        if (pool[pool.size() - 1] > 0) append_pool(pool, near);
      }
      Solution solution = solve_rows(near, planes.back(), true, pooled_weight);
      if (!solution.converged) return solution;
      near.rows.commit(own_rows - near.rows.rows());
      planes.push_back(std::move(solution.theta));
    }
    return {planes.back(), false};
  }

  const Problem& problem_;
  double rows_;
  bool is_sample_ = true;
  Sort sort_;
  double level_;
  Leverage leverage_;
};

}  // namespace sacpp::detail
