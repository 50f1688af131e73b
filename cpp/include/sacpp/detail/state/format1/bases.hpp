#pragma once

#include <algorithm>
#include <utility>

#include "sacpp/detail/state/format1/layout.hpp"

namespace sacpp::detail::format1 {

/// Gathers a tabulated law's polynomials in one field. The error of its table was not known.
inline void migrate_polynomials(Value& law) {
  Value polynomials = Value::of(Value::Type::record);
  Value& variable = polynomials.add("variable", Value::of(Value::Type::record));
  for (const char* name : {"centre", "scale", "compressed"}) variable.add(name, law.take(name));
  const bool has_own = !polynomials.add("recurrence", law.take("recurrence")).is_none();
  law.add("polynomials", has_own ? std::move(polynomials) : Value());
  law.add("error", Value::of_real(0));
}

/// The table held the quantiles at evenly spaced scores, and between two of them stood the cubic
/// through the four nearest. Each such cubic becomes its values at the thirds of its cell.
inline void migrate_continuous_law(Value& law) {
  const Matrix quantiles = law.take("table").matrix;
  const double first = law.take("first").real;
  const double spacing = law.take("spacing").real;
  expect(quantiles.size() >= 4);
  const Index cells = quantiles.size() - 1;
  Matrix scores(cells + 1, 1);
  Matrix values = Matrix::Zero(4, cells);
  for (Index k = 0; k <= cells; ++k) scores(k) = first + spacing * static_cast<double>(k);
  for (Index cell = 0; cell < cells; ++cell) {
    const Index start = std::clamp<Index>(cell - 1, 0, cells - 3);
    for (Index third = 0; third < 4; ++third) {
      const double t = static_cast<double>(3 * (cell - start) + third) / 3;
      for (int j = 0; j < 4; ++j) {
        double lagrange = 1;
        for (int m = 0; m < 4; ++m) lagrange *= m == j ? 1 : (t - m) / (j - m);
        values(third, cell) += lagrange * quantiles(start + j);
      }
    }
  }
  Value& table = law.add("table", Value::of(Value::Type::record));
  table.add("scores", Value::of_matrix(std::move(scores)));
  table.add("values", Value::of_matrix(std::move(values)));
  law.add("compressed", Value::of_integer(0));
  migrate_polynomials(law);
}

/// Its correlated inputs were all normal.
inline void add_marginals(Value& inputs) { inputs.add("marginals", Value::of(Value::Type::list)); }

/// Bases, and expansions on them.
inline Layouts basis_layouts() {
  return {
      {"Interval", "low:real high:real"},
      {"Uniform", "range:Interval"},
      {"Hermite", "mean:real std:real"},
      {"LogHermite", "normal:Hermite shift:real"},
      {"Recurrence", "a:matrix b:matrix"},
      {"ContinuousLaw",
       "table:matrix first:real spacing:real bounded:int centre:real scale:real "
       "recurrence:?Recurrence",
       migrate_continuous_law},
      {"DiscreteLaw",
       "values:matrix masses:matrix centre:real scale:real compressed:int recurrence:Recurrence",
       migrate_polynomials},
      {"Family",
       "|legendre:Uniform hermite:Hermite trigonometric:Uniform log_hermite:LogHermite "
       "continuous:ContinuousLaw discrete:DiscreteLaw own:Nothing"},
      {"Basis", "family:Family"},
      {"Inputs", "bases:[Basis mean:matrix factor:matrix", add_marginals},
      {"Factor", "input:int degree:int"},
      {"Term", "factors:[Factor"},
      {"ExpansionErrors",
       "factors:[matrix correlation:matrix truncated:[Term truncation_variance:matrix "
       "lack_of_fit:matrix"},
      {"ChaosExpansion",
       "n_draws:int warning:text inputs:Inputs terms:[Term coefficients:matrix "
       "errors:ExpansionErrors box:?Box"},
  };
}

}  // namespace sacpp::detail::format1
