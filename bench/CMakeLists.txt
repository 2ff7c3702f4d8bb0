# Each suites/<name>.cpp is the program bench_<name>.
add_custom_target(benchmarks)
file(GLOB suites CONFIGURE_DEPENDS suites/*.cpp)
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  add_executable(bench_${name} ${suite})
  target_include_directories(bench_${name} PRIVATE .)
  # The layers are there for a suite that times one by itself.
  target_link_libraries(bench_${name} PRIVATE sandbox sbx_runtime)
  add_dependencies(benchmarks bench_${name})
endforeach()
