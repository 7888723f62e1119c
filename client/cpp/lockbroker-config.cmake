# find_package(lockbroker) defines lockbroker::client.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(Protobuf)
find_dependency(absl)
find_dependency(PkgConfig)
pkg_check_modules(grpcpp REQUIRED QUIET IMPORTED_TARGET grpc++)

include(${CMAKE_CURRENT_LIST_DIR}/lockbroker-targets.cmake)
