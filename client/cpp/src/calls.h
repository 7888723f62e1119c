#pragma once

#include "client/cpp/src/runner.h"

namespace lockbroker::detail {

inline CommandPtr new_command(const std::shared_ptr<Runner>& runner, Command::Message message,
                              std::string&& name, LockOptions&& options) {
  auto command = std::make_shared<Command>(runner, message, std::move(name), std::move(options));
  if (command->options.cancel.stop_possible()) {
    command->on_cancel.emplace(command->options.cancel, Command::Cancel{command.get()});
  }
  return command;
}

// The Runner's action that puts a new command in the table.
inline auto asking(const CommandPtr& command) {
  return [&command](Session& session, Recipient&& recipient, Time now) {
    session.ask(command, std::move(recipient), now);
  };
}

}  // namespace lockbroker::detail
