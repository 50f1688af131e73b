#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "sacpp/roots/trial.hpp"

namespace sacpp {

/// Finds where a function of one variable changes sign, whatever its scale and direction, smooth
/// or in steps. The caller evaluates `next()` and passes the result to `tell`, until `done()`, so
/// that many searches can share one call of the field.
class Bracket {
 public:
  enum Outcome : std::uint8_t {
    searching,
    root,
    atom,   ///< The function jumps over zero here: several draws tie, or this is the last one.
    bound,  ///< No change of sign within the limits; this limit comes closest.
    none,
  };

  struct Settings {
    double low = -infinity;
    double high = infinity;
    double tolerance = 0;  ///< In standard errors.
    int patience = 400;    ///< The most evaluations.
    bool expect_atom = false;
  };

  Bracket(double x, const Reading& f, double step, const Settings& settings)
      : settings_(settings), start_{x, f}, answer_(x), largest_(std::abs(f.mean)) {
    step = std::max(step, 1e-12 * std::abs(x));
    for (const int k : {0, 1}) {
      sides_[k] = {start_, k == 0 ? step : -step, k == 0 ? settings.high : settings.low};
      sides_[k].open = x != sides_[k].limit;
      sides_[k].try_neighbour = settings.expect_atom;
    }
    note_guide(start_);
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

  /// Once the sign has changed, the search stays between two ends.
  bool is_bracketed() const { return bracketed_; }
  double low() const { return ends_[0].x; }
  double high() const { return ends_[1].x; }

  /// At an atom, the share of the draws on the rarer side of a root: for a quantile, its tail.
  double rarity() const {
    const double least = std::min(ends_[0].f.least, ends_[1].f.least);
    const double most = std::max(ends_[0].f.most, ends_[1].f.most);
    return std::min(-least, most) / (most - least);
  }

  /// At an atom, by how many standard errors the function clears zero on both sides.
  double margin() const {
    return std::min(std::abs(ends_[0].f.mean) / ends_[0].f.error,
                    std::abs(ends_[1].f.mean) / ends_[1].f.error);
  }

  /// About how far from a root the function is one standard error from zero; 0 if not seen.
  double unit() const { return std::abs((guide_.x - answer_) * guide_.f.error / guide_.f.mean); }

  void tell(const Reading& f) {
    const Point point{next_, f};
    if (std::isfinite(f.mean)) largest_ = std::max(largest_, std::abs(f.mean));
    note_guide(point);
    if (bracketed_) {
      take_inner(point);
    } else {
      take_outer(point);
    }
    if (done()) return;
    if (--settings_.patience <= 0)
      return finish(bracketed_ ? root : none, bracketed_ ? secant() : start_.x);
    if (bracketed_) {
      narrow();
    } else {
      widen();
    }
  }

 private:
  struct Point {
    double x = 0;
    Reading f;
  };

  /// The search away from the start in one direction.
  struct Side {
    Point last;
    double step = 0;
    double limit = 0;
    bool open = true;
    bool try_neighbour = false;
    bool walled = false;  ///< The function is not finite at `limit`.
    bool worse = false;   ///< The last move led away from zero.
    bool better = false;
    int moves = 0;
    int retreats = 0;
    double change = 0;
    bool steepening = true;
  };

  bool is_zero(const Reading& f) const {
    return std::abs(f.mean) <= std::max(settings_.tolerance, 1e-9) * f.error;
  }

  void note_guide(const Point& point) {
    const double size = std::abs(point.f.mean);
    if (point.f.error > 0 && size >= point.f.error && size <= std::abs(guide_.f.mean))
      guide_ = point;
  }

  void finish(Outcome outcome, double x) {
    outcome_ = outcome;
    answer_ = x;
  }

  /// Goes on in a direction that helps, and otherwise tries the two in turn.
  void widen() {
    const auto urgency = [](const Side& side) {
      if (!side.open) return -1000;
      return (side.try_neighbour ? 100 : side.better ? 8 : side.worse ? -4 : 0) - side.moves;
    };
    side_ = urgency(sides_[0]) >= urgency(sides_[1]) ? 0 : 1;
    const Side& side = sides_[side_];
    if (!side.open) return give_up();
    const double from = side.last.x;
    next_ = side.try_neighbour ? std::nextafter(from, side.limit) : from + side.step;
    // A rate or a variance has a pole at zero: while the function steepens, close in on it.
    if (from * next_ <= 0 && side.steepening && std::abs(from) > 1e-30 * std::abs(start_.x) &&
        start_.x * from > 0) {
      next_ = from / 8;
    }
    if ((next_ - side.limit) * side.step >= 0) {
      next_ =
          !side.walled ? side.limit : side.limit + (from - side.limit) / (side.limit == 0 ? 16 : 2);
    }
  }

  void give_up() {
    const Point* best = &start_;
    for (const Side& side : sides_) {
      const double gain = std::abs(best->f.mean) - std::abs(side.last.f.mean);
      // If the two are level, H is taken to grow with theta.
      if (gain > 0 || (gain == 0 && side.step * start_.f.mean < 0)) best = &side.last;
    }
    const bool at_limit = best->x == settings_.low || best->x == settings_.high;
    finish(at_limit ? bound : none, at_limit ? best->x : start_.x);
  }

  void take_outer(const Point& point) {
    Side& side = sides_[side_];
    if (!std::isfinite(point.f.mean)) {
      side.limit = point.x;
      side.walled = true;
      side.try_neighbour = false;
      side.open = ++side.retreats < 16;
      return;
    }
    const double ratio = point.f.mean / start_.f.mean;
    if (ratio < 0 || (point.f.error > 0 && is_zero(point.f))) {
      ends_ = {side.last, point};
      if (ends_[0].x > ends_[1].x) std::swap(ends_[0], ends_[1]);
      first_jump_ = std::abs(side.last.f.mean - point.f.mean);
      bracketed_ = true;
      if (is_zero(point.f)) finish(root, point.x);
      if (side.last.f.mean == 0) finish(root, side.last.x);
      return;
    }
    if (std::exchange(side.try_neighbour, false)) return;
    const double change = std::abs(side.last.f.mean) - std::abs(point.f.mean);
    const double moved = point.x - side.last.x;
    side.steepening = std::abs(change) > std::abs(side.change) / 2;
    side.better = change > 0;
    side.worse = change < 0;
    side.change = change;
    // Steps grow ever faster, but on a steady slope they aim just past the secant's root.
    const double growth = std::pow(4.0, 1 + side.moves++ / 6);
    const double aim = side.better ? 1.2 * std::abs(point.f.mean) / change : 0;
    side.step = side.better ? moved * std::clamp(aim, 2.0, 4 * growth) : side.step * growth;
    side.last = point;
    side.open = point.x != side.limit && std::abs(point.x) < 1e140 && side.moves < 80;
  }

  void take_inner(const Point& point) {
    if (!std::isfinite(point.f.mean)) return finish(none, start_.x);
    const double nearest = std::min(std::abs(ends_[0].f.mean), std::abs(ends_[1].f.mean));
    if (is_zero(point.f) || std::abs(point.f.mean) <= 1e-13 * nearest) return finish(root, point.x);
    slow_ = std::abs(point.f.mean) > 0.5 * nearest ? slow_ + 1 : 0;
    ends_[(point.f.mean > 0) == (ends_[1].f.mean > 0) ? 1 : 0] = point;
  }

  double secant() const {
    const auto& [a, b] = ends_;
    const bool from_a = std::abs(a.f.mean) < std::abs(b.f.mean);
    return (from_a ? a.x : b.x) -
           (from_a ? a.f.mean : b.f.mean) / (b.f.mean - a.f.mean) * (b.x - a.x);
  }

  /// Halves the bracket's width, or its range of magnitudes if that is wide.
  double middle() const {
    const double a = ends_[0].x;
    const double b = ends_[1].x;
    if (a < 0 && b > 0) return 0;
    const double near = std::min(std::abs(a), std::abs(b));
    const double far = std::max(std::abs(a), std::abs(b));
    if (far < 16 * near) return a + (b - a) / 2;
    const double sign = b > 0 ? 1 : -1;
    if (near > 0) return sign * std::sqrt(near) * std::sqrt(far);
    return sign * std::max(std::ldexp(far, -(1 << std::min(slow_ / 2, 10))),
                           std::numeric_limits<double>::denorm_min());
  }

  void narrow() {
    const auto& [a, b] = ends_;
    const double jump = std::abs(b.f.mean - a.f.mean);
    if (jump <= 1.5 * std::min(a.f.grain, b.f.grain)) return finish(root, secant());
    next_ = slow_ == 0 || slow_ == 2 ? secant() : middle();
    if (!(next_ > a.x && next_ < b.x) && slow_ == 0) {
      next_ = next_ <= a.x ? std::nextafter(a.x, b.x) : std::nextafter(b.x, a.x);
    }
    if (!(next_ > a.x && next_ < b.x)) next_ = middle();
    if (next_ > a.x && next_ < b.x) return;
    if (jump > 1e3 * first_jump_ && jump > 1e-7 * largest_)
      return finish(none, start_.x);  // A pole.
    const bool sheer = jump > 1e-7 * largest_;
    // As a quantile is the upper end of its jump. Next to 0 lies only a rounded 0.
    finish(sheer ? atom : root, std::abs(b.x) < std::numeric_limits<double>::min() ? 0 : b.x);
  }

  Settings settings_;
  Point start_;
  Point guide_{0, {infinity, 0, 0}};  ///< The nearest point that is clear of the noise.
  std::array<Side, 2> sides_;
  std::array<Point, 2> ends_;
  Outcome outcome_ = searching;
  bool bracketed_ = false;
  int side_ = 0;
  int slow_ = 0;  ///< Evaluations in a row that did not halve the function.
  double next_ = 0;
  double answer_;
  double largest_;
  double first_jump_ = 0;
};

}  // namespace sacpp
