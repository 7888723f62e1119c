add_subdirectory(unit)
add_subdirectory(clients)
add_subdirectory(bench)
