# A user's project, built against an installed libsandbox.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

find_package(sandbox 0.1 REQUIRED)

add_executable(shared main.c)
target_link_libraries(shared PRIVATE sandbox::sandbox)
add_executable(static main.c)
target_link_libraries(static PRIVATE sandbox::static)
