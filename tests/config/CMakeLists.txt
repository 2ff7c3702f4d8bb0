sbx_test(config sbx_config)
