#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "sacpp/detail/roots/pooled_root.hpp"

namespace sacpp::detail {

/// To two significant digits, for a message.
inline double rounded_up(double value) {
  const double unit = std::pow(10.0, std::floor(std::log10(value)) - 1);
  return std::ceil(value / unit * (1 - 1e-9)) * unit;
}

inline std::string rare_event_note(double events, double draws) {
  return message("the event is too rare for the budget: ", static_cast<Count>(events), " of ",
                 static_cast<Count>(draws),
                 " draws move the field, so with 95% confidence its probability is below ",
                 rounded_up(rare_event_bound(events, draws)), "; use more draws");
}

/// The `Tails` of each row of H, at or near the root.
class FieldTails {
 public:
  void add(const Matrix& h) {
    rows_.resize(h.cols());
    for (Index i = 0; i < h.cols(); ++i) rows_[i].add(&h(0, i), h.rows());
  }

  /// Of each row's mean.
  Vector skewness() const {
    Vector found(static_cast<Index>(rows_.size()));
    for (Index i = 0; i < found.size(); ++i) found[i] = rows_[i].skewness();
    return found;
  }

  /// The note for the row with the fewest events if they are under `least`, or else empty.
  std::string note_of_fewer_than(double least) const {
    const Tails& rarest = *std::min_element(
        rows_.begin(), rows_.end(), [](auto& a, auto& b) { return a.events() < b.events(); });
    const bool few = rarest.events() < std::min(least, rarest.count() / 2);
    return few ? rare_event_note(rarest.events(), rarest.count()) : "";
  }

  /// Why the central limit theorem does not hold for the root, or empty. A row that no draw moves
  /// may be a constraint. But an entry that only such rows decide has an error of 0, which one
  /// more draw could prove wrong, unless it is a bound that decides.
  std::string fault(const PooledRoot& pool) const {
    const LinearRoot& root = pool.root();
    const Vector errors = pool.errors();
    const Vector margins = pool.margins();
    const bool held = *std::min_element(margins.begin(), margins.end()) < -clear_margin;
    for (Index i = 0; i < errors.size(); ++i) {
      const Tails& row = rows_[i];
      if (pool.field().at_jump[i] || (root.held[i] && margins[i] < -clear_margin)) continue;
      const bool needed = row.events() > 0 || (errors[i] == 0 && !held);
      if (needed && row.is_rare()) return rare_event_note(row.events(), row.count());
      if (const double shape = row.clearly_heavy_shape(); shape > 0) {
        return message(
            "the field's tails are too heavy for the central limit theorem: their index "
            "is about ",
            rounded_up(1 / shape), ", and the variance is infinite below 2, the mean below 1");
      }
    }
    return "";
  }

 private:
  std::vector<Tails> rows_;
};

}  // namespace sacpp::detail
