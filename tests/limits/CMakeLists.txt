sbx_test(limits sandbox sbx_link)
add_dependencies(test_limits guests)
