pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)

add_library(lockbroker_redis STATIC
  alarm.cc basic_topology.cc cluster.cc cluster_nodes.cc cluster_votes.cc connection.cc endpoint.cc
  keyring.cc rotation.cc
  pool.cc protocol.cc sentinel.cc sentinel_votes.cc slot.cc standing_query.cc
  subscriber.cc tls.cc topology.cc)
target_link_libraries(lockbroker_redis PUBLIC lockbroker_base lockbroker_config PkgConfig::hiredis)
