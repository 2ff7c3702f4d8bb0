sbx_test(store sbx_store)
target_compile_definitions(test_store PRIVATE SBX_STORE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
sbx_fuzzer(listing sbx_store)
sbx_fuzzer(bundle sbx_store)
