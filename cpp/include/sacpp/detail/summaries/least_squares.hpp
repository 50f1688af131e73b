#pragma once

#include "sacpp/detail/coreset/batch_scores.hpp"
#include "sacpp/detail/inference/high_leverage.hpp"
#include "sacpp/detail/summaries/triangular_fit.hpp"

namespace sacpp::detail {

/// The default estimator of a quadratic loss. The coefficients and their classical errors are
/// exact. Robust and serial errors need residuals at the final fit, which a coreset's sample
/// supplies.
class LeastSquares : public KnowsRounding {
 public:
  /// The matrices of the parameter's size squared that a result holds at once.
  static constexpr Index matrices = 8;

  struct Digest {
    Triangular::Digest exact;
    Coreset::Digest sampled;
  };

  LeastSquares(const std::shared_ptr<const Objective>& objective, const Options& options)
      : exact_(objective->spec()), sampled_(objective, options) {}

  Index block_rows() const { return sampled_.block_rows(); }
  Index footprint() const { return exact_.footprint() + sampled_.footprint(); }

  bool digest(const Block& block, Count ahead, Digest& out) const {
    exact_.digest(block, out.exact);
    return sampled_.digest(block, ahead, out.sampled);
  }

  bool absorb(const Block& block, Digest& digest) {
    const bool stale = exact_.absorb(block, digest.exact);
    return sampled_.absorb(block, digest.sampled) || stale;
  }

  void make_room(const Options& options) { sampled_.make_room(options); }

  void merge(const LeastSquares& other, const Options& options) {
    exact_.merge(other.exact_);
    sampled_.merge(other.sampled_, options);
  }

  Result result(const Block& pending, const Options& options, const Source* whole) const {
    Triangular all = exact_;
    all.add(pending);
    const double weight = all.weight();
    if (weight == 0) return Result::unknown(sampled_.spec().size());
    const Source sample = sampled_.sample(options.n_jobs, &pending);
    const TriangularFit fit(std::move(all), options.penalty, rounding, sample);
    Result result;
    result.estimate = to_raw(fit.coordinates).parameter(fit.theta);
    if (exact_.weight() == 0 && options.penalty == 0) refine(pending, result.estimate);
    result.collinear = marked(fit.collinear);
    const bool again = whole != nullptr && sampled_.is_sampled();
    const WorkingRows rows{sampled_.objective(), again ? *whole : sample, fit.coordinates};
    const WorkingRows sampled{sampled_.objective(), sample, fit.coordinates};
    const WeightSums weights = weight_sums(sampled, weight);
    if (options.cov_type == CovType::serial) {
      result.set_errors(batch_scores(sampled_, pending.rows(), rows, again, {fit.theta})
                            .errors(fit.coordinates, times_own_transpose(fit.root)));
    } else if (options.cov_type == CovType::classical) {
      classical_variances(fit, rows, weights).report(fit.coordinates, result);
    } else {
      robust_variances(fit, rows, sampled, weights, options).report(fit.coordinates, result);
    }
    mark_unsettled(result, sampled_.spec(), weights.rows);
    return result;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("exact", exact_)("sampled", sampled_);
    archive.expect((exact_.weight() > 0) == (sampled_.rows() > 0));
  }

 private:
  /// Iterative refinement. While every row is still at hand, fitting the residuals restores the
  /// digits that a small intercept loses to centring.
  void refine(const Block& rows, Vector& estimate) const {
    const Index features = rows.cols() - 1;
    const Index lead = estimate.size() - features;
    Matrix table = rows.values;
    for (Index i = 0; i < rows.rows(); ++i) {
      long double residual = table(i, features);
      for (Index j = 0; j < features; ++j) {
        residual -= static_cast<long double>(table(i, j)) * estimate[lead + j];
      }
      table(i, features) = static_cast<double>(residual - (lead == 1 ? estimate[0] : 0));
    }
    if (!kernel.are_finite(table.data(), table.size())) return;
    Triangular residuals = exact_;
    residuals.add({table.data(), rows.rows(), rows.cols(), rows.rows(), rows.weights});
    const TriangularFit fit(std::move(residuals), 0, rounding, Source({rows}, rows.cols(), 1));
    estimate += to_raw(fit.coordinates).parameter(fit.theta);
  }

  /// Every row has the same variance, which the weighted residuals estimate without bias. With
  /// equal weights this needs no rows.
  static EntryVariances classical_variances(const TriangularFit& fit, const WorkingRows& rows,
                                            const WeightSums& weights) {
    const auto rank = static_cast<double>(rows.size() - Index(marked(fit.collinear).size()));
    Matrix meat = weights.typical() * fit.whitened_moments();
    double fitted = weights.typical() * rank;
    if (!weights.are_equal()) {
      meat = sandwich(fit.root.transpose(), model_meat(rows, {fit.theta}, weights, {}));
      fitted = meat.trace();
    }
    EntryVariances variances(to_raw(fit.coordinates).uncentred(fit.root), meat);
    variances.values *= fit.residual_norm / (weights.total - fitted) * fit.residual_norm;
    variances.dof[0] = std::max(weights.effective_rows() * (1 - fitted / weights.total), 1.0);
    return variances;
  }

  /// HC0's, or those corrected for leverage.
  static EntryVariances robust_variances(const TriangularFit& fit, const WorkingRows& rows,
                                         const WorkingRows& sampled, const WeightSums& weights,
                                         const Options& options) {
    const ExpansionPoint point{fit.theta};
    const auto add = [&](GramSum& sum, const Block& block, const Derivatives& each) {
      Array room;
      each.add_outer_products(variance_weights(block, options.weight_type, room), sum.lower);
    };
    const Matrix meat = rows.reduce(point, GramSum(rows.size()), add).whole();
    const Matrix inverse = times_own_transpose(fit.root);
    if (options.cov_type == CovType::HC0) return {to_raw(fit.coordinates).uncentred(inverse), meat};
    const SandwichParts parts{sampled, point, weights, meat,
                              model_meat(sampled, point, weights, fit.moments)};
    return LeverageCorrection(parts, inverse, options.penalty > 0).variances();
  }

  Triangular exact_;
  Coreset sampled_;
};

}  // namespace sacpp::detail
