#pragma once

#include <cmath>

#include "sacpp/data/frame.hpp"
#include "sacpp/detail/linalg/gram.hpp"
#include "sacpp/fields/terms.hpp"

namespace sacpp {

/// A quadratic function of theta, known up to a constant by its derivatives at one point.
struct Quadratic {
  Vector at;
  Vector slope;
  Matrix curvature;  ///< Its lower triangle.

  Quadratic() = default;

  explicit Quadratic(const Vector& point)
      : at(point),
        slope(Vector::Zero(point.size())),
        curvature(Matrix::Zero(point.size(), point.size())) {}

  Vector gradient(const Vector& theta) const {
    return slope + curvature.selfadjointView<Eigen::Lower>() * (theta - at);
  }
  double value(const Vector& theta) const { return (theta - at).dot(slope + gradient(theta)) / 2; }

  /// Becomes 0, known at `point`.
  void reset(const Vector& point) {
    at = point;
    slope.setZero(at.size());
    clear_lower(curvature, at.size());
  }

  /// Adds the rows' expansions at `at`, with these weights of any sign.
  void add(const fields::Terms& terms, const Array& weights, Digits digits) {
    const Array factors = weights * terms.slope;
    terms.directions.add_transposed_times(factors.data(), slope);
    add_curvature(terms, weights, digits);
  }

  void add_curvature(const fields::Terms& terms, const Array& weights, Digits digits) {
    const Array factors = weights * terms.curvature;
    add_gram(terms.directions, factors.data(), curvature, digits);
    if (terms.isotropic.size() > 0) {
      curvature.diagonal().array() += (weights * terms.isotropic).sum();
    }
  }

  void merge(const Quadratic& other) {
    slope += other.at == at ? other.slope : other.gradient(at);
    add_lower(other.curvature, curvature);
  }

  bool has_size(Index size) const {
    return at.size() == size && slope.size() == size && curvature.rows() == size &&
           curvature.cols() == size;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("at", at)("slope", slope)("curvature", curvature);
  }
};

/// A frame, and what it means for a parameter: a regression's coefficients (intercept first), or a
/// location if there is no response.
class Coordinates {
 public:
  Coordinates() = default;

  Coordinates(Frame frame, Response response, bool intercept)
      : frame_(std::move(frame)), response_(response), intercept_(intercept) {
    if (response == Response::none) frame_.make_isotropic();
    if (response == Response::label) frame_.leave_raw(last());
  }

  static bool centred(Response response, bool intercept) {
    return intercept || response == Response::none;
  }

  static Index size(Index columns, Response response, bool intercept) {
    return response == Response::none ? columns : columns - (intercept ? 0 : 1);
  }

  Index size() const { return size(frame_.columns(), response_, intercept_); }
  const Frame& frame() const { return frame_; }
  bool intercept() const { return intercept_; }

  bool is_for(Index columns, Response response, bool intercept) const {
    return frame_.columns() == columns && response_ == response && intercept_ == intercept;
  }

  void design(const Block& rows, Design& out) const { frame_.view(rows, intercept_, out); }

  Vector to_raw(const Vector& theta) const {
    if (is_location()) return frame_.to_raw(theta);
    Vector raw = theta;
    if (intercept_) raw[0] += intercept_gap(theta);
    return to_raw_units(std::move(raw));
  }

  Vector from_raw(const Vector& raw) const {
    if (is_location()) return raw.array() * frame_.scale() - offsets();
    Vector theta = raw;
    with_units(theta, [](double value, double unit) { return value / unit; });
    if (intercept_) theta[0] -= intercept_gap(theta);
    return theta;
  }

  /// Maps changes of theta (one a column) to changes of the raw parameter, short of their units.
  Matrix uncentre(Matrix changes) const {
    if (intercept_) {
      changes.row(0) -= offsets().head(last()).matrix().transpose() * changes.bottomRows(last());
    }
    return changes;
  }

  Vector to_raw_units(Vector values) const {
    with_units(values, [](double value, double unit) { return value * unit; });
    return values;
  }

  /// The raw standard errors of the covariance influence * meat * influence'.
  Vector std_errors(const Matrix& influence, const Matrix& meat) const {
    const Matrix raw = uncentre(influence);
    const Matrix product = raw * meat;
    return to_raw_units(product.cwiseProduct(raw).rowwise().sum().cwiseMax(0.0).cwiseSqrt());
  }

  /// The diagonal Hessian of penalty * |raw coef|^2 / 2, beside a loss of this degree.
  Vector ridge(double penalty, int degree) const {
    Vector diagonal = Vector::Zero(size());
    if (penalty == 0 || is_location()) return diagonal;
    const auto scale = frame_.scale().head(last());
    const double loss_unit = degree == 1 ? frame_.scale()[last()] : 1;
    diagonal.tail(last()) = (scale / loss_unit * scale * penalty).min(1e200);
    return diagonal;
  }

  /// The same point as one given in other coordinates.
  fields::Point carry(fields::Point point, const Coordinates& from) const {
    const FrameChange change = from.frame_.change_to(frame_);
    point.theta = carry(point.theta, change);
    point.reach *= change.stretch[last()];
    point.bandwidth *= change.stretch[last()];
    return point;
  }

  /// The same sum of losses of this degree as one given in other coordinates.
  Quadratic carry(Quadratic sum, const Coordinates& from, int degree) const {
    const FrameChange change = from.frame_.change_to(frame_);
    const double unit = std::max(change.stretch[last()], 1e-300);
    sum.at = carry(sum.at, change);
    if (!is_location()) {
      sum.slope = carry_regressors(sum.slope, change);
      mirror(sum.curvature);
      sum.curvature = carry_regressors(carry_regressors(sum.curvature, change).transpose(), change);
    }
    if (degree == 1) sum.curvature /= unit;
    if (degree == 2) sum.slope *= unit;
    return sum;
  }

  /// Rewrites sums of the design's leading columns (one a row) for a change of frame.
  Matrix carry_regressors(Matrix sums, const FrameChange& change) const {
    const Index lead = intercept_ ? 1 : 0;
    const Index count = sums.rows() - lead;
    sums.bottomRows(count).array().colwise() *= change.stretch.head(count);
    if (intercept_) sums.bottomRows(count) += change.shift.head(count).matrix() * sums.row(0);
    return sums;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("frame", frame_)("response", response_)("intercept", intercept_);
  }

 private:
  bool is_location() const { return response_ == Response::none; }
  Index last() const { return frame_.columns() - 1; }

  Array offsets() const { return frame_.centre() * frame_.scale(); }

  /// What centring adds to the intercept.
  double intercept_gap(const Vector& theta) const {
    const auto offsets = frame_.centre() * frame_.scale();
    return offsets[last()] - (offsets.head(last()) * theta.tail(last()).array()).sum();
  }

  /// Combines each entry with the raw size of its unit. A constant column's may overflow, but its
  /// entry is 0 and stays so.
  template <class Combine>
  void with_units(Vector& values, const Combine& combine) const {
    const double unit = 1 / frame_.scale()[last()];
    const Index plain = is_location() ? size() : size() - last();
    const auto apply = [&](double& value, double size) {
      value = value == 0 ? 0 : combine(value, size);
    };
    for (Index j = 0; j < plain; ++j) apply(values[j], unit);
    for (Index j = plain; j < values.size(); ++j)
      apply(values[j], unit * frame_.scale()[j - plain]);
  }

  Vector carry(Vector theta, const FrameChange& change) const {
    if (is_location()) return theta.array() * change.stretch + change.shift;
    const double unit = change.stretch[last()];
    auto slopes = theta.tail(last()).array();
    slopes = (slopes == 0).select(0, slopes * (unit / change.stretch.head(last())));
    if (intercept_) {
      theta[0] =
          theta[0] * unit + change.shift[last()] - (slopes * change.shift.head(last())).sum();
    }
    return theta;
  }

  Frame frame_;
  Response response_ = Response::none;
  bool intercept_ = false;
};

}  // namespace sacpp
