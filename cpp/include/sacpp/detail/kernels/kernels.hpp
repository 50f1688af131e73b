#pragma once

#ifdef SACPP_KERNELS_AT_RUN_TIME
#include "sacpp/detail/kernels/table.hpp"
#else
#include "sacpp/detail/kernels/compiled.hpp"
#endif

namespace sacpp::detail {

/// The kernels in use. The Python extension fills this when it is imported, from the best build
/// that the processor runs. A C++ program compiles them itself, for its own instruction set.
#ifdef SACPP_KERNELS_AT_RUN_TIME
inline KernelTable kernel{};
#else
inline constexpr KernelTable kernel = kernels::compiled();
#endif

}  // namespace sacpp::detail
