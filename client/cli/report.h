#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "usage/command.h"

namespace lockctl {

// Exit statuses. Those from 64 to 77 are in the range of sysexits.h.
constexpr int kExitFailure = 1;
using lockbroker::usage::kExitUsage;
constexpr int kExitAbsent = 66;
constexpr int kExitUnavailable = 69;
constexpr int kExitBusy = 75;
constexpr int kExitLost = 76;
constexpr int kExitDenied = 77;
constexpr int kExitSignal = 128;  // plus the signal's number

// Writes one line to standard error.
void say(std::string_view message);
// Writes to standard output at once. Throws std::system_error if it cannot.
void print(std::string_view text);

// Says what went wrong, and returns the exit status for it.
int report(const std::exception& error);
// Why a program could not be started, given errno, and a shell's status for that.
std::string exec_failure(std::string_view program, int error);
int exec_status(int error);

// What a shell would make of a status from waitpid.
int exit_status(int wait_status);

// Returns the result of a system call, or throws std::system_error if it is -1.
int checked(int result, const char* what);

}  // namespace lockctl
