add_library(lockbroker_usage STATIC
  command.cc completion.cc duration.cc help.cc manual.cc parse.cc scan.cc spelling.cc)
target_include_directories(lockbroker_usage PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(lockbroker_usage PRIVATE LOCKBROKER_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and the optimiser would take most of the time to build it.
target_compile_options(lockbroker_usage PRIVATE -Og)
target_link_libraries(lockbroker_usage PRIVATE absl::strings)
