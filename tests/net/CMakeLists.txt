sbx_test(net sbx_net)
sbx_fuzzer(dns sbx_net)
sbx_fuzzer(client_hello sbx_net)
sbx_fuzzer(http_host sbx_net)
