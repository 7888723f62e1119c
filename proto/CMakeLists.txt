find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)

# A static library of the messages and stubs of `root`/`stem`.proto.
function(add_proto_library target root stem)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(sources ${out}/${stem}.pb.cc ${out}/${stem}.grpc.pb.cc)
  add_custom_command(
    OUTPUT ${sources} ${out}/${stem}.pb.h ${out}/${stem}.grpc.pb.h
    COMMAND protobuf::protoc -I ${root} --cpp_out=${out} --grpc_out=${out}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${root}/${stem}.proto
    DEPENDS ${root}/${stem}.proto)
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC PkgConfig::grpcpp protobuf::libprotobuf)
endfunction()

add_proto_library(lockbroker_proto ${CMAKE_CURRENT_SOURCE_DIR} lockbroker/v1/broker)
add_proto_library(lockbroker_health_proto ${GRPC_PROTO_DIR} grpc/health/v1/health)

# Under TSan, Protobuf's headers give maps a layout that the installed library does not have.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize=thread")
  target_compile_options(lockbroker_proto PUBLIC -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()
