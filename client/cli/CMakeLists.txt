add_library(lockctl_lib STATIC
  arguments.cc broker.cc cache.cc duration.cc fleet_tables.cc grammar.cc invocation.cc job.cc
  json.cc keeper.cc loader.cc lock_tables.cc options.cc phrases.cc processes.cc report.cc run.cc
  text.cc top.cc verbs.cc waiting.cc)
target_include_directories(lockctl_lib PUBLIC ${PROJECT_SOURCE_DIR})
# Nothing here is hot, and the optimiser would take most of the time to build it.
target_compile_options(lockctl_lib PRIVATE -Og)
target_link_libraries(lockctl_lib
  PUBLIC lockbroker::client lockbroker_proto lockbroker_usage
  PRIVATE absl::flat_hash_map absl::strings lockbroker_health_proto)

add_executable(lockctl main.cc)
target_link_libraries(lockctl PRIVATE lockctl_lib)
