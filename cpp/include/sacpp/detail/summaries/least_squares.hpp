#pragma once

#include "sacpp/detail/coreset/batch_scores.hpp"
#include "sacpp/detail/inference/variances.hpp"
#include "sacpp/detail/summaries/triangular_fit.hpp"

namespace sacpp::detail {

/// The default estimator of a quadratic loss on dense, independent rows. The coefficients and their
/// classical errors are exact. Robust and serial errors need residuals at the final fit, which a
/// coreset's sample supplies.
class LeastSquares : public KnowsRounding {
 public:
  /// The matrices of the parameter's size squared that a result holds at once.
  static constexpr Index matrices = 8;

  struct Digest {
    Triangular::Digest exact;
    Coreset::Digest sampled;
  };

  LeastSquares(const std::shared_ptr<const Objective>& objective, const Options& options)
      : exact_(objective->spec()), sampled_(objective, options, false) {}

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

  Findings result(const Block& pending, const Options& options, const AllRows* whole) const {
    Triangular all = exact_;
    all.add(pending);
    const double weight = all.weight();
    if (weight == 0) return Result::unknown(sampled_.spec().size());
    const Source sample = sampled_.sample(options.n_jobs, &pending);
    if (sample.layout()) all.centre_only(sample.layout()->dense);
    const TriangularFit fit(std::move(all), options.penalty, rounding, sample);
    Result result;
    result.estimate = to_raw(fit.coordinates).parameter(fit.theta);
    if (exact_.weight() == 0 && options.penalty == 0 && pending.rows() >= fit.theta.size()) {
      refine(pending, result.estimate);
    }
    result.collinear = marked(fit.collinear);
    if (whole != nullptr)
      result.deviance = std::pow(fit.residual_norm / fit.coordinates.residual_scale(), 2);

    const WorkingRows sampled{sampled_.objective(), sample,
                              fit.coordinates.for_rows(sample.layout())};
    const WeightSums weights = weight_sums(sampled, weight);
    if (!shows_errors(result, sampled.spec(), weights.rows)) {
      result.std_error.setConstant(result.estimate.size(), undefined);
      return result;
    }
    const bool again = whole != nullptr && sampled_.is_sampled();
    const Sum sum = [&](unsigned wanted) {
      return SandwichSums::over(again ? whole->pass : std::cref(sample), sampled.coordinates,
                                {fit.theta}, wanted);
    };
    if (options.cov_type == CovType::serial) {
      const BatchScores scores = again
                                     ? batch_scores(sum(SandwichSums::of_batches))
                                     : batch_scores(sampled_, pending.rows(), sampled, {fit.theta});
      return findings(std::move(result),
                      scores.variances(sampled.coordinates, times_own_transpose(fit.root)),
                      weights.rows);
    }
    return findings(std::move(result),
                    options.cov_type == CovType::classical
                        ? classical_variances(fit, sampled, sum, weights)
                        : robust_variances(fit, sampled, sum, weights, options),
                    weights.rows);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("exact", exact_)("sampled", sampled_);
    archive.expect((exact_.weight() > 0) == (sampled_.rows() > 0));
  }

 private:
  /// Makes these `SandwichSums`, of every row if it can.
  using Sum = std::function<SandwichSums(unsigned)>;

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
  static EntryVariances classical_variances(const TriangularFit& fit, const WorkingRows& sampled,
                                            const Sum& sum, const WeightSums& weights) {
    const auto rank = static_cast<double>(sampled.size() - Index(marked(fit.collinear).size()));
    Matrix meat = weights.typical() * fit.whitened_moments();
    double fitted = weights.typical() * rank;
    if (!weights.are_equal()) {
      meat = sandwich(fit.root.transpose(), sum(SandwichSums::of_model_meat).model_meat);
      fitted = meat.trace();
    }
    EntryVariances variances(sampled.coordinates, fit.root, std::move(meat));
    estimate_dispersion(variances, fit.residual_norm * fit.residual_norm, fitted, weights);
    return variances;
  }

  /// HC0's, or those corrected for leverage.
  static EntryVariances robust_variances(const TriangularFit& fit, const WorkingRows& sampled,
                                         const Sum& sum, const WeightSums& weights,
                                         const Options& options) {
    const ExpansionPoint point{fit.theta};
    const Matrix meat = sum(SandwichSums::of_meat).meat;
    const Matrix inverse = times_own_transpose(fit.root);
    if (options.cov_type == CovType::HC0) return {sampled.coordinates, inverse, meat};
    const SandwichParts parts{sampled, point, weights, meat,
                              model_meat(sampled, point, weights, fit.moments())};
    return LeverageCorrection(parts, inverse, options.penalty > 0).variances();
  }

  Triangular exact_;
  Coreset sampled_;
};

}  // namespace sacpp::detail
