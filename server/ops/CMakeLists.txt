find_package(prometheus-cpp REQUIRED)

add_library(lockbroker_ops STATIC
  dev_redis.cc log_line.cc logging.cc management.cc metrics.cc socket_claim.cc)
target_link_libraries(lockbroker_ops PUBLIC lockbroker_base PRIVATE prometheus-cpp::core PkgConfig::grpcpp)
target_compile_definitions(lockbroker_ops PRIVATE LOCKBROKER_VERSION="${PROJECT_VERSION}")
