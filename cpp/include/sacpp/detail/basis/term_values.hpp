#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/basis/inputs.hpp"
#include "sacpp/basis/term.hpp"

namespace sacpp::detail {

/// Terms in the form of `TermColumns::codes`. The constant is B_0 of the first input.
class PackedTerms {
 public:
  PackedTerms() = default;

  explicit PackedTerms(const Terms& terms) {
    for (const Term& term : terms) append(term);
  }

  void append(const Term& term) {
    ++count_;
    if (term.empty()) {
      codes_.insert(codes_.end(), {1, 0, 0});
      return;
    }
    codes_.push_back(static_cast<int>(term.size()));
    for (const Factor& factor : term) {
      codes_.push_back(factor.input);
      codes_.push_back(factor.degree);
    }
  }

  void clear() {
    codes_.clear();
    count_ = 0;
  }

  const int* codes() const { return codes_.data(); }
  Index size() const { return count_; }

 private:
  std::vector<int> codes_;
  Index count_ = 0;
};

/// The values of terms at a block of points, as products of one table an input.
class TermValues {
 public:
  /// Rows whose tables stay in the first-level cache. It is a multiple of the kernels' strips.
  static constexpr Index cached_rows = 192;

  explicit TermValues(const Inputs& inputs) : inputs_(&inputs), tables_(inputs.size()) {}

  /// Readies the tables for these terms too.
  void cover(const Terms& terms) {
    for (const Term& term : terms) {
      for (const Factor& factor : term) {
        Index& width = tables_[factor.input].width;
        width = std::max<Index>(width, factor.degree + 1);
      }
    }
    if (coordinates_.size() > 0) fill(false);
  }

  void move_to(const RowView& w) {
    inputs_->to_coordinates(w, coordinates_);
    fill(true);
  }

  /// The same from the points' independent coordinates.
  void move_to_coordinates(const MatrixView& coordinates) {
    coordinates_ = coordinates;
    fill(true);
  }

  Index rows() const { return coordinates_.rows(); }
  MatrixView table(Index input) const { return tables_[input].values.topRows(rows()); }

  /// Writes the sum of the terms times their coefficients at each point and, if asked, the sum of
  /// the terms' squares.
  void combine(const PackedTerms& terms, const double* coefficients, double* sums,
               double* squares = nullptr) const {
    starts_.resize(tables_.size());
    for (std::size_t i = 0; i < tables_.size(); ++i) starts_[i] = tables_[i].values.data();
    kernel.sum_terms({starts_.data(), stride(), rows(), terms.codes(), terms.size()}, coefficients,
                     sums, squares);
  }

  void write(const Term& term, Eigen::Ref<Vector> values) const {
    const double one = 1;
    single_.clear();
    single_.append(term);
    combine(single_, &one, values.data());
  }

  /// The product of a term with `pull`, and its sum of squares under `weights`.
  std::pair<double, double> score(const Term& term, const Array& pull, const Array& weights) const {
    column_.resize(rows());
    write(term, column_);
    const Column column{column_.data()};
    double squares = 0;
    kernel.add_powers({&column, rows(), 1}, weights.data(), 2, &squares);
    return {kernel.dot(column_.data(), pull.data(), rows()), squares};
  }

  /// One column a term.
  Matrix of(const Terms& terms) const {
    Matrix values(rows(), length(terms));
    for (Index k = 0; k < length(terms); ++k) write(terms[k], values.col(k));
    return values;
  }

 private:
  struct Table {
    Matrix values;
    Index width = 1;
  };

  /// Each column starts a cache line.
  Index stride() const { return (rows() + 7) / 8 * 8; }

  void fill(bool moved) {
    for (Index i = 0; i < inputs_->size(); ++i) {
      Table& table = tables_[i];
      if (!moved && table.values.cols() == table.width) continue;
      table.values.resize(stride(), table.width);
      (*inputs_)[i].evaluate(coordinates_.col(i), table.values.topRows(rows()));
    }
  }

  const Inputs* inputs_;
  Matrix coordinates_;
  std::vector<Table> tables_;
  // Work space.
  mutable std::vector<const double*> starts_;
  mutable PackedTerms single_;
  mutable Vector column_;
};

}  // namespace sacpp::detail
