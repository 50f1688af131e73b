cmake_minimum_required(VERSION 3.18...4.0)
project(sacpp VERSION 0.2.0 LANGUAGES CXX)

if(SKBUILD)
  # The build requirement eigency carries Eigen's headers.
  find_path(SACPP_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigency/eigen eigency NO_CMAKE_SYSTEM_PATH NO_CACHE REQUIRED)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${SACPP_EIGEN_DIR})
elseif(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 REQUIRED NO_MODULE)
endif()
find_package(Threads REQUIRED)

add_library(sacpp INTERFACE)
add_library(sacpp::sacpp ALIAS sacpp)
target_include_directories(sacpp INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cpp/include>)
target_compile_features(sacpp INTERFACE cxx_std_17)
target_link_libraries(sacpp INTERFACE Eigen3::Eigen Threads::Threads)

if(SKBUILD)
  add_subdirectory(cpp/bindings)
endif()

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(SACPP_INSTALL "Install sacpp's headers and CMake package" ${top_level})
if(SACPP_INSTALL)
  include(cmake/install.cmake)
endif()
