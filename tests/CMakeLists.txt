add_library(sbx_test_support STATIC support/main.cpp)
target_include_directories(sbx_test_support PUBLIC .)
target_link_libraries(sbx_test_support PUBLIC sbx_base)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
