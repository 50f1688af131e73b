#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// Seeks the length of a finite-difference step. H may be an indicator, so no fixed length will do:
/// a step must move the mean by a few standard errors, which is enough draws to show the slope and
/// not yet enough to show the curvature.
class StepSearch {
 public:
  /// A length will do if its effect is within a factor of `slack` of the target.
  StepSearch(double target, double slack, int most_tries)
      : target_(target), slack_(slack), tries_left_(most_tries) {}

  bool is_first_try() const { return tries_ == 0; }

  /// Takes the effect of the present length, which is infinite where H is not finite. Returns the
  /// factor to the next length, or 1 if this one will do or no better one is in reach.
  double next_factor(double effect, double length) {
    const double ratio = effect / target_;
    if (ratio >= 1 / slack_ && ratio <= slack_) return 1;
    const bool saturated =
        ratio < 1 && effect > 0 && effect == last_effect_ && tries_ > 2 && too_long_ == infinity;
    (ratio < 1 ? too_short_ : too_long_) = 1;
    last_effect_ = effect;
    ++tries_;
    if (saturated || --tries_left_ <= 0) return 1;
    if (too_long_ < narrowest * too_short_ && effect > 0 && effect < infinity) {
      tries_left_ = 1;
      return effect < least_effect ? too_long_ : 1;  // Better across the jump than on a plateau.
    }
    const double most = std::pow(4.0, 1 + tries_ / 2);  // Ever faster, to cross many magnitudes.
    double factor = std::clamp(1 / ratio, 1 / most, most);
    if (!(factor > least_change * too_short_ && factor < too_long_ / least_change)) {
      factor = std::sqrt(too_short_ * too_long_);
    }
    if (!(factor * length < longest && factor * length > shortest)) return 1;
    too_short_ /= factor;
    too_long_ /= factor;
    return factor;
  }

  /// A step that moves the mean by fewer standard errors has found a plateau, not a slope.
  static constexpr double least_effect = 0.3;
  /// The squares of lengths from here to there are normal doubles.
  static constexpr double shortest = 1e-150;
  static constexpr double longest = 1e140;

 private:
  static constexpr double narrowest = 1.2;      ///< A ratio of lengths that holds only a jump.
  static constexpr double least_change = 1.05;  ///< From a length that has failed already.

  double target_;
  double slack_;
  int tries_left_;
  int tries_ = 0;
  double too_short_ = 0;  ///< This and the next are multiples of the present length.
  double too_long_ = infinity;
  double last_effect_ = 0;
};

}  // namespace sacpp::detail
