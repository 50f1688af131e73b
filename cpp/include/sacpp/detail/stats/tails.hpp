#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "sacpp/detail/kernels/kernels.hpp"
#include "sacpp/detail/stats/bandwidth.hpp"
#include "sacpp/detail/stats/pareto_shape.hpp"

// Whether the mean of some values follows the central limit theorem, from the largest of them.

namespace sacpp::detail {

/// The 95% upper bound on the probability of an event that was seen so many times. With none it is
/// the rule of three, -log(0.05) / draws. It is Wilson and Hilferty's form of the Poisson bound.
inline double rare_event_bound(double events, double draws) {
  const double shape = events + 1;
  const double root = 1 - 1 / (9 * shape) + normal_quantile(0.95) / (3 * std::sqrt(shape));
  return std::min((events == 0 ? -std::log(0.05) : shape * root * root * root) / draws, 1.0);
}

/// The variance of a skewed mean grows as its true value moves into the long tail: by the share
/// g z at z standard errors, where g is the mean's skewness. So that end of a 95% interval solves
/// z^2 = z95^2 (1 + g z), as Wilson's does for a count. This is z / z95, and 1 for the other end.
inline double skew_factor(double skewness) {
  const double half = std::max(skewness, 0.0) * z95 / 2;
  return half + std::hypot(1.0, half);
}

/// Of the first values, which is near enough. If most values are equal, it is their value.
inline double early_median(const double* values, Index count) {
  constexpr Index most = 127;
  std::vector<double> first(values, values + std::min(count, most));
  const auto middle = first.begin() + static_cast<Index>(first.size() / 2);
  std::nth_element(first.begin(), middle, first.end());
  return *middle;
}

/// The largest deviations of a stream of values from the medians of their blocks.
class Tails {
 public:
  void add(const double* values, Index count) {
    const double median = early_median(values, count);
    const SampleSums sums = kernel.sample_sums(values, count);
    const auto n = static_cast<double>(count);
    const double offset = values[0] - median;
    count_ += n;
    sum_ += sums.sum + n * offset;
    squares_ += sums.squares + (2 * sums.sum + n * offset) * offset;
    if (std::max(sums.most + offset, -sums.least - offset) <= floor_) return;
    const auto is_large = [&, floor = floor_](double x) { return std::abs(x - median) > floor; };
    const double* end = values + count;
    for (const double* x = values; (x = std::find_if(x, end, is_large)) != end; ++x) {
      if (std::abs(*x - median) > floor_) keep(*x - median);
    }
  }

  double count() const { return count_; }

  /// How many values differ from the median. It is exact up to a thousand.
  double events() const { return static_cast<double>(largest_.size()); }

  /// Of the mean: g = sum d^3 / (sum d^2)^(3/2) over the deviations d. The largest stand for all in
  /// the numerator, since they decide it wherever it matters. If the variance were infinite, one
  /// draw could carry it, and |g| would be 1. So g moves towards that by twice the chance that
  /// k is over 1/2, which takes it there at k = 1/2.
  ///
  /// Dependent values give the skewness `of_batches` too, which is taken if it is the larger. If
  /// they are `stratified`, each batch's extreme stratum carries its noise. A few dozen batches
  /// then understate g as soon as the third moment is infinite, so it moves to 1 at k = 1/3.
  double skewness(double of_batches = 0, bool stratified = false) const {
    const double own = standardised_sum(3);
    const double seen = std::abs(of_batches) > std::abs(own) ? of_batches : own;
    const Shape shape = fitted_shape();
    const double doubt = 2 * normal_cdf((shape.value - (stratified ? 1.0 / 3 : 0.5)) / shape.error);
    return seen + doubt * (std::copysign(std::max(std::abs(seen), 1.0), own) - seen);
  }

  /// Whether nearly all values are equal, and the others too few to show their law.
  bool is_rare() const {
    const auto differs = [&](double value) { return !are_tied(value, largest_[0]); };
    const bool one_size = std::none_of(largest_.begin(), largest_.end(), differs);
    return events() < (one_size ? least_events : least_fitted) && events() < tail_share * count_;
  }

  /// The Pareto shape k of the tails if it shows an infinite variance, k > 1/2, and otherwise 0.
  /// The kurtosis must bear that out: the residuals of counts lie in clumps, whose small excesses
  /// raise k though no value is large.
  double heavy_shape() const {
    constexpr double least_kurtosis = 25;  // Four values then carry the variance of a hundred.
    const double shape = fitted_shape().value;
    return shape > 0.5 && count_ * standardised_sum(4) > least_kurtosis ? shape : 0;
  }

  /// For a caller that allows for `skewness`, which covers a k just over 1/2. It lets a k pass that
  /// is within a standard error of 1/2 and significantly below 1, where the mean ends.
  double clearly_heavy_shape() const {
    const Shape shape = fitted_shape();
    const double error_at_one = shape.error * 2 / 1.5;
    const double most = std::clamp(1 - z95 * error_at_one, 0.5, 0.5 + shape.error);
    return shape.value > most ? shape.value : 0;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("largest", largest_)("floor", floor_)("count", count_)("sum", sum_);
    archive("squares", squares_);
    const auto is_kept = [&](double value) { return std::abs(value) >= floor_; };
    archive.expect(floor_ >= 0 && count_ >= events() && count_ < infinity &&
                   std::all_of(largest_.begin(), largest_.end(), is_kept));
  }

 private:
  static constexpr std::size_t most_kept = 1024;  ///< They give k within 0.05.
  static constexpr double tail_share = 0.2;       ///< Of the values, at most, are a tail.
  /// Of one size. With fewer, the count is too far from normal for a score interval.
  static constexpr double least_events = 4;
  static constexpr std::size_t least_fitted = 20;  ///< Fewer cannot tell k = 0 from k = 2/3.
  /// An infinite variance is carried by a few values at any count. If (sum d^2)^2 / sum d^4 passes
  /// this, the variance is settled whatever the shape of the tail.
  static constexpr double many_carriers = 100;

  /// By default, that of a tail which needs no fit or is too short for one.
  struct Shape {
    double value = -infinity;
    double error = 1;
  };

  /// A far tail that is clearly light overrules a nearer one, as in a mixture of two scales.
  Shape fitted_shape() const {
    Shape found;
    if (!(standardised_sum(4) > 1 / many_carriers)) return found;
    std::vector<double> sizes = largest_;
    for (double& size : sizes) size = std::abs(size);
    sizes.push_back(floor_);
    // Vehtari and others' length of tail for Pareto smoothing.
    const double deepest = std::min({3 * std::sqrt(count_), tail_share * count_, events()});
    const auto threshold = sizes.begin() + static_cast<Index>(deepest);
    std::nth_element(sizes.begin(), threshold, sizes.end(), std::greater());
    std::sort(sizes.begin(), threshold, std::greater());
    for (auto depth = static_cast<std::size_t>(deepest); depth >= least_fitted; depth /= 2) {
      std::vector<double> excesses;
      for (std::size_t i = 0; !are_tied(sizes[i], sizes[depth]); ++i) {
        excesses.push_back(sizes[i] - sizes[depth]);
      }
      if (excesses.size() < least_fitted) break;
      // The error is that at k = 1/2.
      const Shape own{pareto_shape(excesses),
                      1.5 / std::sqrt(static_cast<double>(excesses.size()))};
      const bool first = found.value == -infinity;
      if (own.value + (first ? 0 : z95 * own.error) <= 0.5) return own;
      if (first) found = own;
    }
    return found;
  }

  static bool are_tied(double a, double b) {
    constexpr double rounding = 1e-9;
    return std::abs(a - b) <= rounding * std::abs(a);
  }

  void keep(double deviation) {
    largest_.push_back(deviation);
    if (largest_.size() < 2 * most_kept) return;
    std::nth_element(largest_.begin(), largest_.begin() + most_kept, largest_.end(),
                     [](double a, double b) { return std::abs(a) > std::abs(b); });
    floor_ = std::abs(largest_[most_kept]);
    largest_.resize(most_kept);
  }

  double standardised_sum(int power) const {
    const double mean = sum_ / count_;
    const double scale = std::sqrt(squares_ - sum_ * mean);
    double sum = 0;
    for (const double deviation : largest_) {
      const double z = (deviation - mean) / scale;
      sum += z * z * z * (power == 4 ? z : 1);
    }
    return scale > 0 ? sum : 0;
  }

  std::vector<double> largest_;
  double floor_ = 0;  ///< Deviations up to this size are not kept.
  double count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace sacpp::detail
