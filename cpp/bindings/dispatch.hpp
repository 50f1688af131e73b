#pragma once

// Chooses the build of the kernels when the extension is imported.

#include <cstdlib>
#include <string>

#include "common.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

#if defined(_M_X64) && !defined(__clang__)
#include <intrin.h>
#endif

namespace sacpp::bindings {

/// The x86-64 level that the processor and the system support, or 0.
inline int x86_level() {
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

/// Takes the fastest build that is in this wheel and that this processor runs, or the one that
/// SACPP_VARIANT names.
inline void load_kernels(py::module_& module) {
  py::list runnable;
  if (SACPP_HAS_BASELINE) runnable.append("baseline");
  if (SACPP_HAS_V3 && x86_level() >= 3) runnable.append("v3");
  if (SACPP_HAS_V4 && x86_level() >= 4) runnable.append("v4");
  require(!runnable.empty(), "this processor runs none of the builds in this wheel");
  const char* asked = std::getenv("SACPP_VARIANT");
  const std::string variant =
      asked != nullptr && *asked != 0 ? asked : runnable[runnable.size() - 1].cast<std::string>();
  require(runnable.contains(variant), "SACPP_VARIANT is '", variant, "', but only ",
          std::string(py::str(runnable)), " can run here");
  const py::capsule table =
      py::module_::import(("sacpp._kernels_" + variant).c_str()).attr("table");
  detail::kernel = *table.get_pointer<detail::KernelTable>();
  module.attr("runnable") = runnable;
  module.attr("variant") = variant;
}

}  // namespace sacpp::bindings
