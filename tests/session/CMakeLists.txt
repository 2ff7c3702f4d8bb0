sbx_test(session sbx_exec)
sbx_fuzzer(frames sbx_exec)
