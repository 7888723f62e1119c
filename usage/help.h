#pragma once

#include <string>

#include "usage/command.h"

namespace lockbroker::usage {

// The help of the last command of `path`.
std::string help(const Path& path);

// "-w, --wait DURATION".
std::string heading(const Option& option);

}  // namespace lockbroker::usage
