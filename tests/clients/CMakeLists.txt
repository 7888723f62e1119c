add_executable(conformance_driver drivers/cpp/driver.cc)
target_link_libraries(conformance_driver PRIVATE lockbroker::client)
