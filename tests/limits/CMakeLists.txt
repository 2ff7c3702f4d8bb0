sbx_test(limits sandbox sbx_limits)
add_dependencies(test_limits guests)
