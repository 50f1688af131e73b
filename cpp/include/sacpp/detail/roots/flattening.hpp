#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "sacpp/detail/roots/score_test.hpp"

namespace sacpp::detail {

/// Whether row j of H has clearly another sign just below a point than at it.
inline bool is_clear_jump(CommonSample& sample, const Bounds& bounds, Vector point, Index j) {
  double product = 1;
  Matrix h;
  for (const double t : {point[j], std::nextafter(point[j], -infinity)}) {
    point[j] = t;
    project(bounds, point);
    sample.evaluate({0}, Matrix::Map(point.data(), point.size(), 1), false, h);
    const SampleMean found = sample.mean_of(&h(0, j), 0);
    product *=
        std::abs(found.mean) > clear_margin * found.std_error ? std::copysign(1.0, found.mean) : 0;
  }
  return product < 0;
}

/// The mean of H near a root, against its tangent.
enum class Course : std::uint8_t {
  straight,
  steepens,  ///< The errors hold, but steps that the slope scales may overshoot.
  flattens,  ///< The test would accept the checked range's end: the root may be flat, or missing.
};

/// The test of linearity where no draws can be kept, since theta moves their law. A short sample
/// with common random numbers gives the secant of `ScoreTest`'s m over the checked range, on each
/// side of each entry. If that is clearly a share r < 1 of the tangent, the error on that side is
/// divided by r.
inline Course allow_for_flattening(CommonSample& sample, const Bounds& bounds,
                                   const PooledRoot& pool, Root& root) {
  constexpr double most_share = 2;   // A Newton step diverges on a field that is twice as steep.
  constexpr double significant = 3;  // Standard errors.
  const Matrix inverse = pool.released().inverse;
  const Vector errors = pool.errors();
  Matrix h;
  // A column of a'H for each entry.
  const auto score = [&](const Vector& point) {
    sample.evaluate({0}, Matrix::Map(point.data(), point.size(), 1), false, h);
    return product(h, inverse, Transposed::right);
  };
  Course course = Course::straight;
  const Matrix centre = score(root.estimate);
  const Vector level = times(inverse, pool.field().at(root.estimate));
  for (Index j = 0; j < errors.size(); ++j) {
    if (pool.field().at_jump[j] && !is_clear_jump(sample, bounds, root.estimate, j))
      return Course::flattens;
    if (!(errors[j] > 0 && root.std_error[j] < infinity)) continue;
    for (const double sign : {-1, 1}) {
      Vector point = root.estimate;
      for (Index k = 0; k < point.size(); ++k) {
        const double change = (k == j ? 1 : root.correlation(k, j)) * errors[k];
        if (std::isfinite(change)) point[k] += sign * checked_range * change;
      }
      project(bounds, point);
      const double tangent = times(inverse, pool.field().at(point))[j] - level[j];
      if (!(std::abs(tangent) > errors[j])) continue;
      Matrix changes = score(point);
      kernel.add_scaled(-1, &centre(0, j), &changes(0, j), changes.rows());
      const SampleMean secant = sample.mean_of(&changes(0, j), 0);
      // As for a count of events, a secant that came out low also has too low a variance.
      const double noise = secant.std_error / std::sqrt(std::abs(secant.mean * tangent));
      const double share = secant.mean / tangent + significant * noise;
      if (share * checked_range < z95) return Course::flattens;
      if (!(secant.mean / tangent <= most_share)) course = Course::steepens;
      if (share < 1) (sign < 0 ? root.below : root.above)[j] /= share;
    }
  }
  root.take_longer_sides();
  return course;
}

}  // namespace sacpp::detail
