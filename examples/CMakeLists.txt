add_executable(example_build_and_test build_and_test.c)
target_compile_options(example_build_and_test PRIVATE -pedantic)
set_target_properties(example_build_and_test PROPERTIES C_EXTENSIONS OFF)
target_link_libraries(example_build_and_test PRIVATE sandbox)

add_test(NAME example_build_and_test COMMAND example_build_and_test)
set_tests_properties(example_build_and_test PROPERTIES
                     ENVIRONMENT STATESANDBOX_HOME=${CMAKE_CURRENT_BINARY_DIR}/state)
