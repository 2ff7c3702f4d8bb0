sbx_test(image sbx_image)
sbx_fuzzer(layer sbx_image)
sbx_fuzzer(documents sbx_image)
