add_subdirectory(unit)
add_subdirectory(clients)
add_subdirectory(bench)

add_executable(lockbroker-no-quiet faults/no_quiet_period.cc)
target_link_libraries(lockbroker-no-quiet PRIVATE lockbroker_main)
