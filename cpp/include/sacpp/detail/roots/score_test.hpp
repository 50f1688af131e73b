#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "sacpp/detail/roots/common_sample.hpp"
#include "sacpp/detail/roots/pooled_root.hpp"

namespace sacpp::detail {

/// The field is checked for linearity so many standard errors each way from the estimate. That
/// holds nearly every root.
inline constexpr double checked_range = 4;

/// The test of "entry j of the root is t" on stored draws, and the interval of the values that it
/// accepts. That interval needs no slope, so it holds where the slope is noisy, zero or infinite.
///
/// The statistic is Neyman's C(alpha): the mean m(t) of a'H, where a' is row j of A^-1, over its
/// standard error s(t). The other entries follow their regression on entry j. For a linear H this
/// is Fieller's interval, and for a quantile that of order statistics. A bound that may hold an
/// entry only by chance is left out of A^-1, so that the root may be found within it.
class ScoreTest {
 public:
  /// `model` is measured at the sample's root, and is the only block of `pool`. `skewness` is that
  /// of each entry of the estimate.
  ScoreTest(CommonSample& sample, const Bounds& bounds, const Linearization& model,
            const PooledRoot& pool, const Vector& skewness)
      : sample_(sample),
        bounds_(bounds),
        model_(model),
        root_(pool.released()),
        inverse_(root_.inverse),
        skewness_(skewness),
        estimate_(pool.estimate()),
        covariance_(model.plain_covariance()),
        errors_(sandwich_errors(inverse_, covariance_)),
        controlled_(sandwich_errors(inverse_, model.field.covariance)) {}

  /// Not to an entry that a bound clearly holds.
  bool applies(Index j) const { return !root_.held[j] && root_.ridge.size() == 0; }

  /// Whether the sandwich will do for entry j: m is near its tangent and s steady over the checked
  /// range, or the test accepts nothing but a jump there. Later estimates stay in that range.
  bool is_regular(Index j) {
    for (const double sign : {-1, 1}) {
      if (model_.search.at_jump[j]) {
        if (jump_reach(j, sign, checked_range) > 0) return false;
        continue;
      }
      // An error at the level of rounding may come from a jump right beside the estimate.
      const double distance =
          std::min(std::max(checked_range * error(j), least_distance(j)), room(j, sign));
      if (!is_straight(j, sign, distance)) return false;
      // Next to a bound the slope is that very secant, so only a point between can show a curve.
      const EntryRange ends = entry_range(bounds_, estimate_, j);
      const double behind = sign > 0 ? estimate_[j] - ends.low : ends.high - estimate_[j];
      if (behind < distance / 2 && !is_straight(j, sign, distance / 2)) return false;
    }
    return true;
  }

  /// The error of entry j on one side: the reach of the 95% interval over z95. It is also such that
  /// no value within 3 standard errors by the test is over 5 errors away, and so it is infinite
  /// unless the test shows a change of sign at that level.
  double side_error(Index j, double sign) {
    constexpr double strict = 3;
    constexpr double most_errors = 5;
    const auto reach = [&](double z) {
      return model_.search.at_jump[j] ? jump_reach(j, sign, z) : smooth_reach(j, sign, z);
    };
    const double widest = reach(strict);
    return widest == infinity ? infinity : std::max(reach(z95) / z95, widest / most_errors);
  }

  /// How far each smooth entry of the root moves with a change of entry j, which is at a jump.
  Vector effect_of_jump(Index j, double change) {
    Vector point = estimate_;
    point[j] += change;
    const Matrix& h = evaluate(point);
    Vector mean = model_.field.mean;
    for (Index i = 0; i < mean.size(); ++i) mean[i] -= sample_mean(&h(0, i), h.rows()).mean;
    return times(inverse_, mean);
  }

  /// Whether each row of H changes with each entry, over a step each way. A slope does not show
  /// that for the rows and columns of jumps.
  Matrix couplings() {
    const Matrix centre = evaluate(estimate_);
    Matrix found = Matrix::Zero(centre.cols(), centre.cols());
    for (Index k = 0; k < found.cols(); ++k) {
      for (const double sign : {-1, 1}) {
        Vector point = estimate_;
        point[k] += sign * row_norm(model_.steps, k);
        const Matrix& h = evaluate(point);
        for (Index i = 0; i < found.rows(); ++i)
          found(i, k) += std::equal(&h(0, i), &h(0, i) + h.rows(), &centre(0, i)) ? 0 : 1;
      }
    }
    return found;
  }

 private:
  /// A secant within this factor of the tangent is straight. A 95% interval then covers 94%.
  static constexpr double straight = 1.15;

  /// The test of an entry: the weights a, and the others' regression on it.
  struct Path {
    Index entry;
    Vector weights;
    Vector regression;
    double error;
  };

  double error(Index j) const { return errors_[j]; }

  /// If they are given, row i of the slope is taken to be `shares[i]` times as steep.
  Path path_of(Index j, const Vector& shares = {}) const {
    const auto divided = [&](Vector rows) {
      for (Index i = 0; i < shares.size(); ++i) rows[i] /= shares[i];
      return rows;
    };
    Vector weights(errors_.size());
    for (Index i = 0; i < weights.size(); ++i) weights[i] = inverse_(j, i);
    weights = divided(weights);
    Vector regression = times(inverse_, divided(times(covariance_, weights)));
    const double variance = regression[j];
    regression *= variance > 0 ? 1 / variance : 0;
    return {j, weights, regression, std::sqrt(std::max(variance, 0.0))};
  }

  double least_distance(Index j) const {
    constexpr double roundings = 1e3;  // Of the estimate: a secant is then good to three digits.
    return roundings * epsilon * std::abs(estimate_[j]);
  }

  /// Whether m is near its tangent, and s near the sandwich's error, at this distance.
  bool is_straight(Index j, double sign, double distance) {
    if (error(j) == 0 || distance == 0 || distance < least_distance(j)) return true;
    constexpr double most_secant_ratio = 1.5;  // An error that is off by half is never let pass.
    // The secants have the slope's noise.
    const double most = std::min(straight + 2 * model_.slope.relative_error(), most_secant_ratio);
    const auto is_near_one = [&](double ratio) { return ratio > 1 / most && ratio < most; };
    const Path path = path_of(j);
    const SampleMean found = score(path, moved(path, sign * distance));
    // A bound may leave too short a secant for a ratio. Its gap is then in standard errors.
    const double gap = sign * (found.mean + (root_.theta[j] - estimate_[j])) - distance;
    return is_near_one(1 + gap / std::max(distance, error(j))) &&
           is_near_one(found.std_error / error(j));
  }

  /// To the bound. In a ball the other entries give way.
  double room(Index j, double sign) const {
    if (const Ball* ball = ball_around(bounds_, estimate_))
      return ball->radius() - sign * estimate_[j];
    const EntryRange ends = entry_range(bounds_, estimate_, j);
    return sign > 0 ? ends.high - estimate_[j] : estimate_[j] - ends.low;
  }

  /// The others follow the entry for at most so many of its errors.
  Vector moved(const Path& path, double change, double errors = infinity) const {
    Vector point = estimate_;
    const double most = errors * error(path.entry);
    kernel.add_scaled(std::clamp(change, -most, most), path.regression.data(), point.data(),
                      point.size());
    const double value = estimate_[path.entry] + change;
    if (const Ball* ball = ball_around(bounds_, point)) {
      point[path.entry] = 0;
      const double left = std::sqrt(std::max(std::pow(ball->radius(), 2) - value * value, 0.0));
      if (point.norm() > left) point *= left / point.norm();
    }
    point[path.entry] = value;
    return point;
  }

  const Matrix& evaluate(const Vector& point) {
    Matrix theta(point.size(), 1);
    std::copy_n(projected(bounds_, point).data(), point.size(), theta.data());
    sample_.evaluate({0}, theta, false, h_);
    return h_;
  }

  /// m and s. Control variates shift m as they do at the root.
  SampleMean score(const Path& path, const Vector& point) {
    const Matrix& h = evaluate(point);
    along_.setZero(h.rows());
    double shift = 0;
    for (Index i = 0; i < h.cols(); ++i) {
      const double weight = path.weights[i];
      if (weight != 0) kernel.add_scaled(weight, &h(0, i), along_.data(), h.rows());
      shift += weight * (model_.field.controlled[i] - model_.field.mean[i]);
    }
    SampleMean found = sample_.mean_of(along_.data(), 0);
    found.mean += shift;
    return found;
  }

  /// How far from `start` the test first rejects, where `excess` is positive. A bound that comes
  /// first ends the interval.
  double first_rejected(Index j, double sign, double start, double step,
                        const std::function<SampleMean(double)>& excess) const {
    constexpr double tolerance = 0.02;  // Standard errors.
    const SampleMean first = excess(start);
    if (first.mean >= 0) return 0;
    const double end = start + sign * room(j, sign);
    Bracket::Settings settings{std::min(start, end), std::max(start, end), tolerance};
    settings.expect_jump = model_.search.at_jump[j];
    Bracket bracket(start, first, step, settings);
    while (!bracket.done()) bracket.tell(excess(bracket.next()));
    const bool found = bracket.outcome() == Bracket::root || bracket.outcome() == Bracket::at_jump;
    return std::abs((found ? bracket.answer() : end) - start);
  }

  /// The variance under the hypothesis is s^2 + g s m in the long tail: see `skew_factor`.
  double reach_along(const Path& path, double sign, double z, double followed) {
    const Index j = path.entry;
    const double reduction = sample_.shape().controls > 0 ? controlled_[j] / error(j) : 1;
    const double unit = reduction * path.error;
    return first_rejected(j, sign, estimate_[j], z * unit, [&](double t) {
      SampleMean found = score(path, moved(path, t - estimate_[j], followed));
      found.std_error *= reduction;
      const double added = std::max(skewness_[j] * unit * found.mean, 0.0);
      found.mean = sign * found.mean - z * std::sqrt(found.std_error * found.std_error + added);
      return found;
    });
  }

  /// The change of each row's mean from the estimate to a point, and that of its tangent.
  std::pair<std::vector<SampleMean>, Vector> changes(Vector point) {
    const Matrix& h = evaluate(point);
    std::vector<SampleMean> rows(h.cols());
    for (Index i = 0; i < h.cols(); ++i) {
      rows[i] = sample_.mean_of(&h(0, i), 0);
      rows[i].mean += model_.field.controlled[i] - model_.field.mean[i];
    }
    kernel.add_scaled(-1, estimate_.data(), point.data(), point.size());
    return {rows, times(model_.slope.matrix, point)};
  }

  /// Each row's secant over its tangent, where that shows a fall.
  Vector flattening(const Vector& point) {
    constexpr double least_share = 0.1;  // The row then outweighs the others anyway.
    auto [rows, shares] = changes(point);
    for (Index i = 0; i < shares.size(); ++i) {
      const double share = rows[i].mean / shares[i];
      const bool shown = std::abs(shares[i]) > z95 * model_.field.std_error[i] && share < 1;
      shares[i] = shown ? std::max(share, least_share) : 1;
    }
    return shares;
  }

  /// Whether some row is still within z errors of zero, although its tangent is far away. A test
  /// that rejects there does so only by the errors in its weights a.
  bool has_faded(const Vector& point, double z) {
    constexpr double far = 30;  // Standard errors: weights are seldom better than 10%.
    const auto [rows, tangents] = changes(point);
    for (Index i = 0; i < tangents.size(); ++i) {
      const double error = rows[i].std_error;
      if (std::abs(rows[i].mean) < z * error && std::abs(tangents[i]) > far * error) return true;
    }
    return false;
  }

  /// A path is only a tangent. If a row flattens on the way, it decides more of the entry there, so
  /// the test is made again with the secants. If the path leads the other entries to where H fades,
  /// they stop short.
  double smooth_reach(Index j, double sign, double z) {
    constexpr int most_paths = 3;
    if (error(j) == 0) return 0;
    const bool alone = estimate_.size() == 1;
    double reach = 0;
    Path path = path_of(j);
    for (int k = 0; k < most_paths; ++k) {
      double own = reach_along(path, sign, z, infinity);
      if (own == infinity && !alone) own = reach_along(path, sign, z, checked_range);
      reach = std::max(reach, own);
      if (alone || own == infinity) break;
      // Well past the end, lest that be a jump which ends a plateau.
      if (has_faded(moved(path, 2 * sign * own), z)) reach = std::max(reach, room(j, sign));
      if (reach == infinity) break;
      const Vector shares = flattening(moved(path, sign * own));
      if (*std::min_element(shares.begin(), shares.end()) * straight > 1) break;
      path = path_of(j, shares);
    }
    // At a bound, the other entries could make room.
    const bool bounded = reach >= room(j, sign) * (1 - 1e-9);
    return bounded ? std::max(reach, z * controlled_[j]) : reach;
  }

  /// At a jump, row j alone is tested. Its variance under the hypothesis is at most -least * most,
  /// which an indicator attains. The jump may move with the smooth entries, so they are tried at
  /// both ends of their intervals too.
  double jump_reach(Index j, double sign, double z) {
    Vector point = estimate_;
    const auto row_at = [&](double t) {
      point[j] = t;
      return sample_.mean_of(&evaluate(point)(0, j), 0);
    };
    const double start = estimate_[j];
    // The last Newton step of the other entries may have moved the jump off the estimate.
    constexpr double growth = 256;
    SampleMean at = row_at(start);
    SampleMean before = row_at(std::nextafter(start, -infinity));
    const double step = row_norm(model_.steps, j);
    for (double gap = epsilon * step; at.mean == before.mean && gap < step; gap *= growth) {
      at = row_at(start + gap);
      before = row_at(start - gap);
    }
    const double bound = -std::min(at.least, before.least) * std::max(at.most, before.most);
    const double noise = std::max(
        {std::sqrt(bound / static_cast<double>(sample_.rows(0))), at.std_error, before.std_error});
    const double outwards = at.mean > before.mean ? sign : -sign;
    const auto reach = [&] {
      return first_rejected(j, sign, start, step, [&](double t) {
        return SampleMean{outwards * row_at(t).mean - z * noise};
      });
    };
    double farthest = reach();
    for (Index k = 0; k < point.size(); ++k) {
      for (const double side : {-z, z}) {
        if (error(k) == 0) continue;
        point = moved(path_of(k), side * error(k));
        farthest = std::max(farthest, reach());
      }
    }
    return farthest;
  }

  CommonSample& sample_;
  const Bounds& bounds_;
  const Linearization& model_;
  LinearRoot root_;
  const Matrix& inverse_;
  const Vector& skewness_;
  Vector estimate_;
  Matrix covariance_;  ///< Of the mean of H, without control variates.
  Vector errors_;      ///< Of the root, without them.
  Vector controlled_;  ///< With them.
  Matrix h_;
  Vector along_;
};

}  // namespace sacpp::detail
