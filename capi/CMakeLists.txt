file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sbx_capi OBJECT ${sources})
set_target_properties(sbx_capi PROPERTIES UNITY_BUILD ${SBX_UNITY})
target_include_directories(sbx_capi PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(sbx_capi PRIVATE SBX_VERSION="${PROJECT_VERSION}")
target_link_libraries(sbx_capi PRIVATE sbx_runtime)
sbx_optimise_lightly(sbx_capi)

# Both libraries hold every layer's objects, so that libsandbox.a needs no other archive of ours.
get_property(layers GLOBAL PROPERTY SBX_LAYERS)
set(objects $<TARGET_OBJECTS:sbx_capi>)
foreach(layer IN LISTS layers)
  list(APPEND objects $<TARGET_OBJECTS:${layer}>)
endforeach()
set(system_libraries PkgConfig::libuv PkgConfig::libseccomp PkgConfig::libzstd PkgConfig::libxxhash
                     PkgConfig::sqlite3 PkgConfig::re2 OpenSSL::SSL OpenSSL::Crypto Threads::Threads
                     ${CMAKE_DL_LIBS} ${SBX_LINKED_LIBRARIES})

add_library(sandbox SHARED ${objects})
add_library(sandbox_static STATIC ${objects})
foreach(library IN ITEMS sandbox sandbox_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME sandbox LINKER_LANGUAGE CXX)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
  add_dependencies(${library} sbx_capi ${layers})
endforeach()

# It is never unloaded, because a name look-up may outlive its runtime.
set(symbols ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
set_target_properties(sandbox PROPERTIES SOVERSION 1 VERSION 1.0.0 LINK_DEPENDS ${symbols})
target_link_options(sandbox PRIVATE LINKER:--version-script=${symbols},-z,nodelete)

include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)
