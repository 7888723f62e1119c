#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "server/config/property.h"

namespace lockbroker::config {

// The weakest first. A wildcard's folders are one group, in which the extension ranks first.
using Folders = std::vector<std::vector<std::filesystem::path>>;

// Where Spring would look for a service's files, judging by the one file that we were given.
struct Layout {
  std::filesystem::path root;  // the working folder, or the top of the classpath
  bool is_classpath = false;   // as src/main/resources and target/classes are
  Folders folders;
  std::string name;  // "application", for application.yml
};

// Throws std::system_error.
[[nodiscard]] Layout layout_around(const std::filesystem::path& file);

// Whether one of Spring's `location` settings is the path of `file` or of its folder.
[[nodiscard]] bool is_location_of(const std::filesystem::path& file, const Property& location);

// The location without `optional:` and `file:`.
[[nodiscard]] std::string path_in(const Property& location);

// The YAML, XML and .properties files called `name` in `folders`, the weakest first.
[[nodiscard]] std::vector<std::filesystem::path> files_called(const std::string& name,
                                                              const Folders& folders);

// Sorted, and without the hidden ones or a volume's lost+found. Throws std::system_error.
[[nodiscard]] std::vector<std::filesystem::path> subfolders(const std::filesystem::path& folder);

// Kubernetes keeps a volume's real files in folders such as `..data`, and links to them.
[[nodiscard]] bool is_hidden(const std::filesystem::path& path);

// The same for all ways to write one path, links aside.
[[nodiscard]] std::filesystem::path normal(const std::filesystem::path& path);

}  // namespace lockbroker::config
