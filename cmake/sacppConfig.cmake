include(CMakeFindDependencyMacro)
find_dependency(Threads)
# The program supplies Eigen: as a target of its own, or as an installed package.
if(NOT TARGET Eigen3::Eigen)
  find_dependency(Eigen3 NO_MODULE)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/sacppTargets.cmake")
