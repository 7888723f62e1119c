file(GLOB scripts CONFIGURE_DEPENDS scripts/*.lua scripts/header.def)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/scripts.cc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -DDIRECTORY=${CMAKE_CURRENT_SOURCE_DIR}/scripts
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${scripts} embed.cmake)

add_library(lockbroker_store STATIC
  ${embedded} ballot.cc batch.cc belief.cc cache_drops.cc cache_master.cc
  deployment.cc dispatcher.cc failure.cc gate.cc
  gate_check.cc gates.cc handover.cc hold_index.cc ids.cc layout.cc long_holds.cc master_info.cc
  pager.cc quiet_period.cc redialler.cc redis_cache.cc redis_locks.cc redlock.cc register_sweeper.cc
  scan.cc script_call.cc slot_moves.cc storage.cc unconfirmed_grants.cc)
target_link_libraries(lockbroker_store PUBLIC lockbroker_base lockbroker_redis)
