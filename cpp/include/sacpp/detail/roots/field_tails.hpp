#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/detail/stats/tails.hpp"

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

/// Empty unless the tails are too heavy for the central limit theorem.
inline std::string heavy_tail_note(const Tails& tails) {
  const double shape = tails.clearly_heavy_shape();
  if (shape == 0) return "";
  return message(
      "the field's tails are too heavy for the central limit theorem: their index is about ",
      rounded_up(1 / shape), ", and the variance is infinite below 2, the mean below 1");
}

/// The `Tails` of each row of H, at or near the root.
class FieldTails {
 public:
  void add(const Matrix& h) {
    rows_.resize(h.cols());
    for (Index i = 0; i < h.cols(); ++i) rows_[i].add(&h(0, i), h.rows());
  }

  const Tails& row(Index i) const { return rows_[i]; }

  /// Of each row's mean: see `Tails::skewness`.
  Vector skewness(const Vector& of_batches = {}, bool stratified = false) const {
    Vector found(static_cast<Index>(rows_.size()));
    for (Index i = 0; i < found.size(); ++i)
      found[i] = rows_[i].skewness(of_batches.size() > 0 ? of_batches[i] : 0, stratified);
    return found;
  }

  /// The note for the row with the fewest events if they are under `least`, or else empty.
  std::string note_of_fewer_than(double least) const {
    const Tails& rarest = *std::min_element(
        rows_.begin(), rows_.end(), [](auto& a, auto& b) { return a.events() < b.events(); });
    const bool few = rarest.events() < std::min(least, rarest.count() / 2);
    return few ? rare_event_note(rarest.events(), rarest.count()) : "";
  }

 private:
  std::vector<Tails> rows_;
};

}  // namespace sacpp::detail
