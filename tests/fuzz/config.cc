// The input is application.yml. A line `%file PATH` starts another file, and `%set NAME` the value
// of a variable. The files are in memory, in place of files.cc, so no input reaches the disk.

#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "server/config/files.h"
#include "server/config/load.h"
#include "tests/fuzz/check.h"

namespace lockbroker::config {
namespace {

namespace fs = std::filesystem;

std::map<std::string, std::string> texts;  // by name_of

std::string name_of(const fs::path& path) { return ("/" / path / "").lexically_normal(); }

Sources split(const std::string& input) {
  Sources sources{.file = "application.yml"};
  texts.clear();
  std::string* text = &texts[name_of(*sources.file)];
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(input, '\n'))) {
    if (line.starts_with("%file ")) {
      text = &texts[name_of(line.substr(line.find(' ') + 1, 200))];
    } else if (line.starts_with("%set ")) {
      text = &sources.environment[line.substr(line.find(' ') + 1)];
    } else {
      text->append(text->empty() ? "" : "\n").append(line);
    }
  }
  return sources;
}

bool has_no_controls(std::string_view text, char allowed) {
  return std::ranges::none_of(text, [&](char c) { return c != allowed && c >= 0 && c < ' '; });
}

}  // namespace

files::Kind files::kind(const fs::path& path) {
  if (texts.contains(name_of(path))) return Kind::kFile;
  return list(path).empty() ? Kind::kNone : Kind::kFolder;
}

std::string files::read(const fs::path& path) {
  const auto found = texts.find(name_of(path));
  if (found == texts.end()) throw std::system_error(ENOENT, std::generic_category());
  return found->second;
}

std::vector<fs::path> files::list(const fs::path& folder) {
  const std::string prefix = name_of(folder);
  std::set<fs::path> entries;
  for (const auto& [name, text] : texts) {
    if (name == prefix || !name.starts_with(prefix)) continue;
    entries.insert(folder / *fs::path(name.substr(prefix.size())).begin());
  }
  return {entries.begin(), entries.end()};
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const Loaded loaded = load(split({data, data + size}));
    const Settings& settings = loaded.settings;
    check(settings.redis || settings.redlock_nodes.size() >= 3, "some Redis is set");
    check(settings.lease >= Millis(1000), "the lease is at least a second");
    check(std::ranges::all_of(settings.listen, &Listener::local) || !settings.auth.token.empty() ||
              !settings.tls.client_ca.empty(),
          "no listener is open to all");
    check(has_no_controls(describe(settings), '\n'), "the description is safe to print");
    for (const std::string& note : loaded.notes) {
      check(has_no_controls(note, ' '), "notes are safe to print");
    }
  } catch (const Error& error) {
    check(has_no_controls(error.what(), ' '), "errors are safe to print");
  }
  return 0;
}

}  // namespace lockbroker::config
