set(drivers ${CMAKE_CURRENT_LIST_DIR}/session/drivers)
sbx_embed(sbx_exec shell_driver ${drivers}/shell.bash)
sbx_embed(sbx_exec python_driver ${drivers}/python.py)
sbx_embed(sbx_exec javascript_driver ${drivers}/javascript.js)
