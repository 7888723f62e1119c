find_package(CLI11 REQUIRED)

add_library(lockctl_lib STATIC
  arguments.cc broker.cc cache.cc duration.cc job.cc keeper.cc processes.cc render.cc
  report.cc run.cc spelling.cc text.cc top.cc verbs.cc waiting.cc)
target_include_directories(lockctl_lib PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(lockctl_lib PRIVATE LOCKBROKER_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and the optimiser would take most of the time to build it.
target_compile_options(lockctl_lib PRIVATE -Og)
target_link_libraries(lockctl_lib
  PUBLIC lockbroker::client lockbroker_proto
  PRIVATE absl::flat_hash_map absl::strings CLI11::CLI11 lockbroker_health_proto)

add_executable(lockctl main.cc)
target_link_libraries(lockctl PRIVATE lockctl_lib)
