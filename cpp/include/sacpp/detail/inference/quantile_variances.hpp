#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/detail/inference/errors.hpp"
#include "sacpp/detail/inference/flat_planes.hpp"
#include "sacpp/detail/inference/sparsity.hpp"
#include "sacpp/detail/inference/ties.hpp"

// The default errors of a quantile regression. With f_i the density of row i's residual at 0,
// J = sum w f z z' and a_i = J^-1 z_i, entry j of the estimate errs by sum w_i a_ij psi_i, where
// psi is the loss's slope. One bandwidth cannot estimate every f_i: a small group has no row within
// it, and a wide group's rows lie beyond it. So this takes two steps.
//
// 1. A kernel with heavy tails, 1 / (|residual| + bandwidth), gives a J that every row informs. It
//    settles only which rows bear on each entry: row i by the mass w_i a_ij^2.
// 2. The residuals under those masses give the entry a sparsity (one over a density) of its own, in
//    a window that suits the number of rows that the masses count as. The rows in the window are
//    its degrees of freedom.
//
// With P the curvature that is no density (the penalty's, and that of firm ties), the variance is
//
//   f^2 (max(sum w^2 a^2 psi^2, level (1 - level) sum w^2 a^2) + bias^2),
//   f = (J^-1)_jj / (1 / sparsity + (J^-1 P J^-1)_jj),
//
// where f puts the measured density in the place of the kernel's. The maximum guards a small group,
// whose own psi are few and partly 0.

namespace sacpp::detail {

class QuantileVariances {
 public:
  /// `problem` has the rows behind `sums`.
  QuantileVariances(const SandwichParts& parts, const Problem& problem, const SandwichSums& sums)
      : parts_(parts),
        problem_(problem),
        level_(problem.objective.spec().loss->properties().level),
        size_(problem.size()) {
    constexpr double tie_density = 1e6;       // Over the bandwidth: firm ties hold the plane still.
    constexpr double ties_a_coefficient = 2;  // Any fit passes through one row for each.
    const double density = sums.curvature / problem.weight;
    KernelSums near = kernel_sums();
    tie_regressors_ = std::move(near.tie_regressors);
    tie_count_ = near.tie_count;
    fits_every_row_ = near.total == 0;
    held_ = problem.penalised(Matrix::Zero(size_, size_));
    if (tie_count_ > ties_a_coefficient * static_cast<double>(size_)) {
      const Vector gradient = sums.gradient + problem.other_gradient(parts.point.theta);
      held_ += tie_density / parts.point.bandwidth *
               firm_ties(problem, near.ties.block(), gradient, parts.model_meat);
    }
    // The fit put its rows on the plane, so they show nothing of their density, and take the mean.
    jacobian_ = Matrix::Zero(size_, size_);
    if (near.ties.rows() > 0) {
      Design ties;
      problem.coordinates.design(near.ties.block(), ties);
      add_gram(ties, near.ties.block().weights, jacobian_);
    }
    jacobian_ =
        density * jacobian_ + (fits_every_row_ ? 0 : sums.curvature / near.total) * near.jacobian;
    mirror(jacobian_);
    jacobian_ += held_;
  }

  EntryVariances variances() const {
    // With fewer rows expected beyond the plane, the quantile may lie past all of them.
    constexpr double fewest_beyond = 1.25;
    const Matrix inverse = BlockCholesky(jacobian_, problem_.collinear).inverse();
    EntryVariances out(problem_.coordinates, inverse, parts_.meat);
    // The model has independent rows, so it says nothing of clusters.
    if (!problem_.spec().clustered) out.plain.meat = parts_.model_meat;
    const Vector of_model = sandwich_variances(out.bread, out.plain.meat);
    const Vector of_inverse = sandwich_variances(out.bread, jacobian_);
    const Vector held = sandwich_variances(out.bread, held_);
    // A row on the plane is on neither side, which moves the rank by 1/2 - level on average.
    const Matrix bias = product(out.bread, tie_regressors_) * (0.5 - level_) *
                        std::min(1.0, static_cast<double>(size_) / tie_count_);
    const MassSums masses = mass_sums(out.bread);
    const Matrix flat = to_raw(problem_.coordinates).uncentred(moves_to_flat_planes(parts_));
    out.dof.resize(size_);
    for (Index j = 0; j < size_; ++j) {
      const double total = masses.totals[j];
      const double rows = total / masses.squares[j] * total;
      const Sparsity sparsity = masses.histograms.sparsity(j, level_, total, rows);
      const double factor = of_inverse[j] / (1 / (sparsity.value * problem_.weight) + held[j]);
      out.values[j] =
          factor * factor * (std::max(out.values[j], of_model[j]) + std::pow(bias(j, 0), 2));
      for (Index k = 0; k < flat.cols(); ++k) {
        out.values[j] = std::max(out.values[j], std::pow(flat(j, k) / z95, 2));
      }
      for (Index k = 0; k < size_; ++k) out.bread(j, k) *= factor;
      out.dof[j] = std::max(sparsity.rows - 2, 1.0);  // A row at each end sets the window.
      // The rows that a skewness counts: a group's size, and less swayed by one large x than
      // `rows`.
      const double spread_over = std::pow(total / masses.cubes[j], 2) * total;
      // No row is beyond a plane that fits them all, and only a lone row then shows nothing.
      const double beyond = spread_over * (fits_every_row_ ? 1 : std::min(level_, 1 - level_));
      const bool is_firm = fits_every_row_ || 2 * held[j] > of_inverse[j];
      if (beyond < fewest_beyond || (sparsity.rows == 0 && !is_firm)) {
        out.undetermined.push_back(j);
      }
    }
    return out;
  }

 private:
  struct KernelSums {
    Matrix jacobian;
    double total = 0;  ///< Of the kernel's weights.
    BlockBuffer ties;  ///< The rows on the plane.
    Vector tie_regressors;
    double tie_count = 0;

    void merge(const KernelSums& other) {
      add_lower(other.jacobian, jacobian);
      total += other.total;
      ties.append(other.ties.block(), 0);
      tie_regressors += other.tie_regressors;
      tie_count += other.tie_count;
    }
  };

  /// Of the masses, which are here times the total weight so that they have no unit.
  struct MassSums {
    ResidualHistograms histograms;
    Array totals;
    Array squares;
    Array cubes;  ///< Of the masses' roots.

    void merge(const MassSums& other) {
      histograms.merge(other.histograms);
      totals += other.totals;
      squares += other.squares;
      cubes += other.cubes;
    }
  };

  static bool is_on_plane(const Derivatives& each, Index i) { return each.gradient[i] == 0; }

  Array own(const Block& block) const {
    return own_weights(block, problem_.objective.spec().weight_type);
  }

  KernelSums kernel_sums() const {
    const Source& rows = parts_.sample.source;
    const auto add = [&](KernelSums& sums, const Block& block, const Derivatives& each) {
      Array weights = (each.residual.abs() + parts_.point.bandwidth).inverse();
      block.weigh(weights);
      const Array own_weight = own(block);
      Array tied = Array::Zero(block.rows());
      for (Index i = 0; i < block.rows(); ++i) {
        if (!is_on_plane(each, i)) continue;
        weights[i] = 0;
        tied[i] = block.weight(i);
        sums.tie_count += tied[i] / own_weight[i];
        sums.ties.append(block.part(i, 1), rows.rows());
      }
      add_gram(each.directions, weights.data(), sums.jacobian);
      sums.total += weights.sum();
      each.directions.add_transposed_times(tied.data(), sums.tie_regressors);
    };
    const KernelSums zero{Matrix::Zero(size_, size_), 0, BlockBuffer(rows.columns()),
                          Vector::Zero(size_)};
    return parts_.sample.reduce(parts_.point, zero, add);
  }

  MassSums mass_sums(const Matrix& bread) const {
    const Matrix scaled = bread * problem_.weight;
    const auto add = [&](MassSums& sums, const Block& block, const Derivatives& each) {
      const Matrix moves = each.directions.mapped(scaled);
      const Array own_weight = own(block);
      Array masses(size_);
      for (Index i = 0; i < block.rows(); ++i) {
        const auto move = Array::Map(&moves(0, i), size_);
        const double own_share = own_weight[i] / problem_.weight;
        masses = block.weight(i) / problem_.weight * move.square();
        sums.totals += masses;
        sums.squares += own_share * move.square() * masses;
        sums.cubes += std::sqrt(own_share) * move.abs() * masses;
        if (!is_on_plane(each, i)) sums.histograms.add(each.residual[i], masses.data());
      }
    };
    const MassSums zero{ResidualHistograms(size_, parts_.point.bandwidth), Array::Zero(size_),
                        Array::Zero(size_), Array::Zero(size_)};
    return parts_.sample.reduce(parts_.point, zero, add);
  }

  const SandwichParts& parts_;
  const Problem& problem_;
  double level_;
  Index size_;
  Matrix held_;            ///< P
  Matrix jacobian_;        ///< The kernel's, with that.
  Vector tie_regressors_;  ///< sum w z over the rows on the plane,
  double tie_count_ = 0;   ///< and their number.
  bool fits_every_row_ = false;
};

}  // namespace sacpp::detail
