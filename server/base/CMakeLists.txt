add_library(lockbroker_base STATIC asio.cc loop.cc)
target_include_directories(lockbroker_base PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(lockbroker_base PUBLIC ASIO_SEPARATE_COMPILATION ASIO_NO_DEPRECATED)
target_link_libraries(lockbroker_base PUBLIC
  Threads::Threads OpenSSL::SSL OpenSSL::Crypto spdlog::spdlog
  absl::flat_hash_map absl::btree absl::strings)
