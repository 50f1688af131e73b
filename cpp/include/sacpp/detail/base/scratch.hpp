#pragma once

namespace sacpp::detail {

/// Working storage that is kept between calls, and is no part of its owner's value.
template <class T>
struct Scratch : T {
  Scratch() = default;
  Scratch(const Scratch& /*other*/) : T() {}
  Scratch& operator=(const Scratch& /*other*/) { return *this; }  // NOLINT: it copies nothing.
  ~Scratch() = default;
};

}  // namespace sacpp::detail
