#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "sacpp/basis/hermite.hpp"

namespace sacpp {

/// The basis of any continuous law, given its quantiles at evenly spaced normal scores. It is the
/// law's own polynomials if its tails are at most exponential. Beyond that they may not be
/// complete, and it is Hermite polynomials in the normal score of w.
class ContinuousLaw final : public Basis {
 public:
  ContinuousLaw() = default;

  /// quantiles[k] is at level Phi(first_score + k * spacing). An `open` end goes on past the table.
  ContinuousLaw(Array quantiles, double first_score, double spacing, bool open_low, bool open_high)
      : table_(std::move(quantiles)),
        first_(first_score),
        spacing_(spacing),
        bounded_(!open_low && !open_high) {
    require(is_valid(),
            "the law's quantiles must be finite, increasing, and reach levels from "
            "0.001 to 0.999");
    centre_ = at_score(0);
    scale_ = (at_score(3) - at_score(-3)) / 6;
    if ((open_low && tail_power(first_) > 2.3) || (open_high && tail_power(last()) > 2.3)) return;
    const Array density =
        Array::LinSpaced(table_.size(), first_, last()).unaryExpr(&normal_density);
    recurrence_ = Recurrence::of({(table_ - centre_) / scale_, density / density.sum()}, 128,
                                 open_low, open_high);
    if (recurrence_->size() < 12) recurrence_.reset();
  }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    if (recurrence_) {
      recurrence_->evaluate(w, centre_, scale_, values);
    } else {
      Hermite().evaluate(w.unaryExpr([this](double value) { return score_of(value); }), values);
    }
  }

  Array quantile(const Array& levels) const override {
    return at_scores(levels.unaryExpr(&normal_quantile));
  }

  Array at_scores(const Array& z) const override {
    return z.unaryExpr([this](double score) { return at_score(score); });
  }

  Array score_edges() const override { return even_scores(first_, last()); }

  Rule quadrature(Index n) const override {
    const Rule rule = recurrence_ ? recurrence_->gauss(n) : Hermite().quadrature(n);
    return {recurrence_ ? centre_ + scale_ * rule.nodes : at_scores(rule.nodes), rule.weights};
  }

  Index max_terms() const override { return recurrence_ ? recurrence_->size() : 64; }
  bool bounded() const override { return bounded_; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("table", table_)("first", first_)("spacing", spacing_)("bounded", bounded_)(
        "centre", centre_)("scale", scale_)("recurrence", recurrence_);
    archive.expect(is_valid() && std::isfinite(centre_) && scale_ > 0);
  }

 private:
  double last() const { return first_ + spacing_ * static_cast<double>(table_.size() - 1); }

  bool is_valid() const {
    const Index n = table_.size();
    return n >= 8 && all_finite(table_) && (table_.tail(n - 1) >= table_.head(n - 1)).all() &&
           first_ >= -38 && first_ <= -3 && last() >= 3 && last() <= 38 &&
           at_score(3) > at_score(-3);
  }

  /// The power of the score with which the quantile grows near `end`: 2 for an exponential tail.
  double tail_power(double end) const {
    return std::log((at_score(end) - centre_) / (at_score(0.9 * end) - centre_)) / -std::log(0.9);
  }

  /// The cubic through the four entries around a cell, at `part` of the way across it.
  double across(Index cell, double part) const {
    const Index k = std::clamp<Index>(cell - 1, 0, table_.size() - 4);
    const double t = part + static_cast<double>(cell - k);
    const double d1 = table_[k + 1] - table_[k];
    const double d2 = table_[k + 2] - table_[k + 1] - d1;
    const double d3 = table_[k + 3] - table_[k + 2] - d1 - 2 * d2;
    return table_[k] + t * (d1 + (t - 1) / 2 * (d2 + (t - 2) / 3 * d3));
  }

  double at_score(double z) const {
    const double place = (std::fmin(std::fmax(z, first_), last()) - first_) / spacing_;
    const Index cell = std::min(static_cast<Index>(place), table_.size() - 2);
    return std::clamp(across(cell, place - static_cast<double>(cell)), table_[cell],
                      table_[cell + 1]);
  }

  double score_of(double w) const {
    const Index cell = std::upper_bound(table_.begin(), table_.end(), w) - table_.begin() - 1;
    if (cell < 0) return first_;
    if (cell == table_.size() - 1) return last();
    const double width = table_[cell + 1] - table_[cell];
    double part = (w - table_[cell]) / width;
    for (int step = 0; step < 6; ++step) {
      part = std::clamp(part + (w - across(cell, part)) / width, 0.0, 1.0);
    }
    return first_ + spacing_ * (static_cast<double>(cell) + part);
  }

  Array table_;
  double first_ = 0;
  double spacing_ = 1;
  bool bounded_ = true;
  double centre_ = 0;
  double scale_ = 1;
  std::optional<Recurrence> recurrence_;  ///< Absent when the basis is in the normal score.
};

}  // namespace sacpp
