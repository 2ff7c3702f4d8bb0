if(TARGET sandbox)
  sbx_test(wrapper sandbox)
endif()
