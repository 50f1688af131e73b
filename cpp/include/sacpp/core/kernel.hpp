#pragma once

// Marks a small hot loop. In a large translation unit, compilers run out of their inlining budget
// and call Eigen's one-instruction helpers; this inlines everything in the function.
#if defined(__GNUC__)
#define SACPP_KERNEL __attribute__((flatten))
#else
#define SACPP_KERNEL
#endif
