set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(every_variant baseline v3 v4)
else()
  set(every_variant baseline)
endif()
set(SACPP_VARIANTS "${every_variant}" CACHE STRING "The instruction sets to build the kernels for")

if(MSVC)
  set(common_flags /bigobj)
  set(v3_flags /arch:AVX2)
  set(v4_flags /arch:AVX512)
else()
  set(common_flags -fno-math-errno -fno-trapping-math)
  set(v3_flags -mavx2 -mfma -mbmi -mbmi2)
  set(v4_flags ${v3_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()

# Everything but the kernels is built once, for the baseline processor. A translation unit spends
# long on pybind11 and Eigen before it reaches our code, so the files are joined into two large
# units. On two cores, the main one runs beside the solvers and the kernels.
function(add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;OPTIONS")
  add_library(${name} OBJECT ${part_SOURCES})
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE core_settings)
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE "$<$<CONFIG:Release>:${part_OPTIONS}>")
  endif()
  target_sources(_core PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

add_library(core_settings INTERFACE)
target_link_libraries(core_settings INTERFACE sacpp::sacpp pybind11::module)
target_compile_definitions(core_settings INTERFACE
  SACPP_KERNELS_AT_RUN_TIME
  EIGEN_MAX_ALIGN_BYTES=64 EIGEN_MAX_STATIC_ALIGN_BYTES=16  # The kernels load whole cache lines.
  SACPP_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  "SACPP_HAS_BASELINE=$<IN_LIST:baseline,${SACPP_VARIANTS}>"
  "SACPP_HAS_V3=$<IN_LIST:v3,${SACPP_VARIANTS}>"
  "SACPP_HAS_V4=$<IN_LIST:v4,${SACPP_VARIANTS}>")
target_compile_options(core_settings INTERFACE ${common_flags})

pybind11_add_module(_core NO_EXTRAS)
target_link_libraries(_core PRIVATE core_settings)
# The loops over rows need the vectoriser, which GCC at -O2 keeps from loops of unknown length.
add_part(_core_main SOURCES bases.cpp callbacks.cpp estimators.cpp
  OPTIONS -O2 $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
add_part(_core_fields SOURCES built_in_fields.cpp OPTIONS -O3)
# The solvers spend their time in the kernels and in the loops of the built-in fields. They come
# last, since the linker keeps the first copy of an inline function.
add_part(_core_solvers SOURCES module.cpp roots.cpp theory.cpp OPTIONS -O1)
install(TARGETS _core LIBRARY DESTINATION sacpp)

foreach(variant IN LISTS SACPP_VARIANTS)
  set(target _kernels_${variant})
  pybind11_add_module(${target} NO_EXTRAS kernels/kernels.cpp)
  target_link_libraries(${target} PRIVATE sacpp::sacpp)
  target_compile_definitions(${target} PRIVATE
    EIGEN_USE_AVX512_GEMM_KERNELS=0  # It takes longer to compile than all our kernels together.
    EIGEN_USE_AVX512_TRSM_KERNELS=0  # Slow to compile, and not used.
    SACPP_INIT=PyInit_${target}
    SACPP_NAME="${target}")
  target_compile_options(${target} PRIVATE ${common_flags} ${${variant}_flags})
  install(TARGETS ${target} LIBRARY DESTINATION sacpp)
endforeach()
