sbx_test(wire sbx_wire)
sbx_fuzzer(wire sbx_wire)
