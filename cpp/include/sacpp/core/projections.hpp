#pragma once

#include <utility>
#include <variant>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"

namespace sacpp {

/// The whole space.
struct Unbounded {
  void project(Eigen::Ref<Vector> /*theta*/) const {}

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

/// low <= theta <= high. A bound with one entry applies to every coordinate, and may be infinite.
class Box {
 public:
  Box() : Box(-infinity, infinity) {}
  Box(double low, double high) : Box(Vector::Constant(1, low), Vector::Constant(1, high)) {}

  Box(Vector low, Vector high) : low_(std::move(low)), high_(std::move(high)) {
    if (low_.size() == 1) low_ = Vector::Constant(high_.size(), double{low_[0]});
    if (high_.size() == 1) high_ = Vector::Constant(low_.size(), double{high_[0]});
    require(is_valid(), "Box needs low and high of one length, with low <= high and no NaN");
  }

  const Vector& low() const { return low_; }
  const Vector& high() const { return high_; }
  bool fits(Index size) const { return low_.size() == 1 || low_.size() == size; }

  void project(Eigen::Ref<Vector> theta) const {
    require(fits(theta.size()), "bounds has ", low_.size(), " entries but theta has ",
            theta.size());
    if (low_.size() == 1) {
      theta = theta.cwiseMax(low_[0]).cwiseMin(high_[0]);
    } else {
      theta = theta.cwiseMax(low_).cwiseMin(high_);
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("low", low_)("high", high_);
    archive.expect(is_valid());
  }

 private:
  bool is_valid() const {
    return low_.size() > 0 && low_.size() == high_.size() &&
           (low_.array() <= high_.array() && low_.array() < infinity && high_.array() > -infinity)
               .all();
  }

  Vector low_;
  Vector high_;
};

/// |theta| <= radius, in the Euclidean norm.
class Ball {
 public:
  Ball() = default;

  explicit Ball(double radius) : radius_(radius) {
    require(radius > 0, "Ball radius must be positive, got ", radius);
  }

  double radius() const { return radius_; }

  void project(Eigen::Ref<Vector> theta) const {
    double norm = theta.norm();
    if (!(norm > 1e-150 && norm < 1e150)) norm = theta.hypotNorm();
    if (norm > radius_) theta *= radius_ / norm;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("radius", radius_);
    archive.expect(radius_ > 0);
  }

 private:
  double radius_ = infinity;
};

using Bounds = std::variant<Unbounded, Box, Ball>;

/// Moves theta to the nearest point within the bounds.
inline void project(const Bounds& bounds, Eigen::Ref<Vector> theta) {
  std::visit([&](const auto& set) { set.project(theta); }, bounds);
}

}  // namespace sacpp
