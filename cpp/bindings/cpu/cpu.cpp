// Built for the baseline processor, so that it can run before a build of the core is chosen.

#include <pybind11/pybind11.h>

#if defined(_M_X64) && !defined(__clang__)
#include <intrin.h>
#endif

namespace {

/// The x86-64 level that the processor and the system support, or 0.
int x86_level() {
#if defined(__x86_64__)
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool v4 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return v3 ? 3 + static_cast<int>(v4) : 0;
#elif defined(_M_X64) && !defined(__clang__)
  const auto has = [](unsigned long long bits, unsigned wanted) {
    return (bits & wanted) == wanted;
  };
  constexpr unsigned fma_osxsave_avx = 1U << 12 | 1U << 27 | 1U << 28;
  constexpr unsigned bmi_avx2_bmi2 = 1U << 3 | 1U << 5 | 1U << 8;
  constexpr unsigned avx512_f_dq_cd_bw_vl = 1U << 16 | 1U << 17 | 1U << 28 | 1U << 30 | 1U << 31;
  int registers[4];
  __cpuid(registers, 1);
  if (!has(registers[2], fma_osxsave_avx) || !has(_xgetbv(0), 0x06)) return 0;
  __cpuidex(registers, 7, 0);
  if (!has(registers[1], bmi_avx2_bmi2)) return 0;
  return has(registers[1], avx512_f_dq_cd_bw_vl) && has(_xgetbv(0), 0xe6) ? 4 : 3;
#else
  return 0;
#endif
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  // The builds that are in this wheel and that this processor can run, fastest last.
  pybind11::list runnable;
  if (SACPP_HAS_BASELINE) runnable.append("baseline");
  if (SACPP_HAS_V3 && x86_level() >= 3) runnable.append("v3");
  if (SACPP_HAS_V4 && x86_level() >= 4) runnable.append("v4");
  module.attr("runnable") = runnable;
}
