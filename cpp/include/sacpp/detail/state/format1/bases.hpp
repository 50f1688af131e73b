#pragma once

#include "sacpp/detail/state/format1/layout.hpp"

namespace sacpp::detail::format1 {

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
       "recurrence:?Recurrence"},
      {"DiscreteLaw",
       "nodes:matrix weights:matrix centre:real scale:real compressed:int recurrence:Recurrence"},
      {"Family",
       "|legendre:Uniform hermite:Hermite trigonometric:Uniform log_hermite:LogHermite "
       "continuous:ContinuousLaw discrete:DiscreteLaw own:Nothing"},
      {"Basis", "family:Family"},
      {"Inputs", "bases:[Basis mean:matrix factor:matrix"},
      {"Factor", "input:int degree:int"},
      {"Term", "factors:[Factor"},
      {"ExpansionErrors",
       "factors:[matrix correlation:matrix doubtful:[Term doubts:matrix unresolved:matrix"},
      {"ChaosExpansion",
       "n_draws:int warning:text inputs:Inputs terms:[Term coefficients:matrix "
       "errors:ExpansionErrors box:?Box"},
  };
}

}  // namespace sacpp::detail::format1
