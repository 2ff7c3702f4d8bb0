sbx_test(containment sandbox sbx_link)
add_dependencies(test_containment guests)
