find_package(Catch2 2 REQUIRED)

add_library(unit_main STATIC main.cc)
target_link_libraries(unit_main PUBLIC Catch2::Catch2)
target_include_directories(unit_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(unit_main PUBLIC LOCKBROKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test code gains nothing from the optimiser, and builds far faster without it.
target_compile_options(unit_main PUBLIC -O0)

# One program, `folder`_test, from the sources in `folder` and the libraries that follow.
function(add_unit_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE unit_main ${ARGN})
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endfunction()

add_unit_test(config lockbroker_config)
add_unit_test(redis lockbroker_redis)
add_unit_test(store lockbroker_core)
add_unit_test(insight lockbroker_insight)
add_unit_test(core lockbroker_core)
add_unit_test(api lockbroker_api)
add_unit_test(ops lockbroker_ops)
add_unit_test(cli lockctl_lib)
