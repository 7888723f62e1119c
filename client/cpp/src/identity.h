#pragma once

#include <string>

namespace lockbroker::v1 {
class Owner;
}

namespace lockbroker::detail {

// Names this process to operators. An empty `program` takes the process's own name.
void write_owner(const std::string& program, v1::Owner& owner);

// The calling thread's name and id, such as "worker#4107". It stays the same after a renaming.
const std::string& this_task();

}  // namespace lockbroker::detail
