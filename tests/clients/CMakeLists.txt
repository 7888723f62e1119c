add_executable(conformance_driver drivers/cpp/driver.cc)
target_link_libraries(conformance_driver PRIVATE lockbroker::client)

set(cpp_tests ${PROJECT_SOURCE_DIR}/client/cpp/tests)
add_executable(client_test
  ${cpp_tests}/beacon_test.cc ${cpp_tests}/live_test.cc ${cpp_tests}/session_test.cc)
target_link_libraries(client_test
  PRIVATE unit_main lockbroker::client lockbroker_proto absl::flat_hash_map)
add_test(NAME client COMMAND client_test)
