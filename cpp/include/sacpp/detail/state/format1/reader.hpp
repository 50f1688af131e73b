#pragma once

#include <string>

#include "sacpp/detail/state/format1/bases.hpp"
#include "sacpp/detail/state/format1/estimators.hpp"
#include "sacpp/detail/state/format1/learners.hpp"

// The reader of format 1, which release 0.1.0 wrote. Its layouts are frozen, and it uses none of
// today's classes. Outside this folder, only the envelope knows that there is such a format.

namespace sacpp::detail::format1 {

/// What both engines stored.
inline Layouts shared_layouts() {
  return {
      {"Nothing", ""},
      {"PowerStep", "scale:real exponent:real"},
      {"PowerGrowth", "scale:real exponent:real"},
      {"Box", "low:matrix high:matrix"},
      {"Ball", "radius:real"},
      {"Bounds", "|unbounded:Nothing box:Box ball:Ball"},
      {"Batch", "size:int summary:$"},
      {"Batches", "length:int batches:[Batch<$"},
      {"WeightedSum", "weight:real sum:matrix"},
      {"RobbinsMonro",
       "theta:matrix step:PowerStep bounds:Bounds averaged:int steps:int "
       "average:Batches<WeightedSum"},
  };
}

/// The format 2 record of an object of this kind.
inline Value read(const std::string& kind, ByteReader& in) {
  Layouts layouts = shared_layouts();
  for (const Layouts& more : {estimator_layouts(), basis_layouts(), learner_layouts()}) {
    layouts.insert(layouts.end(), more.begin(), more.end());
  }
  return LayoutReader(std::move(layouts), in).read(kind);
}

}  // namespace sacpp::detail::format1
