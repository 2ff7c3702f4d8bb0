# The settings that every target shares, and the functions that declare targets.
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The tests also run from copies of the build folder.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fstack-protector-strong
                    -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's own operator+.
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC otherwise spends a tenth of its time collecting its own garbage.
  add_compile_options(--param=ggc-min-heapsize=400000)
endif()
add_link_options(LINKER:--gc-sections,-z,relro,-z,now)
if(SBX_TEST_SWITCHES)
  add_compile_definitions(SBX_TEST_SWITCHES)
endif()
if(SBX_WERROR)
  add_compile_options(-Werror)
endif()
if(SBX_SANITIZE)
  # The helper is static and forks into namespaces, which no sanitizer supports: it opts out.
  set(sanitized "$<NOT:$<BOOL:$<TARGET_PROPERTY:SBX_UNSANITIZED>>>")
  add_compile_options("$<${sanitized}:-fsanitize=${SBX_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options("$<${sanitized}:-fsanitize=${SBX_SANITIZE}>")
  if(SBX_FUZZ)
    add_compile_options("$<${sanitized}:-fsanitize=fuzzer-no-link>")
  endif()
endif()

# For code that mostly arranges system calls. It then compiles in two thirds of the time.
function(sbx_optimise_lightly)
  foreach(target IN LISTS ARGN)
    # With less inlining GCC takes the empty state of a variant for an uninitialised one.
    target_compile_options(${target} PRIVATE
      "$<$<CONFIG:Release>:-O1;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>>")
  endforeach()
endfunction()

# The static library sbx_<name>, from all of src/<name>.
function(sbx_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(sbx_${name} STATIC ${sources})
  set_target_properties(sbx_${name} PROPERTIES UNITY_BUILD ${SBX_UNITY})
  target_include_directories(sbx_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(sbx_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY SBX_LAYERS sbx_${name})
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${name}/layer.cmake)
    include(${PROJECT_SOURCE_DIR}/src/${name}/layer.cmake)
  endif()
endfunction()

# Puts the bytes of `file` into `target`, as `std::string_view sbx::embedded::<name>()`. Further
# arguments are the targets that make the file.
function(sbx_embed target name file)
  set(source ${PROJECT_BINARY_DIR}/embedded/${name}.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${file} ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/embedded.cpp.in
                     COMMAND ${CMAKE_COMMAND} -Dname=${name} -Dfile=${file} -Dsource=${source}
                             -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  add_custom_target(sbx_embed_${name} DEPENDS ${source})
  add_dependencies(${target} sbx_embed_${name})
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} TARGET_DIRECTORY ${target}
                              PROPERTIES GENERATED ON SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The doctest program test_<name>, from every *_test.cpp of the calling folder.
function(sbx_test name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(test_${name} ${sources})
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ${SBX_UNITY})
  target_link_libraries(test_${name} PRIVATE sbx_test_support ${ARGN})
  # Optimising a test's own code takes far longer than it saves.
  target_compile_options(test_${name} PRIVATE -O0)
  # The suite "huge" builds trees at the limits, which takes minutes under a sanitizer.
  set(left_out "")
  if(SBX_SANITIZE)
    set(left_out --test-suite-exclude=huge)
  endif()
  add_test(NAME ${name} COMMAND test_${name} ${left_out})
  set_tests_properties(${name} PROPERTIES LABELS cpp)
  add_dependencies(cpp_tests test_${name})
endfunction()

# The libFuzzer program fuzz_<name>, from <name>_fuzz.cpp, seeded by the folder seeds/<name>.
function(sbx_fuzzer name)
  if(SBX_FUZZ)
    add_executable(fuzz_${name} ${name}_fuzz.cpp)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
    file(MAKE_DIRECTORY ${corpus})
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -max_total_time=5 ${corpus}
                                       ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
    set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
    add_dependencies(fuzzers fuzz_${name})
  else()
    # Still compiled, so that it is linted and cannot rot.
    add_library(fuzz_${name} OBJECT ${name}_fuzz.cpp)
    target_compile_options(fuzz_${name} PRIVATE -O0)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  endif()
endfunction()
