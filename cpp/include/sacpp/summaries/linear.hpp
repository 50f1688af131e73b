#pragma once

#include "sacpp/summaries/coreset_errors.hpp"
#include "sacpp/summaries/triangular.hpp"

namespace sacpp {

/// The default solver of least squares. The coefficients and their classical errors are exact.
/// Robust and serial errors need residuals at the final fit, which a coreset's sample supplies.
class Linear {
 public:
  static constexpr Index max_features = max_matrix_columns;

  struct Digest {
    Triangular::Digest exact;
    Coreset<fields::LeastSquares>::Digest sampled;
  };

  Linear() = default;

  Linear(Index columns, const Options& options)
      : exact_(columns, options.fit_intercept), sampled_(columns, options, {}) {}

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

  void make_room() { sampled_.make_room(); }

  void merge(const Linear& other, const Options& options) {
    exact_.merge(other.exact_);
    sampled_.merge(other.sampled_, options);
  }

  Result result(const Block& pending, const Options& options, const Source* whole) const {
    Triangular all = with_rows(exact_, pending);
    const double weight = all.weight();
    if (weight == 0) {
      return Result::unknown(
          Coordinates::size(pending.cols(), Response::real, options.fit_intercept));
    }
    const LeastSquaresFit fit = std::move(all).fit(options.penalty);
    Result result;
    result.estimate = fit.coordinates.to_raw(fit.theta);
    if (exact_.weight() == 0 && options.penalty == 0) refine(pending, result.estimate);
    result.collinear = marked(fit.collinear);
    const Source sample = sample_of(sampled_, pending, options.n_jobs);
    const bool exact = whole != nullptr && sampled_.anchor();
    const FramedRows rows{exact ? *whole : sample, fit.coordinates};
    if (options.cov_type == CovType::serial) {
      result.errors = batch_scores(sampled_, pending.rows(), rows, exact, {fit.theta})
                          .errors(fit.coordinates, times_own_transpose(fit.root));
    } else if (options.cov_type == CovType::classical) {
      result.errors.dof = weight - static_cast<double>((!fit.collinear).count());
      const Matrix influence = fit.coordinates.uncentre(fit.influence());
      result.errors.values = fit.coordinates.to_raw_units(
          influence.rowwise().norm() * (fit.residual_norm / std::sqrt(result.errors.dof)));
    } else {
      result.errors.values = robust_errors(fit, rows, weight);
    }
    mark_unsettled(result, weight);
    return result;
  }

  bool is_for(Index columns, const Options& options) const {
    return exact_.is_for(columns, options.fit_intercept) && sampled_.is_for(columns, options);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("exact", exact_)("sampled", sampled_);
    archive.expect((exact_.weight() > 0) == (sampled_.position() > 0));
  }

 private:
  static Triangular with_rows(Triangular summary, const Block& rows) {
    if (rows.rows() == 0) return summary;
    Triangular::Digest digest;
    summary.digest(rows, digest);
    summary.absorb(rows, digest);
    return summary;
  }

  /// While every row is still at hand, fitting the residuals restores the digits that a small
  /// intercept loses to centring.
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
    if (!all_finite(table)) return;
    const LeastSquaresFit fit =
        with_rows(exact_, {table.data(), rows.rows(), rows.cols(), rows.rows(), rows.weights})
            .fit(0);
    estimate += fit.coordinates.to_raw(fit.theta);
  }
  /// An ill-conditioned design is whitened row by row first, since its Gram matrix has no digits.
  static Vector robust_errors(const LeastSquaresFit& fit, const FramedRows& rows, double weight) {
    const bool whiten = fit.root.squaredNorm() * weight > 1e7;
    const fields::Point point{fit.theta};
    const auto add = [&](GramSum& sum, const Block& block, const Design& design,
                         fields::Terms& terms) {
      fields::LeastSquares::expand(design, point, terms);
      terms.slope *= terms.slope;
      block.weigh(terms.slope);
      if (!whiten) return add_gram(design, terms.slope.data(), sum.gram);
      Matrix values;
      design.write(values);
      const Matrix whitened = values.leftCols(rows.size()) * fit.root;
      add_gram(Design(whitened), terms.slope.data(), sum.gram);
    };
    Matrix meat = rows.reduce(GramSum(rows.size()), add).gram;
    mirror(meat);
    return fit.coordinates.std_errors(whiten ? fit.root : times_own_transpose(fit.root), meat);
  }

  Triangular exact_;
  Coreset<fields::LeastSquares> sampled_;
};

}  // namespace sacpp
