#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/base/key.h"

namespace lockbroker {

// At most `most` bytes of UTF-8 text, cut between two characters.
[[nodiscard]] inline std::string_view cut(std::string_view text, size_t most) {
  if (text.size() <= most) return text;
  while (most > 0 && (static_cast<uint8_t>(text[most]) & 0xC0) == 0x80) --most;
  return text.substr(0, most);
}

// Whose a hold or a wait is. Its text, as Redis has it, is the program, the host, the process id
// and perhaps the task, with tabs between them.
struct Owner {
  static constexpr char kSeparator = '\t';
  static constexpr size_t kMostNameBytes = 64;  // of a program or a host
  static constexpr size_t kMostTaskBytes = 100;

  std::shared_ptr<const std::string> process;  // the text up to the task
  Key task;

  [[nodiscard]] std::string text() const {
    return task.text().empty() ? *process : (*process + kSeparator).append(task.text());
  }
};

// Null if the client has said nothing.
using OwnerRef = std::shared_ptr<const Owner>;

// An owner's text, taken apart. It views that text.
struct OwnerParts {
  std::string_view program;
  std::string_view host;
  std::string_view pid;
  std::string_view task;

  explicit OwnerParts(std::string_view text) {
    for (std::string_view* part : {&program, &host, &pid}) {
      *part = text.substr(0, text.find(Owner::kSeparator));
      text.remove_prefix(std::min(part->size() + 1, text.size()));
    }
    task = text;
  }
};

}  // namespace lockbroker
