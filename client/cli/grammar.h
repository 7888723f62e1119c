#pragma once

#include "client/cli/arguments.h"
#include "usage/command.h"

namespace lockctl {

// lockctl's verbs and options. Parsing by them fills `arguments`, to which they refer.
lockbroker::usage::Command grammar(Arguments& arguments);

}  // namespace lockctl
