sbx_test(base)
