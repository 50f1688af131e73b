#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/basis/hermite.hpp"
#include "sacpp/detail/basis/law_shape.hpp"

namespace sacpp {

/// The basis of any law with a density, and perhaps gaps and atoms, from a table of its quantiles.
/// It is the law's own polynomials, in a logarithmic scale if the law spans many decades. Where a
/// tail is heavier than exponential those may not be complete, and the basis of a smooth law is
/// then Hermite polynomials in the normal score of w.
class ContinuousLaw final : public Basis {
 public:
  ContinuousLaw() = default;

  /// quantiles[k] is at level Phi(first_score + k * spacing). An `open` end goes on past the table.
  ContinuousLaw(const Array& quantiles, double first_score, double spacing, bool open_low,
                bool open_high)
      : ContinuousLaw(detail::QuantileTable::of_even(quantiles, first_score, spacing), open_low,
                      open_high, 0) {}

  /// `error` is the table's `tabulation_error`.
  ContinuousLaw(detail::QuantileTable table, bool open_low, bool open_high, double error)
      : table_(std::move(table)), bounded_(!open_low && !open_high) {
    // Values are rounded in proportion to their size, not to their spread.
    const double spread = table_.at(2) - table_.at(-2);
    error_ = error + detail::summation_error +
             (spread > 0 ? 4 * epsilon * std::abs(table_.at(0)) / spread : 0);
    const bool heavy =
        (open_low && detail::is_heavy(table_, -1)) || (open_high && detail::is_heavy(table_, 1));
    if (heavy && detail::is_smooth(table_)) return;
    Rule law = table_.discretised(0, table_.cells());
    law.weights /= law.weights.sum();
    polynomials_.emplace(law, detail::variable_for(table_, law, heavy), own_terms, error_);
  }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    if (polynomials_) return polynomials_->evaluate(w, values);
    Vector scores = w;
    for (double& value : scores) value = table_.score_of(value);
    Hermite().evaluate(scores, values);
  }

  Array quantile(const Array& levels) const override { return at_scores(scores_of(levels)); }

  Array at_scores(const Array& z) const override {
    Array w = z;
    for (double& value : w) value = table_.at(value);
    return w;
  }

  /// Even ones, and the edges of the table's cells, which crowd where the quantile is steep.
  Array score_edges() const override {
    constexpr Index most_cells = 2048;  // Of a larger table, every so many are taken.
    const Array even = even_scores(table_.first_score(), table_.last_score());
    std::vector<double> edges(even.data(), even.data() + even.size());
    for (Index cell = 1; cell < table_.cells(); ++cell) {
      if (follows_gap(cell) || cell % (1 + table_.cells() / most_cells) == 0) {
        edges.push_back(table_.scores()[cell]);
      }
    }
    std::sort(edges.begin(), edges.end());
    return Array::Map(edges.data(), std::unique(edges.begin(), edges.end()) - edges.begin());
  }

  /// Gauss's rule. If a node of that would lie in a gap, Gauss's rule on each part of the support.
  Rule quadrature(Index n) const override {
    if (!polynomials_) {
      const Rule rule = Hermite().quadrature(n);
      return {at_scores(rule.nodes), rule.weights};
    }
    Rule rule = polynomials_->gauss(n);
    for (double& node : rule.nodes) {
      node = std::clamp(node, table_.low(0), table_.high(table_.cells() - 1));
    }
    for (Index cell = 1; cell < table_.cells(); ++cell) {
      if (!follows_gap(cell)) continue;
      for (const double node : rule.nodes) {
        if (node > table_.high(cell - 1) && node < table_.low(cell)) return composite_rule(n);
      }
    }
    return rule;
  }

  Index exact_nodes(Index degree) const override {
    return polynomials_ ? polynomials_->recurrence().exact_nodes(degree)
                        : Hermite().exact_nodes(degree);
  }

  Index max_terms() const override {
    return polynomials_ ? polynomials_->recurrence().size() : score_terms;
  }

  bool bounded() const override { return bounded_; }
  double tabulation_error() const override { return error_; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("table", table_)("bounded", bounded_)("error", error_)("polynomials", polynomials_);
    archive.expect(error_ >= 0);
  }

 private:
  /// Higher degrees live past the end of the table: an exponential tail's, and a power law's.
  static constexpr Index own_terms = 128;
  static constexpr Index score_terms = 64;

  bool follows_gap(Index cell) const { return table_.high(cell - 1) < table_.low(cell); }

  Rule composite_rule(Index n) const {
    std::vector<double> nodes;
    std::vector<double> weights;
    for (Index first = 0, end = 1; first < table_.cells(); first = end++) {
      while (end < table_.cells() && !follows_gap(end)) ++end;
      Rule part = table_.discretised(first, end);
      const double mass = part.weights.sum();
      part.weights /= mass;
      const double low = table_.low(first);
      const double high = table_.high(end - 1);
      const detail::LawPolynomials own(part, polynomials_->variable(), low < high ? n : 1);
      const Rule rule = own.gauss(own.recurrence().size());
      for (Index k = 0; k < rule.nodes.size(); ++k) {
        nodes.push_back(std::clamp(rule.nodes[k], low, high));
        weights.push_back(mass * rule.weights[k]);
      }
    }
    const auto size = static_cast<Index>(nodes.size());
    return {Array::Map(nodes.data(), size), Array::Map(weights.data(), size)};
  }

  detail::QuantileTable table_;
  bool bounded_ = true;
  double error_ = 0;
  std::optional<detail::LawPolynomials> polynomials_;  ///< Absent if the basis is in the score.
};

}  // namespace sacpp
