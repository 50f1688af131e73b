# Installs the headers and the CMake package. In a wheel they lie inside the Python package.
include(CMakePackageConfigHelpers)

if(SKBUILD)
  set(root sacpp/)
else()
  set(root "")
endif()
set(package_dir ${root}share/cmake/sacpp)
set(version_file ${PROJECT_BINARY_DIR}/sacppConfigVersion.cmake)

# Programs written for an earlier release keep working, so their `find_package` must too.
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(DIRECTORY cpp/include/ DESTINATION ${root}include)
install(TARGETS sacpp EXPORT sacppTargets INCLUDES DESTINATION ${root}include)
install(EXPORT sacppTargets NAMESPACE sacpp:: DESTINATION ${package_dir})
install(FILES cmake/sacppConfig.cmake ${version_file} DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${root}share/licenses/sacpp)
