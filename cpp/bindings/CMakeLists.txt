set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(every_variant baseline v3 v4)
else()
  set(every_variant baseline)
endif()
set(SACPP_VARIANTS "${every_variant}" CACHE STRING "The instruction-set builds to make")

if(MSVC)
  set(common_flags /bigobj)
  set(v3_flags /arch:AVX2)
  set(v4_flags /arch:AVX512)
else()
  set(common_flags -fno-math-errno -fno-trapping-math)
  set(v3_flags -mavx2 -mfma -mbmi -mbmi2)
  set(v4_flags ${v3_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()

# Each variant is a whole module: in one binary they would share inline functions, and the
# baseline would end up calling AVX code.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(variant IN LISTS SACPP_VARIANTS)
  set(target _core_${variant})
  pybind11_add_module(${target} NO_EXTRAS ${sources})
  target_link_libraries(${target} PRIVATE sacpp::sacpp)
  target_precompile_headers(${target} PRIVATE <pybind11/eigen.h> <pybind11/stl.h> <filesystem> <future> <random>)
  target_compile_definitions(${target} PRIVATE
    EIGEN_USE_AVX512_TRSM_KERNELS=0  # Slow to compile, and no solve here is hot.
    SACPP_MODULE=${target}
    SACPP_VARIANT="${variant}"
    SACPP_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  target_compile_options(${target} PRIVATE ${common_flags} ${${variant}_flags})
  install(TARGETS ${target} LIBRARY DESTINATION sacpp)
endforeach()

pybind11_add_module(_cpu NO_EXTRAS cpu/cpu.cpp)
target_compile_features(_cpu PRIVATE cxx_std_17)
target_compile_definitions(_cpu PRIVATE
  "SACPP_HAS_BASELINE=$<IN_LIST:baseline,${SACPP_VARIANTS}>"
  "SACPP_HAS_V3=$<IN_LIST:v3,${SACPP_VARIANTS}>"
  "SACPP_HAS_V4=$<IN_LIST:v4,${SACPP_VARIANTS}>")
install(TARGETS _cpu LIBRARY DESTINATION sacpp)

# Its hot loops are Eigen's own, which need no more than this, and it is slow to compile.
if(NOT MSVC)
  set_source_files_properties(roots.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
endif()
