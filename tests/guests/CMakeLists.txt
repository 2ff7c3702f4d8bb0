# Static, so that they run in any root, and under a filter that no sanitizer would survive.
foreach(name IN ITEMS attempt flood liar)
  add_executable(guest_${name} ${name}.c)
  set_target_properties(guest_${name} PROPERTIES SBX_UNSANITIZED ON)
  target_compile_definitions(guest_${name} PRIVATE _GNU_SOURCE)
  target_link_options(guest_${name} PRIVATE -static -pthread)
endforeach()

# These two run on the host: a program that embeds the library, and a host made worse for it.
add_executable(host_embedder embedder.c)
target_link_libraries(host_embedder PRIVATE sandbox)
add_executable(host_hobbler hobbler.c)
set_target_properties(host_hobbler PROPERTIES SBX_UNSANITIZED ON)
target_compile_definitions(host_hobbler PRIVATE _GNU_SOURCE)

set(image ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/guest_image.tar)
add_custom_command(OUTPUT ${image} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/image.sh ${image}
                   DEPENDS image.sh)

add_custom_target(guests DEPENDS guest_attempt guest_flood guest_liar host_embedder host_hobbler
                                 ${image})
