# A command passes through many small functions in several libraries.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
  add_compile_options(-O3 -fno-plt)
endif()

add_subdirectory(base)
add_subdirectory(config)
add_subdirectory(redis)
add_subdirectory(store)
add_subdirectory(insight)
add_subdirectory(core)
add_subdirectory(api)
add_subdirectory(ops)

add_library(lockbroker_main OBJECT command_line.cc daemon.cc ops/heap.cc main.cc)
target_link_libraries(lockbroker_main PUBLIC lockbroker_api lockbroker_ops lockbroker_usage)
target_compile_definitions(lockbroker_main PRIVATE LOCKBROKER_VERSION="${PROJECT_VERSION}")

# Much of what one thread allocates the other frees, which tcmalloc does cheaply. Sanitizers bring
# their own allocators.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  find_library(TCMALLOC tcmalloc_minimal REQUIRED)
  set_source_files_properties(ops/heap.cc PROPERTIES COMPILE_DEFINITIONS LOCKBROKER_TCMALLOC)
  target_link_libraries(lockbroker_main PUBLIC -Wl,--push-state,--no-as-needed ${TCMALLOC} -Wl,--pop-state)
endif()

add_executable(lockbroker)
target_link_libraries(lockbroker PRIVATE lockbroker_main)
