sbx_test(exec sbx_exec)
sbx_fuzzer(frames sbx_exec)
