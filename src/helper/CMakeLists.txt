# Static, so that it runs in any root and has few pages to copy when it forks. It is built from the
# few sources that it needs, and so links none of the library's dependencies.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN ITEMS base/fd base/forks base/processes base/result base/text wire/channel
                        isolation/cgroups isolation/lockdown isolation/mount_calls
                        isolation/mounts isolation/overlay isolation/veth)
  list(APPEND sources ../${source}.cpp)
endforeach()

add_executable(sbx_helper ${sources})
set_target_properties(sbx_helper PROPERTIES OUTPUT_NAME statesandbox-helper
                                            UNITY_BUILD ${SBX_UNITY} SBX_UNSANITIZED ON)
target_include_directories(sbx_helper PRIVATE ..)
target_link_libraries(sbx_helper PRIVATE Threads::Threads)
target_compile_options(sbx_helper PRIVATE ${SBX_HELPER_FLAGS})
target_link_options(sbx_helper PRIVATE -static-pie -s ${SBX_HELPER_FLAGS})
if(SBX_TEST_SWITCHES)
  target_compile_definitions(sbx_helper PRIVATE SBX_TEST_SWITCHES)
endif()

sbx_embed(sbx_link helper ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/statesandbox-helper sbx_helper)
