set(drivers ${CMAKE_CURRENT_LIST_DIR}/drivers)
sbx_embed(sbx_session shell_driver ${drivers}/shell.bash)
sbx_embed(sbx_session javascript_driver ${drivers}/javascript.js)

file(GLOB notebook CONFIGURE_DEPENDS ${drivers}/notebook/*.py)
set(bundle ${PROJECT_BINARY_DIR}/embedded/python_driver.txt)
add_custom_command(OUTPUT ${bundle} DEPENDS ${drivers}/python.py ${notebook} ${drivers}/bundle.cmake
                   COMMAND ${CMAKE_COMMAND} -Dbundle=${bundle} -P ${drivers}/bundle.cmake)
sbx_embed(sbx_session python_driver ${bundle})
