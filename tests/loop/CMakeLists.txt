sbx_test(loop sbx_loop)
