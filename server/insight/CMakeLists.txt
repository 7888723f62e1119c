add_library(lockbroker_insight STATIC
  board.cc cycles.cc deadlocks.cc fleet.cc history.cc insight.cc judge.cc recorder.cc
  records.cc tally.cc)
target_link_libraries(lockbroker_insight PUBLIC lockbroker_store)
set_source_files_properties(fleet.cc PROPERTIES
  COMPILE_DEFINITIONS LOCKBROKER_VERSION="${PROJECT_VERSION}")
