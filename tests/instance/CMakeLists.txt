sbx_test(instance sbx_instance)
