#pragma once

#include <catch2/catch.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "server/config/load.h"

namespace lockbroker::config {

using Variables = std::map<std::string, std::string>;
using Words = std::vector<std::string>;

// A temporary folder for an application.yml and the files beside it.
class Folder {
 public:
  Folder() {
    std::string pattern = std::filesystem::temp_directory_path() / "lockbroker-config-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path = pattern;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path); }

  std::string write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name, std::ios::binary) << text;
    return path / name;
  }

  Loaded load(const std::string& yaml, const Variables& environment = {}) const {
    INFO(yaml.substr(0, 1000));
    return config::load({.file = write("application.yml", yaml), .environment = environment});
  }

  Redis redis(const std::string& yaml, const Variables& environment = {}) const {
    return load(yaml, environment).settings.redis.value();
  }

  std::string host(const std::string& yaml, const Variables& environment = {}) const {
    return redis(yaml, environment).server.address.host;
  }

  // Checks that the error has all of `words`, and does not show the secret `hunter2`.
  void refuses(const std::string& yaml, const Words& words,
               const Variables& environment = {}) const {
    INFO(yaml.substr(0, 1000));
    try {
      load(yaml, environment);
      FAIL_CHECK("accepted");
    } catch (const Error& error) {
      for (const std::string& word : words) CHECK_THAT(error.what(), Catch::Contains(word));
      CHECK_THAT(error.what(), !Catch::Contains("hunter2"));
    }
  }

  std::filesystem::path path;
};

inline std::string redis_keys(const std::string& keys) {
  return "spring.data.redis: {" + keys + "}\n";
}

inline std::string broker_keys(const std::string& keys) {
  return redis_keys("host: a") + "lockbroker: {" + keys + "}\n";
}

}  // namespace lockbroker::config
