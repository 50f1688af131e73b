#pragma once

#include <algorithm>
#include <array>

#include "sacpp/detail/kernels/lanes.hpp"

namespace sacpp::detail::kernels {

/// Lays the coefficients of a row out in whole vector registers. The last register ends with the
/// row, and its lanes that repeat earlier values, or pass the row's end, count as 0.
class RowLanes {
 public:
  explicit RowLanes(Index features)
      : whole((features - 1) / lanes * lanes),
        last_(std::max<Index>(features - lanes, 0)),
        rest_(features - whole) {}

  const Index whole;  ///< The values before those of the last register.

  Index size() const { return whole + lanes; }

  Lanes mask() const {
    std::array<double, lanes> ones{};
    for (Index k = 0; k < lanes; ++k)
      ones[k] = last_ + k >= whole && last_ + k < whole + rest_ ? 1 : 0;
    return load(ones.data());
  }

  Lanes unmasked_last(const double* row) const { return load(row + last_); }

  void spread(const double* values, double* out) const {
    std::copy_n(values, whole, out);
    store(out + whole, splat(0));
    std::copy_n(values + whole, rest_, out + 2 * whole - last_);
  }

  void collect(const double* spread, double* values) const {
    std::copy_n(spread, whole, values);
    std::copy_n(spread + 2 * whole - last_, rest_, values + whole);
  }

 private:
  Index last_;
  Index rest_;
};

}  // namespace sacpp::detail::kernels
