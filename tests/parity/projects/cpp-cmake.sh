# shellcheck shell=bash
# expect: 100% tests passed, 0 tests failed out of 1
mkdir dep app
echo 'int twice(int n) { return 2 * n; }' >dep/twice.cpp
cat >dep/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(twice CXX)
add_library(twice twice.cpp)
install(TARGETS twice EXPORT twice-config)
install(EXPORT twice-config DESTINATION lib/cmake/twice)
END
cat >app/main.cpp <<'END'
#include <future>
int twice(int n);
int main() { return std::async(std::launch::async, twice, 21).get() != 42; }
END
cat >app/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(app CXX)
find_package(twice REQUIRED)
find_package(Threads REQUIRED)
add_executable(app main.cpp)
target_link_libraries(app twice Threads::Threads)
enable_testing()
add_test(NAME app COMMAND app)
END
cmake -S dep -B dep/build -DCMAKE_INSTALL_PREFIX="$HOME/.local"
cmake --build dep/build --target install
cmake -S app -B app/build -G Ninja -DCMAKE_PREFIX_PATH="$HOME/.local"
cmake --build app/build
ctest --test-dir app/build
