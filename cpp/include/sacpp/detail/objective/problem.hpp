#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/data/weights.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/objective/collinearity.hpp"
#include "sacpp/detail/objective/objective.hpp"
#include "sacpp/detail/objective/ridge.hpp"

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
  Mask collinear;  ///< Entries held at 0, since earlier regressors explain theirs.

  /// Surveys the rows, of which there must be some, and chooses coordinates for them.
  Problem(const Objective& losses, const Source& rows, double penalty,
          const Rounding& rounding = {})
      : WorkingRows{losses, rows, {}} {
    const Specification& spec = objective.spec();
    struct Survey {
      Extent extent;
      WeightSums weights;
      void merge(const Survey& other) {
        extent.merge(other.extent);
        weights.merge(other.weights);
      }
    };
    const auto survey = [&](Survey& sum, const Block& block, Index /*number*/) {
      sum.extent.add(block);
      sum.weights.merge(WeightSums::of(block, spec.weight_type));
    };
    const auto [extent, weights] = source.reduce(Survey{Extent(source.columns()), {}}, survey);
    require(extent.weight > 0, "X needs at least one row whose sample_weight is not zero");
    const BlockBuffer typical = subsample(source, Standardisation::typical_rows);
    coordinates = {spec, Standardisation(extent, typical.block(), spec.is_centred())};
    weight = extent.weight;
    effective_rows = weights.effective_rows();
    ridge = {coordinates, penalty};
    collinear.setConstant(size(), false);
    if (!spec.is_regression()) return;
    measure_moments();
    const Mask dropped = settle_collinearity(penalty, rounding);
    for (Index entry = 0; entry < size(); ++entry) collinear[entry] = dropped[entry % spec.width()];
  }

  /// Takes the survey from a sample of these rows, and has no control variate.
  Problem(const Source& rows, const Problem& sampled)
      : WorkingRows{sampled.objective, rows, sampled.coordinates},
        weight(sampled.weight),
        effective_rows(sampled.effective_rows),
        ridge(sampled.ridge),
        moments(sampled.moments),
        collinear(sampled.collinear) {}

  double mean_weight() const { return weight / static_cast<double>(source.rows()); }

  /// The block-diagonal matrix with this one for each predictor.
  Matrix for_each_predictor(const Matrix& block) const {
    Matrix whole = Matrix::Zero(size(), size());
    for (Index first = 0; first < size(); first += block.rows()) {
      whole.block(first, first, block.rows(), block.rows()) = block;
    }
    return whole;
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
  Sum reduce_designs(const Sum& zero, const Add& add) const {
    return source.reduce(zero, [&](Sum& sum, const Block& block, Index /*number*/) {
      Design design;
      coordinates.design(block, design);
      add(sum, design, block.weights);
    });
  }

  void measure_moments() {
    const auto add = [](GramSum& sum, const Design& design, const double* weights) {
      add_gram(design, weights, sum.lower);
    };
    moments = reduce_designs(GramSum(objective.spec().width()), add).whole();
  }

  /// Returns the regressors to drop. Only where the moments leave a doubt does it take the rows' QR
  /// decomposition, and then whitens the coordinates.
  Mask settle_collinearity(double penalty, const Rounding& rounding) {
    const Index width = moments.rows();
    const Vector diagonal = Vector::Map(coordinates.ridge(penalty).data(), width);
    Array squares(width);
    Matrix gram = moments;
    for (Index j = 0; j < width; ++j)
      squares[j] = std::exchange(gram(j, j), gram(j, j) + diagonal[j]);
    Collinearity columns(coordinates, std::move(squares), weight, rounding, source);
    if (const Cholesky factor(gram); columns.is_settled_by(factor)) return factor.dropped();

    const auto add = [](FactorSum& sum, const Design& design, const double* weights) {
      absorb_design(sum.upper, design, weights);
    };
    Matrix factor = reduce_designs(FactorSum{Matrix::Zero(width, width)}, add).upper;
    if (penalty > 0) absorb_diagonal(factor, diagonal);
    columns.settle(factor);
    whiten(columns.whitening());
    ridge = {coordinates, penalty};
    measure_moments();
    for (const Index j : marked(columns.dropped())) {
      for (Index k = 0; k < width; ++k) moments(j, k) = moments(k, j) = 0;
    }
    return columns.dropped();
  }

  /// Solvers count on regressors of at most 2, so the new ones are scaled down to that.
  void whiten(Whitening whitening) {
    coordinates.whiten(whitening);
    const std::vector<Index>& replaced = whitening.replaced();
    const auto add = [&](Extent& sum, const Design& design, const double* /*weights*/) {
      for (const Index j : replaced) {
        kernel.widen_ranges({design[j].raw, design.rows(), 1, design.rows()}, &sum.low[j],
                            &sum.high[j]);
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
