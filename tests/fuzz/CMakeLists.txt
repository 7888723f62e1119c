# A project of its own, built by run.sh with Clang, from only the sources that each fuzzer reaches.
cmake_minimum_required(VERSION 3.25)
project(lockbroker_fuzz LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET top NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

find_package(absl REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS ${sanitizers})
add_link_options(${sanitizers})
include_directories(${top})
link_libraries(absl::strings)

file(GLOB config_sources CONFIGURE_DEPENDS ${top}/server/config/*.cc)
list(FILTER config_sources EXCLUDE REGEX "/files.cc$")
add_executable(config config.cc ${config_sources} ${top}/usage/duration.cc ${top}/usage/spelling.cc)
target_link_libraries(config PRIVATE yaml-cpp)

add_executable(token token.cc ${top}/server/core/token.cc)

set(messages ${PROJECT_BINARY_DIR}/lockbroker/v1/broker.pb)
add_custom_command(
  OUTPUT ${messages}.cc ${messages}.h
  COMMAND protobuf::protoc -I ${top}/proto --cpp_out=${PROJECT_BINARY_DIR} lockbroker/v1/broker.proto
  DEPENDS ${top}/proto/lockbroker/v1/broker.proto)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${top}/server/core/*.cc)
add_executable(session
  session.cc ${messages}.cc ${core_sources}
  ${top}/server/api/cache_commands.cc ${top}/server/api/commands.cc
  ${top}/server/api/events.cc ${top}/server/api/hold_ids.cc ${top}/server/api/session.cc
  ${top}/server/insight/recorder.cc ${top}/server/insight/records.cc ${top}/server/insight/tally.cc
  ${top}/server/store/ids.cc ${top}/server/store/quiet_period.cc)
target_include_directories(session SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(session PRIVATE
  absl::btree absl::flat_hash_map OpenSSL::Crypto protobuf::libprotobuf spdlog::spdlog)
