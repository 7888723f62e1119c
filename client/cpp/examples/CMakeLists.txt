# This folder is also a project of its own, which builds against an installed client.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(inventory LANGUAGES CXX)
  find_package(lockbroker REQUIRED)
endif()

add_executable(inventory inventory.cc)
target_link_libraries(inventory PRIVATE lockbroker::client)
