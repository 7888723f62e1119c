#include "server/config/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

namespace lockbroker::config::files {

namespace fs = std::filesystem;

Kind kind(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  // What we may not look at is there all the same: reading it reports why.
  if (error == std::errc::permission_denied || fs::is_regular_file(status)) return Kind::kFile;
  return fs::is_directory(status) ? Kind::kFolder : Kind::kNone;
}

std::string read(const fs::path& path) {
  const std::string what = "cannot read " + path.string();
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file) {
    file.read(block.data(), block.size());
    text.append(block.data(), static_cast<size_t>(file.gcount()));
    if (text.size() > kMaxBytes) {
      throw std::system_error(EFBIG, std::generic_category(),
                              what + " (the limit is " + std::to_string(kMaxBytes >> 10) + " KiB)");
    }
  }
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), what);
  return text;
}

std::vector<fs::path> list(const fs::path& folder) {
  std::vector<fs::path> entries(fs::directory_iterator(folder), fs::directory_iterator{});
  std::ranges::sort(entries);
  return entries;
}

}  // namespace lockbroker::config::files
