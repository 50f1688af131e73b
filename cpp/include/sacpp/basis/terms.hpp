#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/basis/inputs.hpp"
#include "sacpp/basis/term.hpp"
#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"

namespace sacpp {

template <class Container>
Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

/// The first `count` terms in the order of `precedes`, or all that the bases have.
inline Terms first_terms(const Inputs& inputs, Index count) {
  std::vector<Index> limits(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) limits[i] = inputs[i].max_terms();
  Terms terms(1);
  terms.reserve(std::clamp<Index>(count, 1, 1024));
  for (Index k = 0; k < length(terms); ++k) {
    for (int i = terms[k].empty() ? 0 : terms[k].back().input; i < inputs.size(); ++i) {
      if (length(terms) >= count) return terms;
      if (degree_in(terms[k], i) + 1 < limits[i]) terms.push_back(terms[k].shifted(i, 1));
    }
  }
  return terms;
}

/// Whether terms read from a checkpoint can be evaluated.
inline bool are_valid(const Terms& terms, const Inputs& inputs) {
  for (const Term& term : terms) {
    int before = -1;
    for (const Factor& factor : term) {
      if (factor.input <= before || factor.input >= inputs.size() || factor.degree < 1)
        return false;
      const bool own = std::holds_alternative<OwnBasis>(inputs.bases()[factor.input]);
      if (factor.degree >= (own ? most_terms : inputs[factor.input].max_terms())) return false;
      before = factor.input;
    }
  }
  return length(terms) <= most_terms;
}

/// The values of terms at a block of points, as products of one table an input.
class TermValues {
 public:
  explicit TermValues(const Inputs& inputs)
      : inputs_(&inputs), tables_(inputs.size()), widths_(inputs.size(), 1) {}

  /// Readies the tables for these terms too.
  void cover(const Terms& terms) {
    for (const Term& term : terms) {
      for (const Factor& factor : term) {
        widths_[factor.input] = std::max<Index>(widths_[factor.input], factor.degree + 1);
      }
    }
    if (z_.size() > 0) fill(false);
  }

  void move_to(const RowView& w) {
    inputs_->to_coordinates(w, z_);
    fill(true);
  }

  Index rows() const { return z_.rows(); }
  MatrixView table(Index input) const { return tables_[input].topRows(rows()); }

  SACPP_KERNEL void write(const Term& term, Eigen::Ref<Vector> values) const {
    if (term.empty()) values.setOnes();
    for (std::size_t k = 0; k < term.size(); ++k) {
      const auto factor = tables_[term[k].input].col(term[k].degree).head(rows());
      if (k == 0) {
        values = factor;
      } else {
        values.array() *= factor.array();
      }
    }
  }

  /// The product of a term with `pull`, and its sum of squares under `weights`.
  SACPP_KERNEL std::pair<double, double> score(const Term& term, const Array& pull,
                                               const Array& weights) const {
    constexpr int step = 4 * kernels::lanes;
    using Lanes = Eigen::Array<double, step, 1>;
    if (rows() < step) {
      Vector values(rows());
      write(term, values);
      return {(values.array() * pull).sum(), (values.array().square() * weights).sum()};
    }
    Lanes products = Lanes::Zero();
    Lanes squares = Lanes::Zero();
    const auto add = [&](const Lanes& values, Index first) {
      products += values * pull.segment<step>(first);
      squares += values.square() * weights.segment<step>(first);
    };
    Index i = 0;
    for (; i + step <= rows(); i += step) add(product<step>(term, i), i);
    // The last rows come with some that are counted already, whose values are zeroed.
    static const Array ramp = (Array(2 * step) << Lanes::Zero(), Lanes::Ones()).finished();
    if (i < rows())
      add(product<step>(term, rows() - step) * ramp.segment<step>(rows() - i), rows() - step);
    return {products.sum(), squares.sum()};
  }

  /// One column a term.
  Matrix of(const Terms& terms) const {
    Matrix values(rows(), length(terms));
    for (Index k = 0; k < length(terms); ++k) write(terms[k], values.col(k));
    return values;
  }

  /// Writes the sum of the terms times their coefficients, at each point.
  void combine(const Terms& terms, const VectorView& coefficients, double* sums) const {
    Index i = 0;
    for (; i + 32 <= rows(); i += 32) combine_rows<32>(terms, coefficients, i, sums);
    if (i > 0 && i < rows()) return combine_rows<32>(terms, coefficients, rows() - 32, sums);
    for (; i < rows(); ++i) combine_rows<1>(terms, coefficients, i, sums);
  }

 private:
  template <int Rows>
  Eigen::Array<double, Rows, 1> product(const Term& term, Index first) const {
    using Lanes = Eigen::Array<double, Rows, 1>;
    Lanes values = Lanes::Ones();
    for (const Factor factor : term)
      values *= Lanes::Map(&tables_[factor.input](first, factor.degree));
    return values;
  }

  /// A few rows at once, so that the sums stay in registers.
  template <int Rows>
  SACPP_KERNEL void combine_rows(const Terms& terms, const VectorView& coefficients, Index first,
                                 double* sums) const {
    using Lanes = Eigen::Array<double, Rows, 1>;
    const auto at = [&](Factor factor) {
      return Eigen::Map<const Lanes>(&tables_[factor.input](first, factor.degree));
    };
    Lanes sum = Lanes::Zero();
    for (Index k = 0; k < length(terms); ++k) {
      const Term& term = terms[k];
      if (term.size() == 1) {
        sum += coefficients[k] * at(term[0]);
      } else if (term.size() == 2) {
        sum += coefficients[k] * at(term[0]) * at(term[1]);
      } else if (term.size() == 3) {
        sum += coefficients[k] * at(term[0]) * at(term[1]) * at(term[2]);
      } else {
        sum += coefficients[k] * product<Rows>(term, first);
      }
    }
    Eigen::Map<Lanes>(sums + first) = sum;
  }

  void fill(bool moved) {
    for (Index i = 0; i < inputs_->size(); ++i) {
      if (!moved && tables_[i].cols() == widths_[i]) continue;
      tables_[i].resize((rows() + 7) / 8 * 8, widths_[i]);  // Each column starts a cache line.
      (*inputs_)[i].evaluate(z_.col(i), tables_[i].topRows(rows()));
    }
  }

  const Inputs* inputs_;
  Matrix z_;
  std::vector<Matrix> tables_;
  std::vector<Index> widths_;
};

/// The values of `terms` at the rows of w, one column a term.
inline Matrix design(const Inputs& inputs, const Terms& terms, const RowView& w) {
  TermValues values(inputs);
  values.cover(terms);
  values.move_to(w);
  return values.of(terms);
}

}  // namespace sacpp
