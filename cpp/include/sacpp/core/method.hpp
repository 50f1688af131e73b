#pragma once

#include <cstdint>

namespace sacpp {

enum class Method : std::uint8_t {
  newton,    ///< Growing batches with an estimated matrix gain; nothing to tune.
  averaged,  ///< Polyak-Ruppert averaging; scales itself unless a step is given.
  sgd,       ///< The textbook Robbins-Monro recursion.
};

}  // namespace sacpp
