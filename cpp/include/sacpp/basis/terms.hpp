#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "sacpp/basis/inputs.hpp"

namespace sacpp {

/// The function B_degree of one input, for a degree above 0.
struct Factor {
  int input = 0;
  int degree = 1;

  bool operator<(const Factor& other) const {
    return std::tie(input, degree) < std::tie(other.input, other.degree);
  }
  bool operator==(const Factor& other) const {
    return input == other.input && degree == other.degree;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(input, degree);
  }
};

/// A product of factors in increasing inputs. The empty one is the constant 1.
using Term = std::vector<Factor>;
using Terms = std::vector<Term>;

template <class Container>
Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

inline int total_degree(const Term& term) {
  int total = 0;
  for (const Factor& factor : term) total += factor.degree;
  return total;
}

inline int degree_in(const Term& term, Index input) {
  for (const Factor& factor : term) {
    if (factor.input == input) return factor.degree;
  }
  return 0;
}

/// The term with its degree in one input changed `by` so much.
inline Term shifted(Term term, int input, int by) {
  const auto place = std::lower_bound(term.begin(), term.end(), Factor{input, 0});
  if (place == term.end() || place->input != input) {
    term.insert(place, {input, by});
  } else if ((place->degree += by) == 0) {
    term.erase(place);
  }
  return term;
}

/// The order of terms: by total degree, and then higher degrees in earlier inputs first.
inline bool precedes(const Term& a, const Term& b) {
  if (total_degree(a) != total_degree(b)) return total_degree(a) < total_degree(b);
  return std::lexicographical_compare(
      a.begin(), a.end(), b.begin(), b.end(),
      [](Factor x, Factor y) { return std::tie(x.input, y.degree) < std::tie(y.input, x.degree); });
}

/// The first `count` terms in that order, or all that the bases have.
inline Terms first_terms(const Inputs& inputs, Index count) {
  std::vector<Index> limits(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) limits[i] = inputs[i].max_terms();
  Terms terms(1);
  for (Index k = 0; k < length(terms); ++k) {
    for (int i = terms[k].empty() ? 0 : terms[k].back().input; i < inputs.size(); ++i) {
      if (length(terms) >= count) return terms;
      if (degree_in(terms[k], i) + 1 < limits[i]) terms.push_back(shifted(terms[k], i, 1));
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
  const Matrix& table(Index input) const { return tables_[input]; }

  SACPP_KERNEL void write(const Term& term, Eigen::Ref<Vector> values) const {
    if (term.empty()) values.setOnes();
    for (std::size_t k = 0; k < term.size(); ++k) {
      const auto factor = tables_[term[k].input].col(term[k].degree);
      if (k == 0) {
        values = factor;
      } else {
        values.array() *= factor.array();
      }
    }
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
    for (; i < rows(); ++i) combine_rows<1>(terms, coefficients, i, sums);
  }

 private:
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
        Lanes product = Lanes::Constant(coefficients[k]);
        for (const Factor factor : term) product *= at(factor);
        sum += product;
      }
    }
    Eigen::Map<Lanes>(sums + first) = sum;
  }

  void fill(bool moved) {
    for (Index i = 0; i < inputs_->size(); ++i) {
      if (!moved && tables_[i].cols() == widths_[i]) continue;
      tables_[i].resize(rows(), widths_[i]);
      (*inputs_)[i].evaluate(z_.col(i), tables_[i]);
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
