# A build step: writes python.py to the file `bundle`, and then the name and the text of each module
# in notebook/. Form feeds go between them, since CMake cannot write a NUL.
string(ASCII 12 separator)
file(READ ${CMAKE_CURRENT_LIST_DIR}/python.py text)
file(GLOB modules ${CMAKE_CURRENT_LIST_DIR}/notebook/*.py)
foreach(module IN LISTS modules)
  get_filename_component(name ${module} NAME_WE)
  file(READ ${module} source)
  string(APPEND text "${separator}${name}${separator}${source}")
endforeach()
file(WRITE ${bundle} "${text}")
