#pragma once

// Marks a small hot loop. In a large translation unit, compilers run out of their inlining budget
// and call Eigen's one-instruction helpers; this inlines everything in the function.
#if defined(__GNUC__)
#define SACPP_KERNEL __attribute__((flatten))
#else
#define SACPP_KERNEL
#endif

// Goes before each loop over an array of sums, which stays in registers only if all are unrolled.
#if defined(__GNUC__)
#define SACPP_UNROLL _Pragma("GCC unroll 16")
#else
#define SACPP_UNROLL
#endif
