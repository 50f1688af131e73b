#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/data/weights.hpp"
#include "sacpp/detail/linalg/block_cholesky.hpp"
#include "sacpp/detail/objective/collinearity.hpp"
#include "sacpp/detail/objective/leverage.hpp"
#include "sacpp/detail/objective/objective.hpp"
#include "sacpp/detail/objective/ridge.hpp"
#include "sacpp/detail/objective/survey.hpp"

namespace sacpp::detail {

/// A sum of Gram matrices, in its lower triangle.
struct GramSum {
  Matrix lower;

  explicit GramSum(Index size = 0) : lower(Matrix::Zero(size, size)) {}
  void merge(const GramSum& other) { add_lower(other.lower, lower); }

  Matrix whole() && {
    mirror(lower);
    return std::move(lower);
  }
};

/// The same sum as its triangular factor, which keeps twice the digits.
struct FactorSum {
  Matrix upper;

  void merge(FactorSum other) { absorb_rows(upper, other.upper); }
};

/// Rows and their losses, in working coordinates.
struct WorkingRows {
  const Objective& objective;
  const Source& source;
  Coordinates coordinates;

  const Specification& spec() const { return coordinates.spec(); }
  Index size() const { return coordinates.size(); }

  /// Calls `add(sum, block, derivatives)` for each block, as `Source::reduce` does.
  template <class Sum, class Add>
  Sum reduce(const ExpansionPoint& point, Sum zero, const Add& add) const {
    struct Work {
      Sum sum;
      Scratch<Derivatives> derivatives;
      void merge(const Work& other) { sum.merge(other.sum); }
    };
    const auto on_block = [&](Work& work, const Block& block, Index /*number*/) {
      objective.differentiate(coordinates, block, point, work.derivatives);
      add(work.sum, block, work.derivatives);
    };
    return source.reduce(Work{std::move(zero), {}}, on_block).sum;
  }
};

/// Minimise sum_i w_i loss_i(theta) + control(theta) + theta' ridge theta / 2.
struct Problem : WorkingRows {
  double weight = 0;                 ///< sum_i w_i
  double effective_rows = 0;         ///< So many rows of equal weight would tell as much.
  std::optional<Quadratic> control;  ///< A coreset's quadratic control variate.
  Ridge ridge;
  Matrix moments;  ///< sum_i w_i z_i z_i' over the regressors, with 0 for those dropped; empty for
                   ///< a location.
  Mask collinear;  ///< Entries held at 0: reference levels, and those that earlier ones explain.
  Vector reference_squares;   ///< The moments that the reference levels would have.
  Vector flat_start;          ///< A fit that gives every row about the same value.
  double sparse_entries = 0;  ///< Of a row, on average.

  /// Surveys the rows, of which there must be some, and chooses coordinates for them.
  Problem(const Objective& losses, const Source& rows, double penalty,
          const Rounding& rounding = {})
      : WorkingRows{losses, rows, {}} {
    Survey survey(objective.spec().with(source.layout()), source);
    coordinates = std::move(survey.coordinates);
    weight = survey.weights.total;
    effective_rows = survey.weights.effective_rows();
    sparse_entries = survey.sparse_entries;
    ridge = {coordinates, penalty};
    collinear.setConstant(size(), false);
    flat_start.setZero(size());
    if (!spec().is_regression()) return;
    if (spec().intercept && survey.mean_y > 0) flat_start[0] = std::log(survey.mean_y);
    measure_moments();
    const Mask dropped = settle_collinearity(
        penalty, spec().layout ? rounding.of_features(*spec().layout) : rounding);
    for (Index entry = 0; entry < size(); ++entry) {
      collinear[entry] = dropped[entry % spec().width()];
    }
  }

  /// Takes the survey from other rows of the same stream, and has no control variate.
  Problem(const Source& rows, const Problem& sampled)
      : WorkingRows{sampled.objective, rows, sampled.coordinates},
        weight(sampled.weight),
        effective_rows(sampled.effective_rows),
        ridge(sampled.ridge),
        moments(sampled.moments),
        collinear(sampled.collinear),
        reference_squares(sampled.reference_squares),
        flat_start(sampled.flat_start),
        sparse_entries(sampled.sparse_entries),
        spanned_(sampled.spanned_) {}

  /// About the most that a step changes a row's predictor, over the 2 that bounds a regressor.
  double length_of(const Vector& step) const {
    if (!spec().layout) return step.lpNorm<1>();
    const auto dense = static_cast<double>(spec().dense_features() + 1);
    return std::min(step.lpNorm<1>(), (dense + sparse_entries) * step.lpNorm<Eigen::Infinity>());
  }

  Leverage leverage() const {
    return Leverage((spanned_.size() > 0 ? spanned_ : moments) / weight, references(),
                    reference_squares / weight);
  }

  double mean_weight() const { return weight / static_cast<double>(source.rows()); }

  /// The block-diagonal matrix with this one for each predictor.
  Matrix for_each_predictor(const Matrix& block) const {
    Matrix whole = Matrix::Zero(size(), size());
    for (Index first = 0; first < size(); first += block.rows()) {
      whole.block(first, first, block.rows(), block.rows()) = block;
    }
    return whole;
  }

  /// Adds a trace of the moments to a lower triangle, so that a direction in which the loss is flat
  /// gives a Newton step that is long but finite.
  void add_least_curvature(Matrix& hessian) const {
    constexpr double share = 1e-9;  // Above the rounding of a Gram matrix.
    const Index width = moments.rows();
    for (Index first = 0; width > 0 && first < size(); first += width) {
      for (Index j = 0; j < width; ++j)
        kernel.add_scaled(share, &moments(j, j), &hessian(first + j, first + j), width - j);
    }
  }

  Matrix penalised(Matrix hessian) const {
    ridge.add_to(hessian);
    return hessian;
  }

  /// The gradient and the value of the terms that are not the rows'.
  Vector other_gradient(const Vector& theta) const {
    Vector gradient = ridge.times(theta);
    if (control) gradient += control->gradient_at(theta);
    return gradient;
  }

  double other_value(const Vector& theta) const {
    return theta.dot(ridge.times(theta)) / 2 + (control ? control->value_at(theta) : 0);
  }

  /// The law of the residuals at theta, from a subsample. It is empty unless the loss has a kink.
  InverseCdf residual_law(const Vector& theta) const {
    if (!objective.has_kink()) return {};
    const BlockBuffer sample = subsample(source, rows_for_widths());
    Derivatives rows;
    objective.differentiate(coordinates, sample.block(), {theta}, rows);
    return InverseCdf::of(rows.residual.data(), sample.block().weights, sample.rows());
  }

  /// The point at theta, with the widths that its residuals give it.
  ExpansionPoint point(const Vector& theta) const { return point(theta, residual_law(theta)); }

  ExpansionPoint point(const Vector& theta, const InverseCdf& residuals) const {
    ExpansionPoint result{theta};
    objective.set_widths(residuals, effective_rows, result);
    return result;
  }

 private:
  /// Calls `add(sum, design, weights)` for each block, as `Source::reduce` does.
  template <class Sum, class Add>
  Sum reduce_designs(Sum zero, const Add& add) const {
    return source.reduce(std::move(zero), [&](Sum& sum, const Block& block, Index /*number*/) {
      Design design;
      coordinates.design(block, design);
      add(sum, design, block.weights);
    });
  }

  void measure_moments() {
    const auto add = [](GramSum& sum, const Design& design, const double* weights) {
      add_gram(design, weights, sum.lower);
    };
    moments = reduce_designs(GramSum(spec().width()), add).whole();
    const Indices first_levels = references();
    reference_squares.resize(Index(first_levels.size()));
    for (Index k = 0; k < reference_squares.size(); ++k) {
      reference_squares[k] = moments(first_levels[k], first_levels[k]);
    }
    clear_moments(first_levels);
  }

  /// Those of the first predictor.
  Indices references() const {
    return those(coordinates.references(), [&](Index j) { return j < spec().width(); });
  }

  void clear_moments(const Indices& regressors) {
    for (const Index j : regressors) {
      for (Index k = 0; k < moments.rows(); ++k) moments(j, k) = moments(k, j) = 0;
    }
  }

  /// Whether the rows show that the columns which `factor` dropped have nothing of their own, as
  /// when one factor is nested in another. A random mix of them tests all at once.
  bool are_explained(const Matrix& gram, const Cholesky& factor) const {
    constexpr double solve_error = 1e-12;  // Of the lengths of the columns in the mix.
    Vector mix = Vector::Zero(gram.rows());
    Random random(0);
    for (const Index j : marked(factor.dropped())) {
      if (moments(j, j) > 0) mix[j] = (1 + random.uniform()) / std::sqrt(moments(j, j));
    }
    if (mix.isZero(0)) return true;
    // A dense design's QR decomposition costs no more than a few Gram matrices.
    if (!spec().layout) return false;
    mix -= factor.solve(product(gram, mix));
    double squares = 0;
    double bound = 0;
    Design design;
    Array own;
    source.for_each([&](const Block& block, Index /*number*/) {
      coordinates.design(block, design);
      design.times(mix, own);
      own *= own;
      squares += block.weighted_sum(own.data());
    });
    for (Index j = 0; j < mix.size(); ++j) bound += std::abs(mix[j]) * std::sqrt(moments(j, j));
    return std::sqrt(squares) <= solve_error * bound;
  }

  /// Returns the regressors to drop. Where the moments leave a doubt, it whitens the coordinates.
  /// Only where they have too few digits for that does it take the rows' QR decomposition.
  Mask settle_collinearity(double penalty, const Rounding& rounding) {
    const Index width = moments.rows();
    const Vector diagonal = Vector::Map(coordinates.ridge(penalty).data(), width);
    Array squares(width);
    Matrix gram = moments;
    for (Index j = 0; j < width; ++j)
      squares[j] = std::exchange(gram(j, j), gram(j, j) + diagonal[j]);
    Collinearity columns(coordinates, std::move(squares), weight, rounding, source);
    Cholesky factor(gram);
    if (columns.is_settled_by(factor)) return factor.dropped();
    factor = Cholesky(gram, columns.unresolved_by(factor));
    const bool by_gram = are_explained(gram, factor);
    if (by_gram) {
      columns.settle(factor);
    } else {
      const auto add = [cleared = references()](FactorSum& sum, const Design& design,
                                                const double* weights) {
        absorb_design(sum.upper, design, weights, cleared);
      };
      Matrix upper = reduce_designs(FactorSum{Matrix::Zero(width, width)}, add).upper;
      if (penalty > 0) absorb_diagonal(upper, diagonal);
      columns.settle(upper);
    }
    if (!columns.whitening().empty()) {
      whiten(columns.whitening());
      ridge = {coordinates, penalty};
      measure_moments();
    }
    if (by_gram && columns.dropped().any()) spanned_ = moments;
    clear_moments(marked(columns.dropped()));
    return columns.dropped();
  }

  /// Solvers count on regressors of at most 2, so the new ones are scaled down to that.
  void whiten(Whitening whitening) {
    coordinates.whiten(whitening);
    const std::vector<Index>& replaced = whitening.replaced();
    const auto add = [&](Extent& sum, const Design& design, const double* /*weights*/) {
      for (const Index j : replaced) {
        kernel.widen_ranges({design[design.column_of(j)].raw, design.rows(), 1, design.rows()},
                            &sum.low[j], &sum.high[j]);
      }
    };
    const Extent extent = reduce_designs(Extent(moments.rows()), add);
    for (const Index j : replaced) {
      whitening.shrink(j, std::max({extent.high[j] / 2, -extent.low[j] / 2, 1.0}));
    }
    coordinates.whiten(std::move(whitening));
  }

  /// A location's widths need only the median, and a regression's need quantiles near its level.
  Index rows_for_widths() const {
    constexpr Index for_a_median = 512;
    constexpr double usual = 8192;
    constexpr double beyond_the_plane = 100;
    constexpr double most_values = 1 << 21;  // 16 MB.
    if (!objective.spec().is_regression()) return for_a_median;
    const double level = objective.spec().loss->properties().level;
    const double wanted = beyond_the_plane / std::min(level, 1 - level);
    const double affordable = most_values / static_cast<double>(source.columns());
    return static_cast<Index>(std::max(usual, std::min(wanted, affordable)));
  }

  /// The moments with the dropped columns, if whitening has not made those 0 in the rows. Without
  /// them, every row that has such a column would seem to lie outside the others' span.
  Matrix spanned_;
};

/// How near the minimum a solver must get.
enum class Precision : std::uint8_t {
  rough,     ///< About a standard error: enough for an expansion point.
  streamed,  ///< Far less than the error due to streaming.
  full,      ///< Rounding, or for a smooth loss one Newton step short of it.
};

struct Solution {
  Vector theta;
  bool converged = false;
  Matrix hessian = {};  ///< The rows' and the penalty's near theta (lower), if the solver has it.
};

}  // namespace sacpp::detail
