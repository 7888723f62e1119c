#pragma once

#include <string_view>

#include "server/store/op.h"

namespace lockbroker::store {

// Unguessable, since tokens are made of these.
[[nodiscard]] Id random_id();

// The same for the same text, on every broker.
[[nodiscard]] Id derived_id(std::string_view text);

}  // namespace lockbroker::store
