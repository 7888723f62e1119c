find_package(yaml-cpp REQUIRED)

add_library(lockbroker_config STATIC
  describe.cc files.cc java_properties.cc keys.cc layout.cc load.cc profiles.cc properties.cc
  property.cc redis.cc sources.cc unseen.cc values.cc yaml.cc)
target_include_directories(lockbroker_config PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(lockbroker_config PRIVATE yaml-cpp absl::strings lockbroker_usage)
