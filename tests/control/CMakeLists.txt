sbx_test(control sbx_control)
target_compile_definitions(test_control PRIVATE SBX_CONTROL_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
sbx_fuzzer(policy sbx_control)
