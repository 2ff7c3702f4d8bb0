sbx_test(link sbx_link)
