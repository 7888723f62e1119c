find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

add_library(lockbroker_api STATIC
  access.cc beacon.cc cache_commands.cc call.cc commands.cc connections.cc events.cc hold_ids.cc listener.cc
  insights.cc memory_guard.cc methods.cc request_call.cc server.cc session.cc session_call.cc wire.cc)
target_link_libraries(lockbroker_api PUBLIC
  lockbroker_core lockbroker_config lockbroker_proto lockbroker_health_proto ${GRPC_REFLECTION})
set_source_files_properties(methods.cc PROPERTIES
  COMPILE_DEFINITIONS LOCKBROKER_VERSION="${PROJECT_VERSION}")
