#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "sacpp/basis/terms.hpp"
#include "sacpp/detail/chaos/point_values.hpp"
#include "sacpp/roots/field.hpp"

namespace sacpp::detail {

/// Where the draws of a learner come from.
enum class DrawKind : std::uint8_t { none, draws, chains };

/// What the fit so far expects at a stage's points: a row a point, a column an entry of theta.
struct Forecast {
  Matrix theta;
  Matrix deviation;           ///< Of a Newton value from one draw.
  Matrix slope;               ///< The diagonal of the slope; 0 if unknown.
  Vector log_slope_variance;  ///< Around that.
  Matrix margin;              ///< Negative where a box holds the entry, and 0 if unknown.
  Vector ridge;               ///< The diagonal of lambda S under a ball, and otherwise 0.
  bool is_reliable = false;   ///< It rests on inner samples that were large enough, and had slopes.
  Count samples_seen = -1;    ///< By the fit; negative if there is no forecast yet.
  Vector reliable_entries;    ///< Where entries are solved apart: 1 for each that `is_reliable`.

  void reset(Index points, Index entries) {
    for (Matrix* table : {&theta, &deviation, &slope, &margin}) table->setZero(points, entries);
    log_slope_variance.setZero(entries);
    ridge.setZero(entries);
  }

  void copy_entry(const Forecast& source, Index from, Index to) {
    for (const auto table :
         {&Forecast::theta, &Forecast::deviation, &Forecast::slope, &Forecast::margin})
      std::copy_n(&(source.*table)(0, from), theta.rows(), &(this->*table)(0, to));
    log_slope_variance[to] = source.log_slope_variance[from];
  }

  bool fits(Index points, Index entries) const {
    const auto is_table = [&](const Matrix& m) {
      return m.rows() == points && m.cols() == entries;
    };
    return samples_seen < 0 ||
           (is_table(theta) && is_table(deviation) && is_table(slope) && is_table(margin) &&
            log_slope_variance.size() == entries && ridge.size() == entries);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("theta", theta)("deviation", deviation)("slope", slope);
    archive("log_slope_variance", log_slope_variance)("margin", margin)("ridge", ridge);
    archive("is_reliable", is_reliable)("samples_seen", samples_seen);
    archive.added("reliable_entries", reliable_entries);
  }
};

/// One value of w and the draws to be made at it, in inner samples of equal size.
struct DesignPoint {
  static constexpr Count largest_sample = 1 << 24;
  static constexpr Count largest_quota = Count{1} << 50;  ///< A double holds such counts exactly.

  Count sample_size = 1;
  Count quota = 1;  ///< Draws in all.
  Count taken = 0;
  Count asked = 0;              ///< Handed out by `ask`, and not yet told.
  Count lost = 0;               ///< Draws that failed.
  Count solved = 0;             ///< Inner samples that gave a value.
  double linear_range = -1;     ///< As in `FieldSlope`; 0 if no root, negative if not measured.
  double jump_margin = -1;      ///< As in `RootSearch`; negative if not at a jump.
  std::vector<double> waiting;  ///< The draws of an unfinished inner sample, or those kept.

  Count free() const { return quota - taken - asked - lost; }

  bool is_valid() const {
    return sample_size >= 1 && sample_size <= largest_sample && quota >= sample_size &&
           quota < largest_quota && quota % sample_size == 0 && taken >= 0 && taken <= quota &&
           asked >= 0 && asked <= quota - taken && lost >= 0 && lost <= quota - taken - asked &&
           solved >= 0 && solved <= taken / sample_size && !std::isnan(linear_range);
  }
};

/// Design points are stored as a table, with a named column for each member.
struct PointColumns {
  std::vector<DesignPoint>& points;

  template <class Archive>
  void serialize(Archive& archive) {
    std::vector<std::vector<double>> waiting;
    waiting.reserve(points.size());
    for (const DesignPoint& point : points) waiting.push_back(point.waiting);
    archive("waiting", waiting);
    if (archive.loading()) points.resize(waiting.size());
    for (std::size_t k = 0; archive.loading() && k < points.size(); ++k)
      points[k].waiting.swap(waiting[k]);
    column(archive, "sample_size", &DesignPoint::sample_size);
    column(archive, "quota", &DesignPoint::quota);
    column(archive, "taken", &DesignPoint::taken);
    column(archive, "asked", &DesignPoint::asked);
    column(archive, "lost", &DesignPoint::lost, true);
    column(archive, "solved", &DesignPoint::solved);
    column(archive, "linear_range", &DesignPoint::linear_range);
    column(archive, "jump_margin", &DesignPoint::jump_margin);
    for (const DesignPoint& point : points) archive.expect(point.is_valid());
  }

  template <class Archive, class Number>
  void column(Archive& archive, const char* name, Number DesignPoint::* member,
              bool added = false) {
    std::vector<double> numbers(points.size());
    for (std::size_t k = 0; k < points.size(); ++k)
      numbers[k] = static_cast<double>(points[k].*member);
    added ? archive.added(name, numbers) : archive(name, numbers);
    archive.expect(numbers.size() == points.size());
    for (std::size_t k = 0; archive.loading() && k < points.size(); ++k) {
      archive.expect(std::is_floating_point_v<Number> ||
                     std::abs(numbers[k]) < DesignPoint::largest_quota);
      points[k].*member = static_cast<Number>(numbers[k]);
    }
  }
};

/// Where entries of theta are solved apart, what each found: a row a point and a column an entry.
/// The members are as in `DesignPoint`.
struct EntryOutcomes {
  Matrix solved;
  Matrix linear_range;
  Matrix jump_margin;

  void reset(Index points, Index entries) {
    solved.setZero(points, entries);
    linear_range.setConstant(points, entries, -1);
    jump_margin = linear_range;
  }

  bool fit(const PointValues& values) const {
    const auto is_table = [&](const Matrix& m) {
      return m.rows() == values.rows() && m.cols() == values.entries();
    };
    const auto is_count = [](double n) { return n >= 0 && n < DesignPoint::largest_quota; };
    return is_table(solved) && is_table(linear_range) && is_table(jump_margin) &&
           std::all_of(solved.data(), solved.data() + solved.size(), is_count) &&
           !linear_range.hasNaN();
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("solved", solved)("linear_range", linear_range)("jump_margin", jump_margin);
  }
};

/// One stage of the sequential design: points that were planned together, and what their draws
/// gave.
struct Stage {
  /// With fewer finished points, a stage says nothing of the next.
  static constexpr Index least_points = 8;
  /// The linear range of an inner sample that holds four of the events which decide its root.
  static constexpr double least_range = 2;

  RowMatrix w;
  Array importance;  ///< The inputs' density over the one that w was drawn from.
  std::vector<DesignPoint> points;
  Count sample_size = 1;   ///< Of a typical inner sample.
  Count draws_before = 0;  ///< Planned in earlier stages.
  /// Its points hold too few draws for a root of their own. Those are kept, each as an inner sample
  /// of one, and solved together with those of the other pooled stages.
  bool pooled = false;
  bool keeps_draws = false;  ///< Until they are solved for the last time.
  Forecast forecast;
  PointValues values;  ///< Empty until the first inner sample is solved.
  EntryOutcomes by_entry;

  Index count() const { return w.rows(); }

  /// A copy without the draws and what they gave.
  Stage design() const {
    Stage copy{w, importance, {}, sample_size, draws_before, pooled, keeps_draws, {}, {}, {}};
    copy.points.reserve(points.size());
    for (const DesignPoint& point : points)
      copy.points.push_back(
          {point.sample_size, point.quota, point.taken, 0, point.lost, 0, -1, -1, {}});
    return copy;
  }

  Count draws() const {
    Count total = 0;
    for (const DesignPoint& point : points) total += point.quota;
    return total;
  }

  /// The points with a whole inner sample.
  Index finished() const {
    return std::count_if(points.begin(), points.end(),
                         [](const DesignPoint& point) { return point.taken >= point.sample_size; });
  }

  /// The points with a value.
  Index solved() const {
    return std::count_if(points.begin(), points.end(),
                         [](const DesignPoint& point) { return point.solved > 0; });
  }

  /// The linear range that this share of the measured points fall below, or a negative number.
  double linear_range(double share) const {
    std::vector<double> ranges;
    for (const DesignPoint& point : points) {
      if (point.linear_range >= 0) ranges.push_back(point.linear_range);
    }
    if (ranges.empty()) return -1;
    const auto at =
        ranges.begin() + static_cast<Index>(share * static_cast<double>(ranges.size() - 1));
    std::nth_element(ranges.begin(), at, ranges.end());
    return *at;
  }

  /// The median one. Chains must have mixed at nearly all w, and take that of the slower points.
  double linear_range(DrawKind source) const {
    constexpr double slower_share = 0.15;  // The second of eight: the least is too noisy.
    return linear_range(source == DrawKind::chains ? slower_share : 0.5);
  }

  /// Whether its inner samples were too small to give values that a regression can use.
  bool is_undersized(DrawKind source) const {
    return pooled ? !(linear_range(source) > 0) : linear_range(source) < least_range;
  }

  /// The share of the finished points that are at jumps, with at most this margin.
  double jump_share(double margin = infinity) const {
    const auto at_jump = [&](const DesignPoint& point) {
      return point.jump_margin >= 0 && point.jump_margin <= margin;
    };
    return static_cast<double>(std::count_if(points.begin(), points.end(), at_jump)) /
           static_cast<double>(finished());
  }

  /// Points then search for their own roots, in samples of one size: no Newton step finds a jump,
  /// and a smaller sample may end at the wrong one. The share is empirical.
  bool has_many_jumps() const {
    constexpr double many = 0.2;
    return jump_share() > many;
  }

  /// Whether most points are at jumps that their draws do not single out from the next ones.
  bool has_uncertain_jumps() const {
    constexpr double sure_margin = 3.5;  // Standard errors. Noise passes it once in 4,000 times.
    return jump_share(sure_margin) > 0.5;
  }

  Count taken() const {
    Count total = 0;
    for (const DesignPoint& point : points) total += point.taken;
    return total;
  }

  /// Whether every draw has come back, or failed.
  bool is_complete() const {
    return std::all_of(points.begin(), points.end(), [](const DesignPoint& point) {
      return point.taken + point.lost == point.quota;
    });
  }

  /// Whether the stored sizes suit a problem of this shape.
  bool fits(const Shape& shape) const {
    const auto is_whole = [&](const DesignPoint& point) {
      const Count kept = keeps_draws ? point.taken : point.taken % point.sample_size;
      return length(point.waiting) == kept * shape.stride() &&
             (pooled ? point.sample_size == 1 : !keeps_draws) &&
             (point.solved == 0 || values.rows() > 0);
    };
    return count() > 0 && w.cols() == shape.w && importance.size() == count() &&
           length(points) == count() && sample_size >= 1 &&
           sample_size <= DesignPoint::largest_sample && draws_before >= 0 &&
           draws_before < Count{1} << 61 &&
           std::all_of(
               importance.begin(), importance.end(), [](double x) { return x > 0; }) &&
           std::all_of(points.begin(), points.end(), is_whole) &&
           forecast.fits(count(), shape.theta) &&
           (values.has_size(0, 0) || (values.has_size(count(), shape.theta) && shape.theta > 0 &&
                                      (pooled || forecast.samples_seen >= 0)));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    PointColumns columns{points};
    archive("w", w)("importance", importance)("points", columns)("sample_size", sample_size);
    archive("draws_before", draws_before)("forecast", forecast)("values", values);
    archive.added("pooled", pooled).added("keeps_draws", keeps_draws).added("by_entry", by_entry);
  }
};

}  // namespace sacpp::detail
