sbx_test(control sbx_control)
sbx_fuzzer(policy sbx_control)
