#pragma once

#include "sacpp/detail/linalg/gram.hpp"

namespace sacpp::detail {

/// Where a loss is expanded to second order. The widths are in the unit of a fitted value.
struct ExpansionPoint {
  Vector theta;
  double trust_radius = 1;  ///< The change of fitted value over which the expansion fails.
  double bandwidth = 0;     ///< The width over which a kink is smoothed, to give it a curvature.
  bool compact = false;     ///< Whether a distance's smoothing ends at the bandwidth.
  double bulk_edge = infinity;  ///< How far from an extreme quantile the bulk of the rows begins.

  double dispersion = 1;  ///< A smooth loss's squared slope over its curvature, if that is less.

  template <class Archive>
  void serialize(Archive& archive) {
    archive("theta", theta)("trust_radius", trust_radius)("bandwidth", bandwidth);
    archive.added("compact", compact);
    archive.added("bulk_edge", bulk_edge).added("dispersion", dispersion);
  }
};

/// q(theta) = gradient'(theta - at) + (theta - at)' hessian (theta - at) / 2.
struct Quadratic {
  Vector at;
  Vector gradient;
  Matrix hessian;  ///< Its lower triangle.

  Quadratic() = default;

  /// 0, about `point`.
  explicit Quadratic(const Vector& point) { reset(point); }

  void reset(const Vector& point) {
    at = point;
    gradient.setZero(at.size());
    clear_lower(hessian, at.size());
  }

  Vector gradient_at(const Vector& theta) const {
    const Vector move = theta - at;
    Vector result = gradient;
    for (Index j = 0, rest = at.size(); rest > 0; ++j, --rest) {
      kernel.add_scaled(move[j], &hessian(j, j), &result[j], rest);
      result[j] += kernel.dot(&hessian(j, j) + 1, &move[j] + 1, rest - 1);
    }
    return result;
  }

  double value_at(const Vector& theta) const {
    return (theta - at).dot(gradient + gradient_at(theta)) / 2;
  }

  /// Writes the same function about another point.
  void move_to(const Vector& point) {
    gradient = gradient_at(point);
    at = point;
  }

  void merge(const Quadratic& other) {
    gradient += other.at == at ? other.gradient : other.gradient_at(at);

    add_lower(other.hessian, hessian);
  }

  bool has_size(Index size) const {
    return at.size() == size && gradient.size() == size && hessian.rows() == size &&
           hessian.cols() == size;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("at", at)("gradient", gradient)("hessian", hessian);
  }
};

}  // namespace sacpp::detail
