#pragma once

#include "sacpp/detail/coreset/batch_scores.hpp"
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
    if (options.cov_type == CovType::serial) {
      result.set_errors(batch_scores(sampled_, pending.rows(), rows, again, {fit.theta})
                            .errors(fit.coordinates, times_own_transpose(fit.root)));
    } else if (options.cov_type == CovType::classical) {
      const double dof = weight - static_cast<double>(rows.size() - Index(result.collinear.size()));
      result.dof[0] = dof;
      result.std_error = sandwich_errors(fit.coordinates, fit.root, fit.whitened_moments()) *
                         (fit.residual_norm / std::sqrt(dof));
    } else {
      result.std_error = robust_errors(fit, rows);
    }
    mark_unsettled(result, sampled_.spec(), weight);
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

  static Vector robust_errors(const TriangularFit& fit, const WorkingRows& rows) {
    const auto add = [](GramSum& sum, const Block& block, const Derivatives& each) {
      each.add_outer_products(block.weights, sum.lower);
    };
    const Matrix meat = rows.reduce({fit.theta}, GramSum(rows.size()), add).whole();
    return sandwich_errors(fit.coordinates, times_own_transpose(fit.root), meat);
  }

  Triangular exact_;
  Coreset sampled_;
};

}  // namespace sacpp::detail
