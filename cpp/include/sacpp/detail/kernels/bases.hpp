#pragma once

#include <cmath>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/detail/kernels/table.hpp"

// Kernels of the bases and their products. table.hpp states what each does. Each works on a strip
// of `Width` registers at a time, whose sums stay in them and hide each other's latency.

namespace sacpp::detail::kernels {

/// Calls `wide(first)` on strips of so many rows that cover all. The last strip overlaps the one
/// before it. With too few rows for a strip, calls `single(row)` on each.
template <class Wide, class Single>
EIGEN_ALWAYS_INLINE void in_strips(Index rows, Index strip, const Wide& wide,
                                   const Single& single) {
  if (rows < strip) {
    for (Index i = 0; i < rows; ++i) single(i);
  } else {
    for (Index i = 0; i < rows; i += strip) wide(i + strip <= rows ? i : rows - strip);
  }
}

template <class Value, int Width>
EIGEN_ALWAYS_INLINE void polynomial_strip(const double* w, double shift, double factor,
                                          const double* steps, Strided<double> out, Index first) {
  Value t[Width];
  Value before[Width];
  Value now[Width];
  SACPP_UNROLL
  for (Index r = 0; r < Width; ++r) {
    t[r] = multiply(add(load<Value>(w + first + r * lanes), splat<Value>(-shift)),
                    splat<Value>(factor));
    before[r] = splat<Value>(0);
    now[r] = splat<Value>(1);
  }
  for (Index k = 0; k < out.cols; ++k, steps += 3) {
    const Value slope = splat<Value>(steps[0]);
    const Value offset = splat<Value>(steps[1]);
    const Value back = splat<Value>(steps[2]);
    SACPP_UNROLL
    for (Index r = 0; r < Width; ++r) {
      store(out.data + k * out.stride + first + r * lanes, now[r]);
      const Value next =
          multiply_add(multiply_add(t[r], slope, offset), now[r], multiply(back, before[r]));
      before[r] = now[r];
      now[r] = next;
    }
  }
}

SACPP_KERNEL inline void polynomials(const double* w, double shift, double factor,
                                     const double* steps, Strided<double> out) {
  in_strips(
      out.rows, 4 * lanes,
      [&](Index i) { polynomial_strip<Lanes, 4>(w, shift, factor, steps, out, i); },
      [&](Index i) { polynomial_strip<double, 1>(w, shift, factor, steps, out, i); });
}

/// The cosine and sine of so many whole turns, from Taylor's series at half the angle. Eigen's own
/// take scalars in version 3.4, and are not inlined under this build's flags in version 5.
template <class Value>
EIGEN_ALWAYS_INLINE void cos_and_sin(const Value& turns, Value& cos, Value& sin) {
  constexpr int last = 22;  // (pi / 2)^k / k! is under 1e-17 past this power.
  const Value half =
      multiply(Eigen::internal::psub(turns, Eigen::internal::print(turns)), splat<Value>(pi));
  const Value square = multiply(half, half);
  Value c = splat<Value>(1);
  Value s = splat<Value>(1);
  SACPP_UNROLL
  for (int k = last; k > 0; k -= 2) {
    c = multiply_add(multiply(square, splat<Value>(-1.0 / (k * (k - 1)))), c, splat<Value>(1));
    s = multiply_add(multiply(square, splat<Value>(-1.0 / (k * (k + 1)))), s, splat<Value>(1));
  }
  s = multiply(s, half);
  sin = multiply(add(s, s), c);
  cos = multiply_add(multiply(s, splat<Value>(-2)), s, splat<Value>(1));
}

/// Each pair of functions is the one before, turned by the angle.
template <class Value, int Width>
EIGEN_ALWAYS_INLINE void harmonic_strip(const double* w, double shift, double factor,
                                        Strided<double> out, Index first) {
  Value turn_cos[Width];
  Value turn_sin[Width];
  Value cos[Width];
  Value sin[Width];
  SACPP_UNROLL
  for (Index r = 0; r < Width; ++r) {
    const Value offset = add(load<Value>(w + first + r * lanes), splat<Value>(-shift));
    cos_and_sin(multiply(offset, splat<Value>(factor / (2 * pi))), turn_cos[r], turn_sin[r]);
    cos[r] = multiply(turn_cos[r], splat<Value>(std::sqrt(2.0)));
    sin[r] = multiply(turn_sin[r], splat<Value>(std::sqrt(2.0)));
    store(out.data + first + r * lanes, splat<Value>(1));
  }
  for (Index k = 1; k < out.cols; k += 2) {
    SACPP_UNROLL
    for (Index r = 0; r < Width; ++r) {
      double* const place = out.data + k * out.stride + first + r * lanes;
      store(place, cos[r]);
      if (k + 1 < out.cols) store(place + out.stride, sin[r]);
      const Value next =
          Eigen::internal::psub(multiply(cos[r], turn_cos[r]), multiply(sin[r], turn_sin[r]));
      sin[r] = multiply_add(sin[r], turn_cos[r], multiply(cos[r], turn_sin[r]));
      cos[r] = next;
    }
  }
}

SACPP_KERNEL inline void harmonics(const double* w, double shift, double factor,
                                   Strided<double> out) {
  in_strips(
      out.rows, 2 * lanes, [&](Index i) { harmonic_strip<Lanes, 2>(w, shift, factor, out, i); },
      [&](Index i) { harmonic_strip<double, 1>(w, shift, factor, out, i); });
}

template <class Value, int Width, bool Squares>
EIGEN_ALWAYS_INLINE void term_strip(const TermColumns& terms, const double* coefficients,
                                    double* sums, double* squares, Index first) {
  Value sum[Width];
  Value square[Width];
  SACPP_UNROLL
  for (Index r = 0; r < Width; ++r) sum[r] = square[r] = splat<Value>(0);
  const int* code = terms.codes;
  const auto next_column = [&] {
    code += 2;
    return terms.tables[code[-2]] + code[-1] * terms.stride + first;
  };
  for (Index k = 0; k < terms.count; ++k) {
    const Value coefficient = splat<Value>(coefficients[k]);
    const auto add_term = [&](const auto& value_at) {
      SACPP_UNROLL
      for (Index r = 0; r < Width; ++r) {
        const Value value = value_at(r * lanes);
        sum[r] = multiply_add(coefficient, value, sum[r]);
        if constexpr (Squares) square[r] = multiply_add(value, value, square[r]);
      }
    };
    const int factors = *code++;
    const double* a = next_column();
    if (factors == 1) {
      add_term([&](Index i) { return load<Value>(a + i); });
      continue;
    }
    const double* b = next_column();
    if (factors == 2) {
      add_term([&](Index i) { return multiply(load<Value>(a + i), load<Value>(b + i)); });
      continue;
    }
    Value product[Width];
    SACPP_UNROLL
    for (Index r = 0; r < Width; ++r) {
      product[r] = multiply(load<Value>(a + r * lanes), load<Value>(b + r * lanes));
    }
    for (int left = factors - 3; left > 0; --left) {
      const double* more = next_column();
      SACPP_UNROLL
      for (Index r = 0; r < Width; ++r) {
        product[r] = multiply(product[r], load<Value>(more + r * lanes));
      }
    }
    const double* last = next_column();
    add_term([&](Index i) { return multiply(product[i / lanes], load<Value>(last + i)); });
  }
  SACPP_UNROLL
  for (Index r = 0; r < Width; ++r) {
    store(sums + first + r * lanes, sum[r]);
    if constexpr (Squares) store(squares + first + r * lanes, square[r]);
  }
}

template <int Width, bool Squares>
EIGEN_ALWAYS_INLINE void term_strips(const TermColumns& terms, const double* coefficients,
                                     double* sums, double* squares) {
  in_strips(
      terms.rows, Width * lanes,
      [&](Index i) { term_strip<Lanes, Width, Squares>(terms, coefficients, sums, squares, i); },
      [&](Index i) { term_strip<double, 1, Squares>(terms, coefficients, sums, squares, i); });
}

SACPP_KERNEL inline void sum_terms(TermColumns terms, const double* coefficients, double* sums,
                                   double* squares) {
  if (squares == nullptr) {
    term_strips<8, false>(terms, coefficients, sums, squares);
  } else {
    term_strips<4, true>(terms, coefficients, sums, squares);
  }
}

}  // namespace sacpp::detail::kernels
