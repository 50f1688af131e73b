#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "sacpp/detail/roots/sample_mean.hpp"

namespace sacpp::detail {

/// Finds where a function f of one variable changes sign, whatever its scale and direction, smooth
/// or in steps. It widens from the start until the sign changes, and then narrows by secants and
/// bisection. The caller evaluates `next()` and passes the result to `tell`, until `done()`, so
/// that many searches can share one call of the field.
class Bracket {
 public:
  enum Outcome : std::uint8_t {
    searching,
    root,
    at_jump,  ///< f jumps over zero by more than one draw's influence, as at an atom of a law.
    bound,    ///< f keeps its sign from `low` to `high`, and is nearest to zero at this end.
    none,
  };

  struct Settings {
    double low = -infinity;
    double high = infinity;
    double tolerance = 0;      ///< On |f|, in its standard errors.
    int evaluations = 400;     ///< Enough to widen over all doubles and then bisect them.
    bool expect_jump = false;  ///< The doubles next to the start are tried first.
  };

  Bracket(double x, const SampleMean& f, double step, const Settings& settings)
      : settings_(settings), start_{x, f}, answer_(x), largest_(std::abs(f.mean)) {
    step = std::max(step, least_step * std::abs(x));
    for (const int k : {0, 1}) {
      sides_[k] = {start_, k == 0 ? step : -step, k == 0 ? settings.high : settings.low};
      sides_[k].open = x != sides_[k].limit;
      sides_[k].try_neighbour = settings.expect_jump;
    }
    note_if_clear(start_);
    if (is_zero(f)) {
      outcome_ = root;
    } else {
      widen();
    }
  }

  bool done() const { return outcome_ != searching; }
  Outcome outcome() const { return outcome_; }
  double next() const { return next_; }
  double answer() const { return answer_; }

  /// The least |f| that it met, in standard errors.
  double nearest() const { return nearest_; }

  /// At a jump, the share of the draws on the rarer side of a root: min(p, 1 - p) for a quantile.
  double tail_share() const {
    const double least = std::min(ends_[0].f.least, ends_[1].f.least);
    const double most = std::max(ends_[0].f.most, ends_[1].f.most);
    return std::min(-least, most) / (most - least);
  }

  /// At a jump, by how many standard errors f clears zero on both sides.
  double jump_margin() const {
    return std::min(std::abs(ends_[0].f.mean) / ends_[0].f.std_error,
                    std::abs(ends_[1].f.mean) / ends_[1].f.std_error);
  }

  /// The standard error of the root, roughly: that of f over a secant's slope. 0 if not seen.
  double root_error() const {
    return std::abs((clear_.x - answer_) * clear_.f.std_error / clear_.f.mean);
  }

  void tell(const SampleMean& f) {
    const Point point{next_, f};
    if (std::isfinite(f.mean)) largest_ = std::max(largest_, std::abs(f.mean));
    note_if_clear(point);
    bracketed_ ? take_inner(point) : take_outer(point);
    if (done()) return;
    if (--settings_.evaluations <= 0) {
      return finish(bracketed_ ? root : none, bracketed_ ? secant() : start_.x);
    }
    bracketed_ ? narrow() : widen();
  }

 private:
  static constexpr double least_step = 1e-12;  ///< Over |x|: a shorter one would see only rounding.
  static constexpr double farthest = 1e140;    ///< Squares of x stay finite up to here.
  static constexpr int most_moves = 80;        ///< To one side. They span more than `farthest`.
  static constexpr int most_retreats = 16;     ///< From values of x at which f is not finite.
  /// A jump below this share of the largest |f| seen is only rounding.
  static constexpr double least_jump = 1e-7;
  /// A jump that grew this much as the bracket narrowed is a pole.
  static constexpr double pole_growth = 1e3;

  struct Point {
    double x = 0;
    SampleMean f;
  };

  /// The search away from the start in one direction.
  struct Side {
    Point last;
    double step = 0;
    double limit = 0;
    bool open = true;
    bool try_neighbour = false;
    bool undefined_at_limit = false;
    double progress = 0;  ///< How much the last move lowered |f|.
    bool steepening = true;
    int moves = 0;
    int retreats = 0;
  };

  bool is_zero(const SampleMean& f) const {
    constexpr double rounding = 1e-9;  // Of a mean, in its standard errors.
    return std::abs(f.mean) <= std::max(settings_.tolerance, rounding) * f.std_error;
  }

  void note_if_clear(const Point& point) {
    const double size = std::abs(point.f.mean);
    nearest_ = std::min(nearest_, size / point.f.std_error);
    if (point.f.std_error > 0 && size >= point.f.std_error && size <= std::abs(clear_.f.mean)) {
      clear_ = point;
    }
  }

  void finish(Outcome outcome, double x) {
    outcome_ = outcome;
    answer_ = x;
  }

  /// The sides take turns, but one that lowers |f| may lead, and one that raises it must trail.
  static int priority(const Side& side) {
    // In moves. More saves evaluations if f is monotone, and wastes them if |f| only fades.
    constexpr int lead = 8;
    constexpr int lag = 4;
    if (!side.open) return std::numeric_limits<int>::min();
    if (side.try_neighbour) return std::numeric_limits<int>::max();
    return (side.progress > 0 ? lead : side.progress < 0 ? -lag : 0) - side.moves;
  }

  void widen() {
    // A move towards 0 divides x by these. More crosses magnitudes sooner, in wider brackets.
    constexpr double towards_pole = 8;
    constexpr double towards_undefined = 16;
    constexpr double nearest_to_pole = 1e-30;  // Over the start. Then 0 is taken to be no pole.
    side_ = priority(sides_[0]) >= priority(sides_[1]) ? 0 : 1;
    const Side& side = sides_[side_];
    if (!side.open) return give_up();
    const double from = side.last.x;
    next_ = side.try_neighbour ? std::nextafter(from, side.limit) : from + side.step;
    // The field of a rate or a variance has a pole at 0. While f steepens, the search does not
    // cross 0 but closes in on it.
    if (from * next_ <= 0 && side.steepening &&
        std::abs(from) > nearest_to_pole * std::abs(start_.x) && start_.x * from > 0) {
      next_ = from / towards_pole;
    }
    if ((next_ - side.limit) * side.step < 0) return;
    next_ = side.limit;
    if (side.undefined_at_limit)
      next_ += (from - side.limit) / (side.limit == 0 ? towards_undefined : 2);
  }

  void give_up() {
    const Point* best = &start_;
    for (const Side& side : sides_) {
      const double fall = std::abs(best->f.mean) - std::abs(side.last.f.mean);
      // If the two are level, f is taken to grow with x.
      if (fall > 0 || (fall == 0 && side.step * start_.f.mean < 0)) best = &side.last;
    }
    const bool at_limit = best->x == settings_.low || best->x == settings_.high;
    finish(at_limit ? bound : none, at_limit ? best->x : start_.x);
  }

  void take_outer(const Point& point) {
    Side& side = sides_[side_];
    if (!std::isfinite(point.f.mean)) {
      side.limit = point.x;
      side.undefined_at_limit = true;
      side.try_neighbour = false;
      side.open = ++side.retreats < most_retreats;
      return;
    }
    if (point.f.mean / start_.f.mean < 0 || (point.f.std_error > 0 && is_zero(point.f))) {
      ends_ = {side.last, point};
      if (ends_[0].x > ends_[1].x) std::swap(ends_[0], ends_[1]);
      first_jump_ = std::abs(side.last.f.mean - point.f.mean);
      bracketed_ = true;
      if (is_zero(point.f)) finish(root, point.x);
      if (side.last.f.mean == 0) finish(root, side.last.x);
      return;
    }
    if (std::exchange(side.try_neighbour, false)) return;
    const double progress = std::abs(side.last.f.mean) - std::abs(point.f.mean);
    side.steepening = std::abs(progress) > std::abs(side.progress) / 2;
    side.progress = progress;
    // Steps grow ever faster, to cross many orders of magnitude. While |f| falls, they aim a fifth
    // past the secant's root, so as to bracket it.
    constexpr double overshoot = 1.2;   // Less falls short on a convex f; more widens the bracket.
    constexpr int moves_a_speedup = 6;  // Fewer reach a far root sooner, but may leap a near one.
    const double growth = std::pow(4.0, 1 + side.moves++ / moves_a_speedup);
    if (progress > 0) {
      const double aim = overshoot * std::abs(point.f.mean) / progress;
      side.step = (point.x - side.last.x) * std::clamp(aim, 2.0, 4 * growth);
    } else {
      side.step *= growth;
    }
    side.last = point;
    side.open = point.x != side.limit && std::abs(point.x) < farthest && side.moves < most_moves;
  }

  void take_inner(const Point& point) {
    constexpr double rounding = 1e-13;  // A fall of |f| by this factor has reached zero.
    if (!std::isfinite(point.f.mean)) return finish(none, start_.x);
    const double size = std::abs(point.f.mean);
    const double nearest = std::min(std::abs(ends_[0].f.mean), std::abs(ends_[1].f.mean));
    if (is_zero(point.f) || size <= rounding * nearest) return finish(root, point.x);
    slow_ = size > nearest / 2 ? slow_ + 1 : 0;
    ends_[(point.f.mean > 0) == (ends_[1].f.mean > 0) ? 1 : 0] = point;
  }

  double secant() const {
    const auto& [a, b] = ends_;
    const Point& nearer = std::abs(a.f.mean) < std::abs(b.f.mean) ? a : b;
    return nearer.x - nearer.f.mean / (b.f.mean - a.f.mean) * (b.x - a.x);
  }

  /// Halves the bracket's width, or its range of exponents if the ends are far apart.
  double middle() const {
    constexpr double wide_ratio = 16;  // From here on, halving the width gains few of the octaves.
    const double a = ends_[0].x;
    const double b = ends_[1].x;
    if (a < 0 && b > 0) return 0;
    const double near = std::min(std::abs(a), std::abs(b));
    const double far = std::max(std::abs(a), std::abs(b));
    if (far < wide_ratio * near) return a + (b - a) / 2;
    const double sign = b > 0 ? 1 : -1;
    if (near > 0) return sign * std::sqrt(near) * std::sqrt(far);
    return sign * std::max(std::ldexp(far, -(1 << std::min(slow_ / 2, 10))),
                           std::numeric_limits<double>::denorm_min());
  }

  void narrow() {
    constexpr double one_draw = 1.5;  // In influences: halfway from a jump of one draw to two.
    const auto& [a, b] = ends_;
    const auto is_inside = [&](double x) { return x > ends_[0].x && x < ends_[1].x; };
    const double jump = std::abs(b.f.mean - a.f.mean);
    const bool one_draw_apart = jump <= one_draw * std::min(a.f.influence, b.f.influence);
    if (one_draw_apart) return finish(root, secant());
    next_ = slow_ == 0 || slow_ == 2 ? secant() : middle();
    if (!is_inside(next_) && slow_ == 0) {
      next_ = next_ <= a.x ? std::nextafter(a.x, b.x) : std::nextafter(b.x, a.x);
    }
    if (!is_inside(next_)) next_ = middle();
    if (is_inside(next_)) return;
    const bool jumps = jump > least_jump * largest_;
    if (jumps && jump > pole_growth * first_jump_) return finish(none, start_.x);
    // A quantile is the upper end of its jump. A subnormal number is a rounded 0.
    finish(jumps ? at_jump : root, std::abs(b.x) < std::numeric_limits<double>::min() ? 0 : b.x);
  }

  Settings settings_;
  Point start_;
  Point clear_{0, {infinity}};  ///< That of least |f| among those a standard error or more from 0.
  std::array<Side, 2> sides_;
  std::array<Point, 2> ends_;
  Outcome outcome_ = searching;
  bool bracketed_ = false;
  int side_ = 0;
  int slow_ = 0;  ///< Evaluations in a row that did not halve |f|.
  double next_ = 0;
  double answer_;
  double largest_;
  double nearest_ = infinity;
  double first_jump_ = 0;
};

}  // namespace sacpp::detail
