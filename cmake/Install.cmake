# What `cmake --install` puts down: the libraries, the headers, the CMake package, pkg-config's file,
# and the helper with its AppArmor profile. The wheel's own are in bindings/python.
if(SKBUILD)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sandbox)
set(generated ${PROJECT_BINARY_DIR}/package)

install(TARGETS sandbox EXPORT sandbox INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT sandbox NAMESPACE sandbox:: FILE sandbox-targets.cmake DESTINATION ${package_dir})
install(FILES $<TARGET_FILE:sandbox_static> DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/sandbox DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libsandbox)
install(PROGRAMS $<TARGET_FILE:sbx_helper> DESTINATION ${CMAKE_INSTALL_LIBEXECDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/packaging/apparmor
        DESTINATION ${CMAKE_INSTALL_DATADIR}/libsandbox)

# What a program that links libsandbox.a must link after it.
set(static_libraries -luv -lseccomp -lzstd -lxxhash -lsqlite3 -lre2 -lssl -lcrypto -lstdc++ -lm -pthread)
list(JOIN static_libraries " " static_flags)

configure_package_config_file(
  ${CMAKE_CURRENT_LIST_DIR}/sandbox-config.cmake.in ${generated}/sandbox-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
# The ABI only grows, so any later release serves.
write_basic_package_version_file(${generated}/sandbox-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/sandbox-config.cmake ${generated}/sandbox-config-version.cmake
        DESTINATION ${package_dir})

# Paths are relative to the file itself, so `cmake --install --prefix` and moving the tree work.
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/libsandbox.pc.in ${generated}/libsandbox.pc @ONLY)
install(FILES ${generated}/libsandbox.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
