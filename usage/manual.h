#pragma once

#include <string>

#include "usage/command.h"

namespace lockbroker::usage {

// The man page of a program and all its verbs, in roff.
std::string manual(const Command& program);

}  // namespace lockbroker::usage
