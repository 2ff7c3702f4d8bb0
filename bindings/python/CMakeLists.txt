# Leaves an importable package, with the applications, in <build directory>/python/statesandbox.
if(NOT TARGET sandbox_static)
  return()
endif()

find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir ERROR_QUIET
                OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED HINTS ${pybind11_hint})

set(package ${PROJECT_BINARY_DIR}/python/statesandbox)

Python_add_library(statesandbox_native MODULE WITH_SOABI native.cpp)
set_target_properties(statesandbox_native PROPERTIES OUTPUT_NAME _native
                                                     LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(statesandbox_native PRIVATE sandbox_static pybind11::headers)
# The process may also load libsandbox.so, perhaps of another version: keep our copy to ourselves.
target_link_options(statesandbox_native PRIVATE LINKER:--exclude-libs,ALL)

add_custom_target(statesandbox_python ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/statesandbox
          ${PROJECT_SOURCE_DIR}/apps/statesandbox ${package}
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/packaging/apparmor ${package}/host/apparmor
  COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:sbx_helper> ${package}/host)
add_dependencies(statesandbox_python statesandbox_native)

if(SKBUILD)
  install(TARGETS statesandbox_native LIBRARY DESTINATION statesandbox COMPONENT python)
  # For `statesandbox host install`.
  install(PROGRAMS $<TARGET_FILE:sbx_helper> DESTINATION statesandbox/host COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/packaging/apparmor DESTINATION statesandbox/host
          COMPONENT python)
endif()
