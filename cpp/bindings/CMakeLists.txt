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
  set(core_flags $<$<CONFIG:Release>:-O2>)
  set(v3_flags -mavx2 -mfma -mbmi -mbmi2)
  set(v4_flags ${v3_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()

# Everything but the kernels is built once, for the baseline processor.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE sacpp::sacpp)
target_precompile_headers(_core PRIVATE <pybind11/eigen.h> <pybind11/stl.h> <filesystem> <future> <random>)
target_compile_definitions(_core PRIVATE
  SACPP_KERNELS_AT_RUN_TIME
  SACPP_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  "SACPP_HAS_BASELINE=$<IN_LIST:baseline,${SACPP_VARIANTS}>"
  "SACPP_HAS_V3=$<IN_LIST:v3,${SACPP_VARIANTS}>"
  "SACPP_HAS_V4=$<IN_LIST:v4,${SACPP_VARIANTS}>")
target_compile_options(_core PRIVATE ${common_flags} ${core_flags})
if(NOT MSVC)
  # The loops over rows need the vectoriser.
  set_source_files_properties(estimators.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
  # The built-in fields' loops need the vectoriser, which GCC leaves off after a header that was
  # precompiled without it. The solvers spend their time in those loops and in the kernels.
  set_source_files_properties(built_in_fields.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
  set_source_files_properties(roots.cpp theory.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
endif()
install(TARGETS _core LIBRARY DESTINATION sacpp)

foreach(variant IN LISTS SACPP_VARIANTS)
  set(target _kernels_${variant})
  pybind11_add_module(${target} NO_EXTRAS kernels/kernels.cpp)
  target_link_libraries(${target} PRIVATE sacpp::sacpp)
  target_compile_definitions(${target} PRIVATE
    EIGEN_USE_AVX512_TRSM_KERNELS=0  # Slow to compile, and not used.
    SACPP_INIT=PyInit_${target}
    SACPP_NAME="${target}")
  target_compile_options(${target} PRIVATE ${common_flags} ${${variant}_flags})
  install(TARGETS ${target} LIBRARY DESTINATION sacpp)
endforeach()
