#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "sacpp/basis/recurrence.hpp"

namespace sacpp {

/// The polynomials of a law on finitely many values, such as observed ones. If the values are many
/// and heavy-tailed, polynomials would spend themselves on the few largest, so they are taken in
/// asinh((w - centre) / scale), which is a logarithm in the tails.
class DiscreteLaw final : public Basis {
 public:
  DiscreteLaw() = default;

  /// The values are increasing; their masses are positive and need not sum to 1.
  DiscreteLaw(Array values, const Array& masses) : law_{std::move(values), masses / masses.sum()} {
    require(is_valid(), "a discrete law needs finite increasing values, each with a positive mass");
    accumulate();
    const Array marks = quantile(Eigen::Array<double, 5, 1>(1e-5, 0.25, 0.5, 0.75, 1 - 1e-5));
    const double spread = marks[3] - marks[1];
    centre_ = marks[2];
    compressed_ =
        size() > 32 && spread > 0 && std::max(marks[4] - centre_, centre_ - marks[0]) > 12 * spread;
    if (compressed_) {
      const bool positive = law_.nodes[0] > 0 && law_.nodes[0] < spread;
      if (positive) centre_ = 0;
      scale_ = positive ? std::max(law_.nodes[0] / 8, 1e-12 * spread) : spread;
    } else if (size() > 1) {
      scale_ = (law_.weights * (law_.nodes - centre_).abs()).sum();
    }
    recurrence_ = Recurrence::of({variable(law_.nodes), law_.weights}, 64);
  }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    recurrence_.evaluate(variable(w.array()).matrix(), 0, 1, values);
  }

  Array quantile(const Array& levels) const override {
    return levels.unaryExpr([this](double level) {
      return law_.nodes[std::lower_bound(below_.begin(), below_.end() - 1, level) - below_.begin()];
    });
  }

  Array at_scores(const Array& z) const override {
    return z.unaryExpr([this](double score) {
      return law_.nodes[std::lower_bound(scores_.begin(), scores_.end(), score) - scores_.begin()];
    });
  }

  /// One cell a value, if they are few.
  Array score_edges() const override {
    const double low = size() > 1 ? scores_[0] - 8 : -8;
    const double high = size() > 1 ? scores_[size() - 2] + 8 : 8;
    if (size() > 2048) return even_scores(low, high);
    return (Array(size() + 1) << low, scores_, high).finished();
  }

  /// The law itself, once Gauss's rule would have as many nodes as the basis has terms.
  Rule quadrature(Index n) const override {
    if (n >= max_terms()) return law_;
    Rule rule = recurrence_.gauss(n);
    if (compressed_) rule.nodes = rule.nodes.sinh();
    return {centre_ + scale_ * rule.nodes, rule.weights};
  }

  Index max_terms() const override { return recurrence_.size(); }

  /// A law with values this rare stands for an unbounded one.
  bool bounded() const override { return law_.weights.minCoeff() > 1e-9; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("nodes", law_.nodes)("weights", law_.weights)("centre", centre_)("scale", scale_)(
        "compressed", compressed_)("recurrence", recurrence_);
    archive.expect(is_valid() && std::isfinite(centre_) && scale_ > 0);
    if (archive.loading()) accumulate();
  }

 private:
  Index size() const { return law_.nodes.size(); }

  bool is_valid() const {
    return size() >= 1 && law_.weights.size() == size() && all_finite(law_.nodes) &&
           (law_.weights > 0).all() && std::abs(law_.weights.sum() - 1) < 1e-6 &&
           (law_.nodes.tail(size() - 1) > law_.nodes.head(size() - 1)).all();
  }

  Array variable(const Array& w) const {
    const Array t = (w - centre_) / scale_;
    return compressed_ ? t.unaryExpr([](double value) { return std::asinh(value); }).eval() : t;
  }

  void accumulate() {
    below_.resize(size());
    std::partial_sum(law_.weights.begin(), law_.weights.end(), below_.begin());
    scores_.resize(size() - 1);
    double above = 0;
    for (Index k = size() - 2; k >= 0; --k) {
      above += law_.weights[k + 1];
      const double score = normal_quantile(std::clamp(std::min(above, below_[k]), 1e-290, 0.5));
      scores_[k] = above < below_[k] ? -score : score;
    }
  }

  Rule law_;
  double centre_ = 0;
  double scale_ = 1;
  bool compressed_ = false;
  Recurrence recurrence_;
  Array below_;   ///< The distribution function at each value.
  Array scores_;  ///< The normal scores between neighbouring values.
};

}  // namespace sacpp
