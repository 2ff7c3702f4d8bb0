# A build step of sbx_embed. The hash makes the source change with the file: a compiler cache cannot
# see what the assembler includes.
file(SHA256 ${file} hash)
configure_file(${CMAKE_CURRENT_LIST_DIR}/embedded.cpp.in ${source} @ONLY)
file(TOUCH ${source})
