sbx_test(pool sbx_pool)
