#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/chaos/conditional_variance.hpp"

namespace sacpp::detail {

/// The parts of one entry's variance, for its coefficients and for random draws from their errors.
/// The error of a Sobol index is its root mean square change over the draws. Unlike the delta
/// method, that holds at an index of 0 too, and counts the terms that were left out.
///
/// Each result has the estimate first, and then the draws.
class SobolDraws {
 public:
  explicit SobolDraws(const ChaosExpansion& expansion)
      : expansion_(expansion), terms_(expansion.terms()), by_input_(expansion.inputs().size()) {
    const ExpansionErrors& errors = expansion.errors();
    for (const Term& term : errors.truncated) {
      const auto place = std::find(terms_.begin(), terms_.end(), term);
      truncated_.push_back(place - terms_.begin());
      if (place == terms_.end()) terms_.push_back(term);
    }
    for (Index k = 0; k < length(terms_); ++k) {
      for (const Factor& factor : terms_[k]) by_input_[factor.input].push_back(k);
    }
    Index width = 0;
    for (const Matrix& factor : errors.factors) width = std::max(width, factor.cols());
    // These give an error within 9%, or within 18% where many entries would make that slow.
    const Index pairs = errors.factors.empty() ? 0 : expansion.size() <= 100 ? 64 : 16;
    signs_.resize(pairs, width + length(terms_));
    Random random(0);
    for (Index k = 0; k < signs_.size(); ++k) signs_.data()[k] = random() % 2 == 0 ? 1 : -1;
    // With scores y = L z, y_i varies along row i of L, and along column i of L^-1 if the others
    // stay.
    along_ = expansion.inputs().factor().transpose();
    across_ = upper_inverse(along_).transpose();
  }

  /// Each draw of the error is taken with both signs.
  void move_to(Index entry) {
    poll_interrupt();
    const ExpansionErrors& errors = expansion_.errors();
    const Index pairs = signs_.rows();
    const Index kept = length(expansion_.terms());
    Matrix changes = Matrix::Zero(pairs, length(terms_));
    Array independent = Array::Zero(length(terms_));
    lack_of_fit_ = pairs == 0 ? undefined : errors.lack_of_fit[entry];
    if (pairs > 0) {
      const Matrix& factor = errors.factors[entry];
      if (factor.cols() > 0)
        add_product(1, signs_.leftCols(factor.cols()), factor, changes.leftCols(kept),
                    Transposed::right);
      if (errors.variances.size() > 0)
        std::copy_n(&errors.variances(0, entry), kept, independent.data());
      for (Index k = 0; k < length(truncated_); ++k)
        independent[truncated_[k]] += errors.truncation_variance(k, entry);
    }
    draws_.resize(1 + 2 * pairs, length(terms_));
    corrections_.setZero(length(terms_));
    variance_.setZero(draws_.rows());
    for (Index k = 1; k < length(terms_); ++k) {
      double* draws = &draws_(0, k);
      draws[0] = k < kept ? expansion_.coefficients()(k, entry) : 0;
      if (pairs > 0) {
        double* change = &changes(0, k);
        kernel.add_scaled(std::sqrt(independent[k]), &signs_(0, signs_.cols() - 1 - k), change,
                          pairs);
        for (Index r = 0; r < pairs; ++r)
          draws[1 + r] = draws[0] + change[r], draws[1 + pairs + r] = draws[0] - change[r];
      }
      if (k < kept && !is_correlated()) corrections_[k] = expansion_.square_correction(k, entry);
      add(k, variance_);
    }
  }

  /// Var E[theta | the group].
  Array closed(const Indices& group) const {
    if (is_correlated()) return variance_along(terms_, draws_, span(along_, group));
    return sum_over(group, true);
  }

  /// E Var[theta | the other inputs].
  Array total(const Indices& group) const {
    if (is_correlated()) return variance_across(terms_, draws_, span(across_, group));
    return sum_over(group, false);
  }

  /// A part of the variance as a share S of it, and the error of that. The variance that no term
  /// explains is a share L more, of which the error gives L sqrt(S) to this part.
  std::pair<double, double> index(const Array& part, double least = 0) const {
    if (!(variance_[0] > 0)) return {undefined, undefined};
    const double share = std::clamp(part[0] / variance_[0], least, 1.0);
    if (!std::isfinite(lack_of_fit_)) return {share, lack_of_fit_};
    double squares = 0;
    for (Index r = 1; r < part.size(); ++r) squares += std::pow(part[r] / variance_[r] - share, 2);
    const double hidden = lack_of_fit_ / (variance_[0] + lack_of_fit_);
    return {share, std::sqrt(squares / static_cast<double>(part.size() - 1) +
                             hidden * hidden * std::abs(share))};
  }

  bool is_correlated() const { return expansion_.inputs().correlated(); }

 private:
  void add(Index k, Array& sums) const {
    add_squares(&draws_(0, k), 1, sums);
    sums[0] += corrections_[k];
  }

  /// Of the terms that hold an input of the group, and `only` those. The group is in order.
  Array sum_over(const Indices& group, bool only) const {
    const auto is_member = [&](const Factor& factor) {
      return std::binary_search(group.begin(), group.end(), factor.input);
    };
    Array sums = Array::Zero(draws_.rows());
    for (const Index input : group) {
      for (const Index k : by_input_[input]) {
        const Term& term = terms_[k];
        const bool is_new = std::find_if(term.begin(), term.end(), is_member)->input == input;
        if (is_new && (!only || std::all_of(term.begin(), term.end(), is_member))) add(k, sums);
      }
    }
    return sums;
  }

  /// An orthonormal basis of some columns, by Gram and Schmidt.
  static Matrix span(const Matrix& columns, const Indices& chosen) {
    const Index size = columns.rows();
    Matrix basis(size, length(chosen));
    for (Index g = 0; g < basis.cols(); ++g) {
      double* own = &basis(0, g);
      set_column(basis, g, &columns(0, chosen[g]));
      for (Index h = 0; h < g; ++h)
        kernel.add_scaled(-kernel.dot(own, &basis(0, h), size), &basis(0, h), own, size);
      const double norm = std::sqrt(kernel.dot(own, own, size));
      for (Index i = 0; i < size; ++i) own[i] /= norm;
    }
    return basis;
  }

  const ChaosExpansion& expansion_;
  Terms terms_;  ///< The expansion's, and then those left out.
  Indices truncated_;
  std::vector<Indices> by_input_;
  Matrix signs_;
  Matrix along_;
  Matrix across_;
  Matrix draws_;  ///< A column a term.
  Array corrections_;
  Array variance_;
  double lack_of_fit_ = 0;
};

}  // namespace sacpp::detail
