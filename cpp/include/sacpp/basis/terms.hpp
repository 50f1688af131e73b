#pragma once

#include <vector>

#include "sacpp/basis/inputs.hpp"
#include "sacpp/basis/term.hpp"
#include "sacpp/detail/basis/term_values.hpp"

namespace sacpp {

/// The first `count` terms in the order of `precedes`, or all that the bases have.
inline Terms first_terms(const Inputs& inputs, Index count) {
  std::vector<Index> limits(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) limits[i] = inputs[i].max_terms();
  Terms terms(1);
  for (Index k = 0; k < detail::length(terms); ++k) {
    for (int i = terms[k].empty() ? 0 : terms[k].back().input; i < inputs.size(); ++i) {
      if (detail::length(terms) >= count) return terms;
      if (degree_in(terms[k], i) + 1 < limits[i]) terms.push_back(terms[k].shifted(i, 1));
    }
  }
  return terms;
}

namespace detail {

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

}  // namespace detail

/// The values of `terms` at the rows of w, one column a term.
inline Matrix design(const Inputs& inputs, const Terms& terms, const RowView& w) {
  detail::TermValues values(inputs);
  values.cover(terms);
  values.move_to(w);
  return values.of(terms);
}

}  // namespace sacpp
