#pragma once

#include <cmath>
#include <type_traits>

#include "sacpp/fields/least_squares.hpp"
#include "sacpp/solvers/sandwich.hpp"
#include "sacpp/summaries/moments.hpp"

namespace sacpp {

/// Averaged stochastic gradient descent that needs no step, at O(columns) a row. Each block first
/// updates the columns' running means and variances, which standardise the steps. The gain is
/// divided by the running curvature, and no step may overshoot its own mini-batch.
template <class Field>
class SelfScaled {
 public:
  static constexpr Index max_features = max_columns;

  struct Digest {
    Moments::Digest moments;
    Design design;
    fields::Terms terms;
    Vector gradient;
    Vector step;
    Array moves;
  };

  SelfScaled() = default;

  SelfScaled(Index columns, const Options& options)
      : field_(field_for<Field>(options)),
        intercept_(is_regression && options.fit_intercept),
        penalty_(options.penalty),
        moments_(columns, Moments::Order::variances, false,
                 Coordinates::centred(Field::response, intercept_)),
        size_(Coordinates::size(columns, Field::response, intercept_)) {
    if (options.theta0.size() > 0) raw_.theta = options.start(size_);
  }

  Index block_rows() const { return moments_.block_rows(); }
  Index footprint() const { return 70 * size_; }

  bool digest(const Block& block, Count ahead, Digest& out) const {
    return moments_.digest(block, ahead, out.moments);
  }

  bool absorb(const Block& block, Digest& work) {
    const bool stale = moments_.absorb(block, work.moments);
    const Coordinates coordinates(moments_.frame(), Field::response, intercept_);
    const double unit = coordinates.frame().scale()[block.cols() - 1];
    fields::Point point{raw_.theta.size() > 0 ? coordinates.from_raw(raw_.theta)
                                              : Vector(Vector::Zero(size_))};
    if constexpr (is_kinked<Field>) {
      if (raw_.bandwidth == 0) measure(block, coordinates, point, work);
      point.reach = raw_.reach * unit;
      point.bandwidth = raw_.bandwidth * unit;
    }
    const Scaling scaling = scaling_of(coordinates, is_kinked<Field> ? unit : 1);
    Vector sum(size_);
    average_.extend(block.rows(), size_, [&](WeightedSum& batch, Index first, Index count) {
      sum.setZero();
      double total = 0;
      for (Index done = 0; done < count; done += batch_rows) {
        const Block rows = block.part(first + done, std::min(batch_rows, count - done));
        const double weight = rows.total_weight();
        coordinates.design(rows, work.design);
        descend(rows, scaling, point, work);
        sum += weight * point.theta;
        total += weight;
      }
      batch.weight += total;
      batch.sum += total * coordinates.to_raw(sum / total);
    });
    raw_.theta = coordinates.to_raw(point.theta);
    if constexpr (is_kinked<Field>) {
      if (rows_ > measured_rows_ + measured_rows_ / 16) measure(block, coordinates, point, work);
    }
    return stale;
  }

  void merge(SelfScaled other, const Options& /*options*/) {
    if (other.rows_ == 0) return;
    if (rows_ == 0) {
      *this = std::move(other);
      return;
    }
    rows_ += other.rows_;
    const double share = static_cast<double>(other.rows_) / static_cast<double>(rows_);
    raw_.theta = (1 - share) * raw_.theta + share * other.raw_.theta;
    moments_.merge(other.moments_);
    other.average_.drop_burn_in();
    average_.drop_burn_in();
    average_.merge(other.average_);
  }

  Result result(const Block& pending, const Options& /*options*/, const Source* /*whole*/) const {
    SelfScaled all = *this;
    if (pending.rows() > 0) {
      Digest work;
      all.digest(pending, 0, work);
      all.absorb(pending, work);
    }
    Result result = Result::unknown(size_);
    if (all.average_.empty()) return result;
    all.average_.drop_burn_in();
    result.estimate = all.average_.mean();
    require<DivergenceError>(all_finite(result.estimate), "the iterates diverged");
    result.errors = all.average_.std_error();
    if constexpr (is_regression) {
      const Coordinates coordinates(all.moments_.frame(), Field::response, intercept_);
      if (penalty_ == 0) result.collinear = marked(all.scaling_of(coordinates, 1).inverse == 0);
      mark_unsettled(result, all.moments_.total().weight);
    }
    return result;
  }

  bool is_for(Index columns, const Options& options) const {
    return intercept_ == (is_regression && options.fit_intercept) &&
           size_ == Coordinates::size(columns, Field::response, intercept_) &&
           moments_.is_for(columns, Moments::Order::variances, false);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("field", field_)("intercept", intercept_)("penalty", penalty_)("moments", moments_)(
        "size", size_)("raw", raw_)("curvature", curvature_)("rows", rows_)(
        "measured_rows", measured_rows_)("average", average_);
    archive.expect(rows_ >= 0 && rows_ < Count{1} << 54 && measured_rows_ >= 0 &&
                   measured_rows_ <= rows_ && (rows_ > 0) == (moments_.total().weight > 0) &&
                   (rows_ > 0) != average_.empty());
    archive.expect((raw_.theta.size() == size_ || (raw_.theta.size() == 0 && rows_ == 0)) &&
                   average_.has_size(size_));
  }

 private:
  static constexpr bool is_regression = Field::response != Response::none;
  static constexpr Index batch_rows = 72;

  struct Scaling {
    Vector mean;    ///< Of each regressor; 0 for the intercept, or without one.
    Array inverse;  ///< Of its second moment about that mean; 0 if it is constant.
    Array ridge;    ///< The penalty's curvature for a unit of weight; empty without one.
    double unit;    ///< Turns a raw curvature into a working one.
  };

  Scaling scaling_of(const Coordinates& coordinates, double unit) const {
    const CentredSums& sums = moments_.total();
    Scaling scaling{Vector::Zero(size_), Array::Ones(size_), {}, unit};
    if (penalty_ > 0) scaling.ridge = coordinates.ridge(penalty_, Field::degree) / sums.weight;
    if constexpr (is_regression) {
      const Index count = sums.mean.size() - 1;
      auto second = scaling.inverse.tail(count);
      second = sums.scatter.col(0).head(count);
      if (intercept_) {
        scaling.mean.tail(count) = sums.mean.head(count);
      } else {
        second += sums.weight * sums.mean.head(count).array().square();
      }
      const double weight = sums.weight;
      for (double& entry : second) entry = entry > 0 ? weight / entry : 0;
    }
    return scaling;
  }

  /// Sets the raw widths, which later blocks use, so that no row sets its own gain.
  void measure(const Block& block, const Coordinates& coordinates, fields::Point point,
               Digest& work) {
    const double unit = coordinates.frame().scale()[block.cols() - 1];
    coordinates.design(block, work.design);
    field_.expand(work.design, point, work.terms);
    field_.measure(fields::ResidualLaw(work.terms.residual, block, 100), point);
    if (point.reach > 0) {
      raw_.reach = raw_.bandwidth > 0 ? (raw_.reach + point.reach / unit) / 2 : point.reach / unit;
      raw_.bandwidth = raw_.reach / 2;
    }
    measured_rows_ = rows_;
  }

  void descend(const Block& rows, const Scaling& scaling, fields::Point& point, Digest& work) {
    fields::Terms& terms = work.terms;
    field_.expand(work.design, point, terms);
    const Design& directions = terms.directions;
    Array& curvatures = is_regression ? terms.curvature : terms.isotropic;
    rows.weigh(terms.slope);
    rows.weigh(curvatures);
    const double weight = rows.total_weight();
    const auto count = static_cast<double>(rows.rows());
    const double local = curvatures.sum() / weight * scaling.unit;
    if (curvature_ == 0) curvature_ = local;
    rows_ += rows.rows();

    const double width = (is_regression ? static_cast<double>(size_) : 1) + batch_rows;
    const double decay = std::pow(1 + static_cast<double>(rows_) / (20 * width), -2.0 / 3);
    const double mean_weight = moments_.total().weight / static_cast<double>(rows_ + block_rows());
    const double gain = decay / width * scaling.unit / std::max(curvature_, 1e-300) /
                        std::max(mean_weight, weight / count / 8);
    curvature_ += (local - curvature_) * count / (count + std::min(4096.0, 0.1 * double(rows_)));

    Vector& gradient = work.gradient;
    Vector& step = work.step;
    gradient.setZero(size_);
    directions.add_transposed_times(terms.slope.data(), gradient);
    if (penalty_ > 0) gradient.array() += weight * scaling.ridge * point.theta.array();
    step = gain * scaling.inverse * (gradient - gradient[0] * scaling.mean).array();
    if (penalty_ > 0) step.array() /= 1 + gain * weight * scaling.inverse * scaling.ridge;
    if (intercept_) step[0] -= scaling.mean.dot(step);

    double length = step.norm();
    double overshoot = 0;
    if constexpr (is_regression) {
      directions.times(step, work.moves);
      length = std::sqrt(work.moves.square().sum() / count);
      overshoot = (curvatures * work.moves.square()).sum() / gradient.dot(step);
    }
    if (!std::is_same_v<Field, fields::LeastSquares>) {
      overshoot = std::max(length / point.reach, overshoot);
    }
    if (length > 0 && length < infinity) point.theta -= step * (1 / std::max(1.0, overshoot));
  }

  Field field_;
  bool intercept_ = false;
  double penalty_ = 0;
  Moments moments_;
  Index size_ = 0;
  fields::Point raw_;  ///< The last iterate in raw units; empty before the default start.
  double curvature_ = 0;
  Count rows_ = 0;
  Count measured_rows_ = 0;
  IterateAverage average_;
};

}  // namespace sacpp
