#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/basis/terms.hpp"
#include "sacpp/core/interrupt.hpp"
#include "sacpp/core/projections.hpp"
#include "sacpp/detail/base/quasi_random.hpp"

namespace sacpp {

/// What is not known of the coefficients of an expansion.
struct ExpansionErrors {
  /// For each entry of theta, F with F F' the covariance of its coefficients. None if unknown.
  std::vector<Matrix> factors;
  Matrix correlation;  ///< Of the noise in the entries of theta.
  Terms doubtful;      ///< Terms that were left out or shrunk,
  Matrix doubts;       ///< and the variance that each adds, one column an entry.
  Vector unresolved;   ///< The mean square of what no term explains.

  template <class Archive>
  void serialize(Archive& archive) {
    archive("factors", factors)("correlation", correlation)("doubtful", doubtful)("doubts", doubts)(
        "unresolved", unresolved);
  }
};

/// theta(w) = sum of coefficients(k) * terms[k](w), clipped to a box if one is given. It never
/// changes once made, so threads may share it.
class ChaosExpansion {
 public:
  static constexpr const char* kind = "ChaosExpansion";

  Count n_draws = 0;
  std::string warning;  ///< Why the expansion should not be trusted yet, if so.

  ChaosExpansion() = default;

  /// The first term is the constant. `coefficients` has a row a term and a column an entry.
  ChaosExpansion(Inputs inputs, Terms terms, Matrix coefficients, ExpansionErrors errors = {},
                 const Bounds& bounds = {})
      : inputs_(std::move(inputs)),
        terms_(std::move(terms)),
        coefficients_(std::move(coefficients)),
        errors_(std::move(errors)) {
    if (const auto* box = std::get_if<Box>(&bounds)) box_ = *box;
    require(is_valid(),
            "an expansion needs a row of coefficients for each term, the constant first");
  }

  const Inputs& inputs() const { return inputs_; }
  const Terms& terms() const { return terms_; }
  const Matrix& coefficients() const { return coefficients_; }
  Index size() const { return coefficients_.cols(); }
  void attach(const Inputs& inputs) { inputs_.attach(inputs); }

  /// theta at each row of w, one a row.
  RowMatrix operator()(const RowView& w) const {
    RowMatrix theta = series(w);
    for (Index i = 0; box_ && i < theta.rows(); ++i) {
      box_->project(Eigen::Map<Vector>(&theta(i, 0), size()));
    }
    return theta;
  }

  /// The Monte Carlo noise at each row of w, with the estimated effect of the terms left out.
  RowMatrix std_error(const RowView& w) const {
    RowMatrix errors = RowMatrix::Constant(w.rows(), size(), undefined);
    in_blocks(w, errors_.doubtful, [&](Index first, const TermValues& values) {
      if (errors_.factors.empty()) return;
      const Matrix kept = values.of(terms_);
      Matrix variance = values.of(errors_.doubtful).cwiseAbs2() * errors_.doubts;
      for (Index j = 0; j < size(); ++j) {
        variance.col(j) += (kept * errors_.factors[j]).rowwise().squaredNorm();
      }
      variance.rowwise() += errors_.unresolved.transpose();
      errors.middleRows(first, values.rows()) = variance.cwiseSqrt();
    });
    return errors;
  }

  /// Shaped like the coefficients; NaN if unknown.
  Matrix coefficient_errors() const {
    Matrix errors = Matrix::Constant(length(terms_), size(), undefined);
    for (Index j = 0; j < length(errors_.factors); ++j)
      errors.col(j) = errors_.factors[j].rowwise().norm();
    return errors;
  }

  Vector mean() const {
    Vector mean = coefficients_.row(0);
    if (!box_) return mean;
    const RowMatrix w = even_points(box_points);
    mean += ((*this)(w)-series(w)).colwise().mean();
    box_->project(mean);
    return mean;
  }

  Vector mean_std_error() const {
    return errors_.unresolved.size() > 0 && !all_finite(errors_.unresolved)
               ? Vector::Constant(size(), infinity)
               : Vector(coefficient_errors().row(0));
  }

  /// Of theta(W). The noise of the coefficients would inflate it, and is taken out.
  Matrix covariance() const {
    const Matrix varying = coefficients_.bottomRows(length(terms_) - 1);
    Matrix covariance = varying.transpose() * varying;
    if (!errors_.factors.empty()) {
      const Vector noise = coefficient_errors().bottomRows(varying.rows()).colwise().norm();
      if (all_finite(noise))
        covariance -= noise.asDiagonal() * errors_.correlation * noise.asDiagonal();
      if (all_finite(errors_.unresolved)) covariance.diagonal() += errors_.unresolved;
    }
    if (box_) {
      const RowMatrix w = even_points(box_points);
      covariance += spread((*this)(w)) - spread(series(w));
    }
    const Vector deviations = covariance.diagonal().cwiseMax(0).cwiseSqrt();
    const Matrix most = deviations * deviations.transpose();
    return covariance.cwiseMin(most).cwiseMax(-most);
  }

  /// E theta(W)^order, by a product rule that is exact for it if that is small enough.
  Vector moment(int order) const {
    require(order >= 0, "the order of a moment must not be negative, got ", order);
    const auto [w, weights] = rule_for(order);
    const Matrix theta = (*this)(w);
    return theta.unaryExpr([&](double value) { return std::pow(value, order); }).transpose() *
           weights;
  }

  /// `n` values of w that are evenly spread over its law.
  RowMatrix even_points(Index n) const {
    RowMatrix levels(n, inputs_.size());
    if (inputs_.size() == 1) {
      levels.col(0).setLinSpaced(0.5 / static_cast<double>(n), 1 - 0.5 / static_cast<double>(n));
    } else {
      QuasiRandom(inputs_.size()).fill(0, 0, levels);
    }
    return inputs_.quantile(levels);
  }

  /// theta at `n` evenly spread points of the inputs' law, each column sorted.
  Matrix sorted_values(Index n) const {
    Matrix theta = (*this)(even_points(n));
    for (Index j = 0; j < size(); ++j) std::sort(&theta(0, j), &theta(0, j) + n);
    return theta;
  }

  RowMatrix sample(Index n, std::uint64_t seed) const {
    Random random(seed);
    RowMatrix levels(n, inputs_.size());
    std::generate_n(levels.data(), levels.size(), [&] { return random.uniform(); });
    return (*this)(inputs_.quantile(levels));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("n_draws", n_draws)("warning", warning)("inputs", inputs_)("terms", terms_)(
        "coefficients", coefficients_)("errors", errors_)("box", box_);
    archive.expect(is_valid());
  }

 private:
  static constexpr Index box_points = 1 << 15;

  bool is_valid() const {
    const auto fits = [&](const Matrix& factor) { return factor.rows() == length(terms_); };
    const ExpansionErrors& e = errors_;
    return !terms_.empty() && terms_[0].empty() && are_valid(terms_, inputs_) &&
           fits(coefficients_) && size() >= 1 && (!box_ || box_->fits(size())) &&
           are_valid(e.doubtful, inputs_) &&
           (e.factors.empty() ||
            (length(e.factors) == size() && std::all_of(e.factors.begin(), e.factors.end(), fits) &&
             e.correlation.rows() == size() && e.correlation.cols() == size() &&
             e.doubts.rows() == length(e.doubtful) && e.doubts.cols() == size() &&
             e.unresolved.size() == size()));
  }

  static Matrix spread(Matrix values) {
    values.rowwise() -= values.colwise().mean().eval();
    return values.transpose() * values / static_cast<double>(values.rows());
  }

  /// Calls `use(first row, values)` on blocks of w whose tables fit the cache.
  template <class Use>
  void in_blocks(const RowView& w, const Terms& more, const Use& use) const {
    require(w.cols() == inputs_.size(), "w must have ", inputs_.size(), " columns, got ", w.cols());
    TermValues values(inputs_);
    values.cover(terms_);
    values.cover(more);
    constexpr Index block = 160;
    for (Index first = 0; first < w.rows(); first += block) {
      if (first % (64 * block) == 0) poll_interrupt();
      const auto rows = w.middleRows(first, std::min(block, w.rows() - first));
      if (w.outerStride() == w.cols() ? !kernel.are_finite(rows.data(), rows.size()) : first == 0) {
        inputs_.require_points(w);
      }
      values.move_to(rows);
      use(first, values);
    }
  }

  RowMatrix series(const RowView& w) const {
    RowMatrix theta(w.rows(), size());
    Vector block;
    in_blocks(w, {}, [&](Index first, const TermValues& values) {
      if (size() == 1) return values.combine(terms_, coefficients_.col(0), &theta(first, 0));
      block.resize(values.rows());
      for (Index j = 0; j < size(); ++j) {
        values.combine(terms_, coefficients_.col(j), block.data());
        theta.col(j).segment(first, block.size()) = block;
      }
    });
    return theta;
  }

  std::pair<RowMatrix, Vector> rule_for(int order) const {
    constexpr Index most = 1 << 18;
    std::vector<Index> degrees(inputs_.size(), 0);
    for (const Term& term : terms_) {
      for (const Factor& f : term) degrees[f.input] = std::max<Index>(degrees[f.input], f.degree);
    }
    std::vector<Rule> rules;
    Index points = 1;
    for (Index i = 0; i < inputs_.size() && !box_ && points <= most; ++i) {
      const AnyBasis& basis = inputs_.bases()[i];
      const Index needed = order * degrees[i] / 2 + 1;
      // Gauss's rules are exact at that size; the midpoint rule needs more.
      const bool gauss =
          !std::holds_alternative<Trigonometric>(basis) && !std::holds_alternative<OwnBasis>(basis);
      const Index size =
          gauss ? std::min({needed, inputs_[i].max_terms(), Index{300}}) : 2 * needed;
      const bool own = std::holds_alternative<OwnBasis>(basis) && degrees[i] > 0;
      points *= own ? most + 1
                    : rules.emplace_back(inputs_[i].quadrature(std::min(size, most))).nodes.size();
    }
    if (box_ || points > most) return {even_points(most), Vector::Constant(most, 1.0 / most)};
    Matrix z(points, inputs_.size());
    Vector weights = Vector::Ones(points);
    for (Index row = 0; row < points; ++row) {
      for (Index i = 0, rest = row; i < inputs_.size(); rest /= rules[i++].nodes.size()) {
        z(row, i) = rules[i].nodes[rest % rules[i].nodes.size()];
        weights[row] *= rules[i].weights[rest % rules[i].nodes.size()];
      }
    }
    return {inputs_.from_coordinates(z), weights};
  }

  Inputs inputs_;
  Terms terms_;
  Matrix coefficients_;
  ExpansionErrors errors_;
  std::optional<Box> box_;
};

}  // namespace sacpp
