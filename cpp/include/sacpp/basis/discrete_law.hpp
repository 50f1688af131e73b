#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/detail/basis/law_polynomials.hpp"
#include "sacpp/detail/stats/inverse_cdf.hpp"

namespace sacpp {

/// The polynomials of a law on finitely many values, such as observed ones. If the values are many
/// and heavy-tailed, they are taken in a logarithmic scale.
class DiscreteLaw final : public Basis {
 public:
  DiscreteLaw() = default;

  /// The values are increasing; their masses are positive and need not sum to 1. If they stand for
  /// a law with more values, `error` is their `tabulation_error`.
  DiscreteLaw(Array values, const Array& masses, double error = 0)
      : law_{std::move(values), masses / masses.sum()}, error_(error + detail::summation_error) {
    require(is_valid(), "a discrete law needs finite increasing values, each with a positive mass");
    accumulate();
    const detail::Variable chosen = variable();
    if (!chosen.compressed) error_ += epsilon * std::abs(chosen.centre) / chosen.scale;
    polynomials_ = {law_, chosen, terms};
  }

  /// The number of its values.
  Index size() const { return law_.nodes.size(); }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    polynomials_.evaluate(w, values);
  }

  Array quantile(const Array& levels) const override {
    Array w = levels;
    for (double& value : w) value = inverse_.quantile(value);
    return w;
  }

  Array at_scores(const Array& z) const override {
    const double* first = scores_.data();
    Array w = z;
    for (double& value : w) {
      value = law_.nodes[std::lower_bound(first, first + scores_.size(), value) - first];
    }
    return w;
  }

  /// One cell a value, if they are few.
  Array score_edges() const override {
    constexpr Index most_cells = 2048;
    constexpr double margin = 8;  // Past it lies 1e-15 of the first or the last value's mass.
    const double low = std::min(size() > 1 ? scores_[0] : 0, 0.0) - margin;
    const double high = std::max(size() > 1 ? scores_[size() - 2] : 0, 0.0) + margin;
    if (size() > most_cells) return even_scores(low, high);
    Array edges(size() + 1);
    edges[0] = low;
    std::copy_n(scores_.data(), size() - 1, &edges[1]);
    edges[size()] = high;
    return edges;
  }

  /// The law itself, once Gauss's rule would have as many nodes as the basis has terms.
  Rule quadrature(Index n) const override { return n < max_terms() ? polynomials_.gauss(n) : law_; }

  Index exact_nodes(Index degree) const override { return std::min(degree / 2 + 1, max_terms()); }
  Index max_terms() const override { return polynomials_.recurrence().size(); }

  bool bounded() const override {
    constexpr double rare = 1e-9;  // A law with rarer values stands for an unbounded one.
    return law_.weights.minCoeff() > rare;
  }

  double tabulation_error() const override { return error_; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("values", law_.nodes)("masses", law_.weights)("error", error_);
    archive("polynomials", polynomials_);
    archive.expect(is_valid());
    if (archive.loading()) accumulate();
  }

 private:
  static constexpr Index terms = 64;  // Few discrete laws keep more of them orthogonal.

  bool is_valid() const {
    constexpr double rounding = 1e-6;
    if (size() < 1 || law_.weights.size() != size()) return false;
    for (Index k = 0; k < size(); ++k) {
      if (!(law_.weights[k] > 0 && (k == 0 || law_.nodes[k] > law_.nodes[k - 1]))) return false;
    }
    return all_finite(law_.nodes) && std::abs(law_.weights.sum() - 1) < rounding && error_ >= 0;
  }

  detail::Variable variable() const {
    constexpr Index few_values = 32;  // Their polynomials can take any values, in any variable.
    constexpr double far_level = 1e-5;
    constexpr double far_spreads = 12;     // An exponential tail is at 10 there.
    constexpr double linear_part = 0.125;  // Of the least value, above which asinh is a logarithm.
    constexpr double least_scale = 1e-12;  // Of the spread.
    const double median = inverse_.quantile(0.5);
    const double spread = inverse_.quantile(0.75) - inverse_.quantile(0.25);
    const double far =
        std::max(inverse_.quantile(1 - far_level) - median, median - inverse_.quantile(far_level));
    const double least = law_.nodes[0];
    if (size() <= few_values || spread == 0 || far <= far_spreads * spread) {
      return {median, detail::deviation_from(law_, median), false};
    }
    if (least <= 0 || least >= spread) return {median, spread, true};
    return {0, std::max(linear_part * least, least_scale * spread), true};
  }

  void accumulate() {
    constexpr double least_tail = 1e-290;  // Its score is finite.
    detail::Atoms atoms(size());
    for (Index k = 0; k < size(); ++k) atoms[k] = {law_.nodes[k], law_.weights[k]};
    inverse_ = detail::InverseCdf(std::move(atoms));
    scores_.resize(size() - 1);
    double below = 0;
    for (Index k = 0; k < size() - 1; ++k) scores_[k] = below += law_.weights[k];
    double above = 0;
    for (Index k = size() - 2; k >= 0; --k) {
      above += law_.weights[k + 1];
      below = scores_[k];
      const double z = detail::normal_quantile(std::clamp(std::min(above, below), least_tail, 0.5));
      scores_[k] = above < below ? -z : z;
    }
  }

  Rule law_;
  double error_ = 0;
  detail::LawPolynomials polynomials_;
  detail::InverseCdf inverse_;
  Array scores_;  ///< The normal scores between neighbouring values.
};

}  // namespace sacpp
