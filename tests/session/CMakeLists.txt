sbx_test(session sbx_session)
sbx_fuzzer(frames sbx_session)
