# Somebody else's project, which knows only the installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(lockbroker REQUIRED)
add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE lockbroker::client)
