pkg_check_modules(bench_hiredis REQUIRED IMPORTED_TARGET hiredis)

add_executable(delay_proxy cpp/delay_proxy.cc)

add_executable(bench_worker cpp/worker.cc cpp/run.cc cpp/direct.cc)
target_include_directories(bench_worker PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_worker PRIVATE lockbroker::client PkgConfig::bench_hiredis)
