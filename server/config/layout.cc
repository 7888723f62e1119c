#include "server/config/layout.h"

#include <absl/strings/strip.h>

#include "server/config/files.h"

namespace lockbroker::config {

namespace fs = std::filesystem;
using files::Kind;

Layout layout_around(const fs::path& file) {
  const auto name_of = [](const fs::path& folder) {
    return normal(folder).parent_path().filename();
  };
  const fs::path folder = file.parent_path();
  const bool in_config = name_of(folder) == "config";
  Layout layout{.root = in_config ? (folder / "..").lexically_normal() : folder,
                .name = file.stem() == "bootstrap" ? "application" : file.stem()};
  layout.is_classpath = name_of(layout.root) == "resources" || name_of(layout.root) == "classes";

  const fs::path config = in_config ? folder : folder / "config";
  layout.folders = {{layout.root}, {config}};
  if (!layout.is_classpath && files::kind(config / ".") == Kind::kFolder) {
    layout.folders.push_back(subfolders(config.empty() ? "." : config));
  }
  return layout;
}

bool is_location_of(const fs::path& file, const Property& location) {
  const fs::path path = normal(path_in(location));
  return path == normal(file) || path == normal(file.parent_path());
}

std::string path_in(const Property& location) {
  return std::string(absl::StripPrefix(absl::StripPrefix(location.value, "optional:"), "file:"));
}

std::vector<fs::path> files_called(const std::string& name, const Folders& folders) {
  std::vector<fs::path> found;
  for (const auto& group : folders) {
    for (const char* extension : {".yaml", ".yml", ".xml", ".properties"}) {
      for (const fs::path& folder : group) {
        const fs::path file = folder / (name + extension);
        if (files::kind(file) == Kind::kFile) found.push_back(file);
      }
    }
  }
  return found;
}

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::vector<fs::path> entries = files::list(folder);
  std::erase_if(entries, [](const fs::path& entry) {
    return is_hidden(entry) || entry.filename() == "lost+found" ||
           files::kind(entry) != Kind::kFolder;
  });
  return entries;
}

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with(".."); }

fs::path normal(const fs::path& path) { return (fs::absolute("." / path) / "").lexically_normal(); }

}  // namespace lockbroker::config
