// Built for the baseline processor, so that it can run before a build of the core is chosen.

#include <pybind11/pybind11.h>

#if defined(_M_X64) && !defined(__clang__)
#include <intrin.h>
#endif

namespace {

bool supports_v3() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
#elif defined(_M_X64) && !defined(__clang__)
  constexpr int fma_osxsave_avx = 1 << 12 | 1 << 27 | 1 << 28;
  constexpr int bmi_avx2_bmi2 = 1 << 3 | 1 << 5 | 1 << 8;
  int registers[4];
  __cpuid(registers, 1);
  if ((registers[2] & fma_osxsave_avx) != fma_osxsave_avx || (_xgetbv(0) & 6) != 6) return false;
  __cpuidex(registers, 7, 0);
  return (registers[1] & bmi_avx2_bmi2) == bmi_avx2_bmi2;
#else
  return false;
#endif
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  // The builds that are in this wheel and that this processor can run, fastest last.
  pybind11::list runnable;
  if (SACPP_HAS_BASELINE) runnable.append("baseline");
  if (SACPP_HAS_V3 && supports_v3()) runnable.append("v3");
  module.attr("runnable") = runnable;
}
