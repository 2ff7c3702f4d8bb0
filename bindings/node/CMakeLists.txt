# The Node addon, lib/statesandbox.node. It uses Node-API and libuv, whose ABIs both hold across
# Node's releases.
find_path(SBX_NODE_API_INCLUDE node_api.h
          HINTS ${PROJECT_SOURCE_DIR}/node_modules/node-api-headers/include PATH_SUFFIXES node)
if(NOT SBX_NODE_API_INCLUDE)
  message(FATAL_ERROR "The Node addon needs the Node-API headers. In ${PROJECT_SOURCE_DIR}, run:\n"
                      "  npm ci --ignore-scripts\n")
endif()

add_library(statesandbox_node MODULE addon/exports.cpp addon/jobs.cpp addon/pump.cpp
                                     addon/records.cpp addon/value.cpp)
set_target_properties(statesandbox_node PROPERTIES OUTPUT_NAME statesandbox PREFIX "" SUFFIX .node
                                                   UNITY_BUILD ${SBX_UNITY})
target_compile_definitions(statesandbox_node PRIVATE NAPI_VERSION=8)
target_include_directories(statesandbox_node SYSTEM PRIVATE ${SBX_NODE_API_INCLUDE})
target_link_libraries(statesandbox_node PRIVATE sandbox_static PkgConfig::libuv)
# Node unloads an addon when the worker that loaded it ends, but a name look-up may outlive its
# runtime.
target_link_options(statesandbox_node PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
