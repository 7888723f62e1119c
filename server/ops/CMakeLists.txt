find_package(prometheus-cpp REQUIRED)

add_library(lockbroker_ops STATIC
  dev_redis.cc library_log.cc log_line.cc logging.cc management.cc memory_limit.cc
  metrics.cc socket_claim.cc)
target_link_libraries(lockbroker_ops PUBLIC lockbroker_base PRIVATE prometheus-cpp::core PkgConfig::grpcpp protobuf::libprotobuf)
target_compile_definitions(lockbroker_ops PRIVATE LOCKBROKER_VERSION="${PROJECT_VERSION}")
if(grpcpp_VERSION VERSION_GREATER_EQUAL 1.65)
  target_compile_definitions(lockbroker_ops PRIVATE LOCKBROKER_GRPC_LOGS_WITH_ABSEIL)
  target_link_libraries(lockbroker_ops PRIVATE absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()
