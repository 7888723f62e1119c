#pragma once

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "lockbroker/v1/broker.pb.h"
#include "server/base/owner.h"

namespace lockbroker::api {

// Gives the acquires of one call their owners. Texts that are too long are cut.
class Owners {
 public:
  // For a client that has said `said` of itself, which may be nothing.
  explicit Owners(const v1::Owner& said = v1::Owner::default_instance())
      : process_(std::make_shared<std::string>(
            fmt::format("{1}{0}{2}{0}{3}", Owner::kSeparator, name(said.program()),
                        name(said.host()), said.pid() == 0 ? "" : std::to_string(said.pid())))) {
    if (process_->find_first_not_of(Owner::kSeparator) != std::string::npos) {
      whole_ = std::make_shared<Owner>(Owner{process_});
    }
  }

  [[nodiscard]] const OwnerRef& of(std::string_view task) {
    if (task.empty()) return whole_;
    task = cut(task, Owner::kMostTaskBytes);
    if (!last_ || last_->task.text() != task)
      last_ = std::make_shared<Owner>(Owner{process_, task});
    return last_;
  }

 private:
  static std::string name(std::string_view text) {
    std::string name(cut(text, Owner::kMostNameBytes));
    std::ranges::replace(name, Owner::kSeparator, ' ');
    return name;
  }

  std::shared_ptr<const std::string> process_;
  OwnerRef whole_;
  OwnerRef last_;
};

// Sets the message's `owner`, unless the text is empty.
template <class Message>
void write_owner(std::string_view text, Message& message) {
  if (text.empty()) return;
  const OwnerParts parts(text);
  v1::Owner& out = *message.mutable_owner();
  out.set_program(std::string(parts.program));
  out.set_host(std::string(parts.host));
  int64_t pid = 0;
  if (absl::SimpleAtoi(std::string(parts.pid), &pid)) out.set_pid(pid);
  out.set_task(std::string(parts.task));
}

}  // namespace lockbroker::api
