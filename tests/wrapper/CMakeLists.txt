sbx_test(wrapper sandbox)
