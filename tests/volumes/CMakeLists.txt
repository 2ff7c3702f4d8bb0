sbx_test(volumes sbx_volumes)
