#pragma once

#include <algorithm>
#include <iterator>

#include "sacpp/core/options.hpp"
#include "sacpp/detail/inference/bread.hpp"
#include "sacpp/detail/inference/high_leverage.hpp"
#include "sacpp/detail/inference/lone_clusters.hpp"
#include "sacpp/detail/inference/quantile_variances.hpp"

namespace sacpp::detail {

// Which sums each kind of error needs, and the variances that they give.

/// Whether `QuantileVariances` gives the errors. It has a bread of its own.
inline bool has_own_bread(const Objective& objective, const Options& options) {
  return options.cov_type == CovType::robust &&
         objective.kind() == Objective::Kind::piecewise_linear;
}

/// The point at which errors are summed. If the residuals are one tie, any width tells that tie
/// from the others.
inline ExpansionPoint point_of_errors(const Problem& problem, const Vector& theta,
                                      const Options& options) {
  ExpansionPoint point = problem.point(theta);
  if (has_own_bread(problem.objective, options) && point.bandwidth == 0) point.bandwidth = 1;
  return point;
}

/// Which rows the sums are over.
enum class Rows : std::uint8_t {
  sampled,  ///< A coreset's sample.
  kept,     ///< The same, while it has dropped none.
  all,      ///< The stream's own, in its order.
};

inline unsigned sums_wanted(const Objective& objective, const Options& options, Rows rows,
                            bool equal_weights) {
  const Specification& spec = objective.spec();
  const bool classical = options.cov_type == CovType::classical && spec.is_regression();
  const bool serial = options.cov_type == CovType::serial;
  unsigned wanted = 0;
  const auto want = [&](bool needed, unsigned sums) { wanted |= needed ? sums : 0U; };
  want(!has_own_bread(objective, options) && !(classical && objective.has_kink()),
       SandwichSums::of_hessian);
  want(!spec.is_regression() || !(classical || serial || spec.clustered), SandwichSums::of_meat);
  want(serial && rows == Rows::all, SandwichSums::of_batches);
  want(spec.clustered && rows != Rows::sampled, SandwichSums::of_clusters);
  want(spec.is_regression() && rows != Rows::sampled, SandwichSums::of_excess);
  want(wanted == 0, SandwichSums::of_meat);
  if (!classical) return wanted;
  const LossProperties& loss = spec.loss->properties();
  want(objective.has_kink() || (loss.log_degree && loss.free_dispersion),
       SandwichSums::of_expected);
  want(!equal_weights, SandwichSums::of_model_meat);
  want(loss.free_dispersion, SandwichSums::of_pearson);
  return wanted;
}

/// Multiplies a classical sandwich by the dispersion: Pearson's sum, over the weight that is not
/// `fitted`.
inline void estimate_dispersion(EntryVariances& variances, double pearson, double fitted,
                                const WeightSums& weights) {
  variances.scale(pearson / (weights.total - fitted));
  variances.dof[0] = std::max(weights.effective_rows() * (1 - fitted / weights.total), 1.0);
}

/// Those of a regression whose model is right. A smooth loss's bread is the expected information.
inline EntryVariances classical_variances(const Problem& problem, const SandwichSums& sums,
                                          const WeightSums& weights, Matrix inverse) {
  const bool has_expected = sums.has(SandwichSums::of_expected);
  if (has_expected && !problem.objective.has_kink()) {
    const Mask held = inverse.diagonal().array() == 0;
    inverse = BlockCholesky(problem.penalised(sums.expected), held).inverse();
  }
  const Matrix meat = sums.has(SandwichSums::of_model_meat)
                          ? sums.model_meat
                          : weights.typical() * (has_expected ? sums.expected : sums.hessian);
  EntryVariances variances(problem.coordinates, inverse, meat);
  if (sums.has(SandwichSums::of_pearson)) {
    estimate_dispersion(variances, sums.pearson,
                        kernel.dot(inverse.data(), meat.data(), meat.size()), weights);
  } else {
    variances.scale(problem.coordinates.loss_scale());  // The dispersion of the working loss.
  }
  return variances;
}

/// The sandwich of the problem's rows with this meat: HC0's, or that corrected for few rows.
inline EntryVariances robust_variances(const Problem& problem, const SandwichSums& sums,
                                       const Matrix& meat, const WeightSums& weights,
                                       const Matrix& inverse, const Options& options) {
  const Specification& spec = problem.spec();
  const auto parts = [&](const Matrix& unweighted) {
    return SandwichParts{problem, sums.point, weights, meat,
                         model_meat(problem, sums.point, weights, unweighted)};
  };
  if (has_own_bread(problem.objective, options)) {
    const double level = spec.loss->properties().level;
    return QuantileVariances(parts(level * (1 - level) * problem.moments), problem, sums)
        .variances();
  }
  const bool corrected = options.cov_type == CovType::robust && !spec.clustered;
  if (corrected && spec.is_regression()) {
    return LeverageCorrection(parts(sums.hessian), inverse, options.penalty > 0).variances();
  }
  EntryVariances variances(problem.coordinates, inverse, meat);
  if (corrected) {
    const WeightSums::Correction correction = weights.correction(options.cov_type);
    variances.scale(correction.factor);
    variances.dof[0] = correction.dof;
  }
  return variances;
}

inline EntryVariances cluster_variances(const Problem& problem, const SandwichSums& sums,
                                        const ClusterMeat& clusters, const WeightSums& weights,
                                        const Matrix& inverse, const Options& options) {
  constexpr double least_share = 1.0 / 16;  // Less than this is lost in the noise's own noise.
  EntryVariances variances =
      robust_variances(problem, sums, clusters.meat, weights, inverse, options);
  if (clusters.noise.size() > 0) {
    const Vector noise = sandwich_variances(variances.bread, clusters.noise);
    for (Index j = 0; j < noise.size(); ++j) {
      variances.values[j] =
          std::max(variances.values[j] - noise[j], least_share * variances.values[j]);
    }
  }
  const auto rank = static_cast<double>(problem.size() - Index(marked(problem.collinear).size()));
  variances.scale(clusters.factor(weights.rows, problem.spec().is_regression() ? rank : 1));
  variances.dof.setConstant(1, std::max(static_cast<double>(clusters.clusters - 1), 1.0));
  if (options.cov_type == CovType::robust && problem.spec().is_regression()) {
    const Indices lone = entries_of_lone_clusters(problem);
    const Indices before = std::exchange(variances.undetermined, {});
    std::set_union(before.begin(), before.end(), lone.begin(), lone.end(),
                   std::back_inserter(variances.undetermined));
  }
  if (clusters.clusters < 2) variances.undetermined = first_indices(problem.size());
  return variances;
}

inline BatchScores batch_scores(const SandwichSums& sums) {
  const Batches<BatchScore> batches = long_batches(sums.batches);
  const auto count = static_cast<Index>(batches.all().size());
  BatchScores scores{Matrix(sums.gradient.size(), count), Vector(count)};
  for (Index k = 0; k < count; ++k) {
    scores.sums.col(k) = batches.all()[k].summary.sum;
    scores.sizes[k] = static_cast<double>(batches.all()[k].size);
  }
  return scores;
}

}  // namespace sacpp::detail
