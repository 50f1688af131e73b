#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "sacpp/detail/inference/errors.hpp"
#include "sacpp/detail/objective/problem.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/detail/summaries/moments.hpp"

namespace sacpp::detail {

/// Averaged stochastic gradient descent that needs no step, at the cost of a row's non-zeros. A
/// mini-batch with the summed gradient g moves theta by
///
///   -P g (1 + t / t0)^(-2/3) / (m c),
///
/// where t counts rows, c is the running mean curvature, m is the mini-batch's rows plus the
/// parameter's size (which bounds a row's own curvature), and P standardises the regressors by
/// their running means and variances. No step may pass the minimum of its own mini-batch.
class SelfScaled : public KnowsRounding {
 public:
  static constexpr Index matrices = 0;

  struct Preconditioner {
    Array mean;       ///< Of each regressor; 0 for the intercept, or without one.
    Array inverse;    ///< Of its second moment about that mean; 0 if it is constant.
    Vector ridge;     ///< The penalty's curvature for a unit of weight; empty without one.
    double unit = 1;  ///< Turns a working curvature into a raw one.
  };

  struct Digest {
    Moments::Digest moments;
    Preconditioner preconditioner;
    Derivatives derivatives;
    ExpansionPoint point;
    Vector gradient;
    Vector step;
    Array changes;
  };

  SelfScaled(std::shared_ptr<const Objective> objective, const Options& options)
      : objective_(std::move(objective)),
        penalty_(options.penalty),
        moments_(spec().variables(), Moments::Order::variances, false, spec().is_centred()) {
    if (options.theta0.size() > 0) start_ = options.start(spec().size());
  }

  Index block_rows() const {
    return spec().layout ? sparse_block_rows(spec().size()) : moments_.block_rows();
  }
  Index footprint() const { return spec().size() * (Index{most_batches} + 6); }

  bool digest(const Block& block, Count ahead, Digest& out) const {
    return moments_.digest(block, ahead, out.moments);
  }

  /// The recursion is held in raw units, so that a new standardisation leaves it as it is.
  bool absorb(const Block& block, Digest& work) {
    const bool stale = moments_.absorb(block, work.moments);
    if (stale || !working_)
      working_ = std::make_shared<Working>(spec(), moments_.standardisation());
    const CoordinateChange& out = working_->to_raw;
    if (!recursion_) {
      const Vector centre = out.parameter(Vector::Zero(spec().size()));
      recursion_.emplace(start_.size() > 0 ? start_ : centre, PowerStep(), true);
    }
    if (objective_->has_kink() && trust_radius_ == 0) measure(block, work);
    precondition(working_->coordinates, work.preconditioner);
    const Index batch_rows = mini_batch_in(block);
    for (Index done = 0, count = 0; done < block.rows(); done += count) {
      const Index most = std::min(batch_rows, block.rows() - done);
      count = static_cast<Index>(std::min<Count>(most, recursion_->room()));
      const Block rows = block.part(done, count);
      differentiate(rows, work);
      find_step(rows, batch_rows, work);
      const double length = shortening(rows, work);
      work.step = out.difference(std::move(work.step));
      if (length == 0) work.step.setZero();
      recursion_->step(length, work.step.data(), rows.total_weight(), count);
    }
    constexpr Count rows_for_each_measured = 16;  // The widths follow the fit, at little cost.
    if (objective_->has_kink() &&
        rows() > measured_rows_ + measured_rows_ / rows_for_each_measured) {
      measure(block, work);
    }
    return stale;
  }

  void merge(SelfScaled other, const Options& /*options*/) {
    if (!other.recursion_) return;
    if (!recursion_) {
      *this = std::move(other);
      return;
    }
    moments_.merge(other.moments_);
    working_.reset();
    other.recursion_->drop_burn_in();
    recursion_->drop_burn_in();
    recursion_->merge(*other.recursion_);
  }

  Result result(const Block& pending, const Options& /*options*/, const AllRows* /*whole*/) const {
    SelfScaled all = *this;
    if (pending.rows() > 0) {
      Digest work;
      all.digest(pending, 0, work);
      all.absorb(pending, work);
    }
    Result result = Result::unknown(spec().size());
    if (!all.recursion_) return result;
    all.recursion_->drop_burn_in();
    result.estimate = all.recursion_->estimate();
    require<DivergenceError>(all_finite(result.estimate), "the iterates diverged");
    spec().is_wide() ? result.mark_unchecked()
                     : result.set_errors(all.recursion_->average().std_error());
    if (spec().is_regression()) {
      Preconditioner by;
      all.precondition({spec(), all.moments_.standardisation()}, by);
      for (Index entry = 0; penalty_ == 0 && entry < spec().size(); ++entry) {
        if (by.inverse[entry % spec().width()] == 0) result.collinear.push_back(entry);
      }
      mark_unsettled(result, spec(), all.moments_.weights(spec().weight_type).rows);
    }
    if (!result.unchecked) result.mark_unmixed(all.recursion_->average().unmixed());
    return result;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("moments", moments_)("recursion", recursion_)("curvature", curvature_);
    archive("trust_radius", trust_radius_)("measured_rows", measured_rows_);
    archive.expect(recursion_.has_value() == (moments_.total().weight > 0));
    archive.expect(measured_rows_ >= 0 && measured_rows_ <= rows() && rows() < most_rows);
    archive.expect(!recursion_ || (recursion_->theta().size() == spec().size() && rows() > 0 &&
                                   recursion_->is_unbounded() && !recursion_->average().empty()));
  }

 private:
  /// The coordinates that the moments' standardisation gives.
  struct Working {
    Working(const Specification& spec, const Standardisation& standardisation)
        : coordinates(spec, standardisation),
          from_raw(detail::from_raw(coordinates)),
          to_raw(detail::to_raw(coordinates)) {}
    Coordinates coordinates;
    CoordinateChange from_raw;
    CoordinateChange to_raw;
  };

  const Specification& spec() const { return objective_->spec(); }
  Count rows() const { return recursion_ ? recursion_->steps() : 0; }

  /// A step costs a few passes over the parameter, so sparse rows come in batches that have as
  /// many non-zeros as it has entries.
  Index mini_batch_in(const Block& block) const {
    constexpr Index usual = 72;  // Enough rows for the kernels to run at full speed.

    if (!block.sparse) return usual;
    const Index non_zeros = block.rows() + block.sparse.entries(block.rows());
    return std::max(usual, spec().width() * block.rows() / non_zeros);
  }

  void precondition(const Coordinates& coordinates, Preconditioner& by) const {
    // Of the mean of a sparse column, which is not centred.
    constexpr double summation_error = 1e-12;
    const CentredSums& sums = moments_.total();
    by.mean.setZero(spec().width());
    by.inverse.setOnes(spec().width());
    by.unit = objective_->has_kink() ? coordinates.residual_scale() : 1;
    if (penalty_ > 0) by.ridge = coordinates.ridge(penalty_) / sums.weight;
    if (!spec().is_regression()) return;
    const Index features = spec().features;
    const auto mean = Array::Map(sums.mean.data(), features);
    auto inverse = by.inverse.tail(features);
    if (spec().intercept) by.mean.tail(features) = mean;
    inverse = Array::Map(sums.scatter.data(), features) * (1 / sums.weight);
    if (!spec().intercept) inverse += mean.square();
    for (Index j = 0; j < features; ++j) {
      const double variance = inverse[j];
      const double error = std::max(rounding.relative(j), summation_error) * mean[j];
      const bool constant = spec().layout
                                ? variance <= error * error
                                : is_constant(coordinates.standardisation(), j, variance, rounding);
      inverse[j] = constant ? 0 : 1 / variance;
    }
  }

  /// At the iterate, in working coordinates. A kink is smoothed over half the trust radius.
  void differentiate(const Block& rows, Digest& work) const {
    const Coordinates& coordinates = working_->coordinates;
    ExpansionPoint& point = work.point;
    point.theta = recursion_->theta();
    point.theta = working_->from_raw.parameter(std::move(point.theta));
    point.trust_radius = trust_radius_ > 0 ? trust_radius_ * coordinates.residual_scale() : 1;
    point.bandwidth = trust_radius_ > 0 ? point.trust_radius / 2 : 0;
    objective_->differentiate(coordinates, rows, point, work.derivatives);
  }

  /// Updates the raw trust radius, which later blocks use, so that no row sets its own gain.
  void measure(const Block& block, Digest& work) {
    differentiate(block, work);
    ExpansionPoint& point = work.point;
    objective_->set_widths(
        InverseCdf::of(work.derivatives.residual.data(), block.weights, block.rows()),
        static_cast<double>(block.rows()), point);
    const double radius = point.trust_radius / working_->coordinates.residual_scale();
    if (radius > 0) trust_radius_ = trust_radius_ > 0 ? (trust_radius_ + radius) / 2 : radius;
    measured_rows_ = rows();
  }

  /// The factor of P g. It then lets the mini-batch into the running curvature.
  double next_gain(const Block& batch, Index batch_rows, const Derivatives& each, double unit) {
    constexpr double constant_steps = 20;    // t0 / m: the gain stays high while the start is left.
    constexpr double heaviest_batch = 8;     // Times the mean weight; heavier ones count as this.
    constexpr double memory_share = 0.1;     // The curvature follows this share of the rows,
    constexpr double longest_memory = 4096;  // and no more than these, as the fit settles.
    const auto count = static_cast<double>(batch.rows());
    const double seen = static_cast<double>(rows()) + count;
    const double weight = batch.total_weight();
    const double local = each.total_curvature(batch) / weight * unit;
    if (curvature_ == 0) curvature_ = local;
    const auto m = static_cast<double>((spec().is_regression() ? spec().size() : 1) + batch_rows);
    const double mean_weight = moments_.total().weight / (seen + static_cast<double>(block_rows()));
    const double gain = PowerStep()(1 + seen / (constant_steps * m)) / m * unit /
                        std::max(curvature_, 1e-300) /
                        std::max(mean_weight, weight / count / heaviest_batch);
    curvature_ +=
        (local - curvature_) * count / (count + std::min(longest_memory, memory_share * seen));
    return gain;
  }

  /// The penalty is applied implicitly, which is stable at any gain.
  void find_step(const Block& batch, Index batch_rows, Digest& work) {
    const Preconditioner& by = work.preconditioner;
    const double gain = next_gain(batch, batch_rows, work.derivatives, by.unit);
    const double weight = batch.total_weight();
    const Index width = spec().width();
    Vector& gradient = work.gradient;
    gradient.setZero(spec().size());
    work.derivatives.add_gradients(batch.weights, gradient);
    for (Index j = 0; j < by.ridge.size(); ++j)
      gradient[j] += weight * by.ridge[j] * work.point.theta[j];
    Vector& step = work.step;
    step.resize(gradient.size());
    for (Index first = 0; first < step.size(); first += width) {
      auto own = Array::Map(&step[first], width);
      own = gain * by.inverse * (Array::Map(&gradient[first], width) - gradient[first] * by.mean);
      for (Index j = 0; by.ridge.size() > 0 && j < width; ++j) {
        own[j] /= 1 + gain * weight * by.inverse[j] * by.ridge[first + j];
      }
      if (spec().intercept) own[0] -= kernel.dot(by.mean.data(), own.data(), width);
    }
  }

  /// The share of a step to take: it stays within the trust radius, and for a regression stops at
  /// the minimum of the mini-batch's expansion, g's / s'H s. It is 0 if the step is not finite.
  double shortening(const Block& batch, Digest& work) const {
    const Vector& step = work.step;
    double length = step.norm();
    double excess = 1;
    if (spec().is_regression()) {
      Array& changes = work.changes;
      work.derivatives.project(step, changes);
      const double curvature = work.derivatives.curvature_along(changes, batch.weights);
      excess = std::max(excess, curvature / work.gradient.dot(step));
      length = std::sqrt(kernel.dot(changes.data(), changes.data(), changes.size()) /
                         static_cast<double>(batch.rows()));
    }
    if (objective_->kind() != Objective::Kind::quadratic) {
      excess = std::max(excess, length / work.point.trust_radius);
    }
    return length < infinity ? 1 / excess : 0;
  }

  std::shared_ptr<const Objective> objective_;
  double penalty_;
  Vector start_;  ///< Empty to start at the centre of the first rows.

  Moments moments_;
  std::shared_ptr<const Working> working_;  ///< Null until a block needs it.
  std::optional<RobbinsMonro> recursion_;
  double curvature_ = 0;     ///< c, in raw units.
  double trust_radius_ = 0;  ///< In raw units; 0 until it is known.
  Count measured_rows_ = 0;  ///< The rows seen when it was last measured.
};

}  // namespace sacpp::detail
