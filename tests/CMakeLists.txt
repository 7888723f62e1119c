add_subdirectory(unit)
add_subdirectory(clients)
add_subdirectory(bench)

add_executable(lockbroker-no-quiet faults/no_quiet_period.cc)
target_link_libraries(lockbroker-no-quiet PRIVATE lockbroker_main)

add_library(skewed_clock MODULE faults/skewed_clock.cc)
set_target_properties(skewed_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_options(skewed_clock PRIVATE -fno-sanitize=all)
target_link_options(skewed_clock PRIVATE -fno-sanitize=all)
