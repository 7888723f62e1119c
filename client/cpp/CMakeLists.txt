include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Another project may add this folder alone, and then needs none of the broker's libraries.
if(NOT PROJECT_NAME STREQUAL "lockbroker")
  find_package(Threads REQUIRED)
  find_package(Protobuf REQUIRED)
  find_package(absl REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(grpcpp REQUIRED IMPORTED_TARGET GLOBAL grpc++)
  add_subdirectory(../../proto proto EXCLUDE_FROM_ALL)
endif()

add_library(lockbroker_client STATIC
  src/beacon.cc src/cache.cc src/client.cc src/command.cc src/endpoint.cc src/identity.cc
  src/inspect.cc src/link.cc src/printable.cc src/runner.cc src/session.cc)
add_library(lockbroker::client ALIAS lockbroker_client)
set_target_properties(lockbroker_client PROPERTIES EXPORT_NAME client POSITION_INDEPENDENT_CODE ON)
target_compile_features(lockbroker_client PUBLIC cxx_std_20)
target_compile_options(lockbroker_client PRIVATE -fno-semantic-interposition)
target_include_directories(lockbroker_client
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
target_link_libraries(lockbroker_client
  PRIVATE lockbroker_proto absl::flat_hash_map absl::strings Threads::Threads)

if(NOT PROJECT_NAME STREQUAL "lockbroker")
  return()
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lockbroker)
set_target_properties(lockbroker_proto PROPERTIES EXPORT_NAME proto)
write_basic_package_version_file(lockbroker-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS lockbroker_client lockbroker_proto EXPORT lockbroker-targets COMPONENT development)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
install(EXPORT lockbroker-targets NAMESPACE lockbroker:: DESTINATION ${package_dir} COMPONENT development)
install(FILES lockbroker-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/lockbroker-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

if(LOCKBROKER_TESTS)
  add_subdirectory(examples)
endif()
