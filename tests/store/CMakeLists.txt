sbx_test(store sbx_store)
sbx_fuzzer(listing sbx_store)
sbx_fuzzer(bundle sbx_store)
