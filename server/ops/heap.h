#pragma once

#include <cstddef>

// What the allocator says of itself. Under a sanitizer's allocator, nothing seems to be in use.
namespace lockbroker::ops {

// The bytes that are allocated. Gaps between them count too, beyond the first `slack` bytes, since
// they cannot go back to the system.
[[nodiscard]] size_t heap_in_use(size_t slack);

// Gives free pages back to the system, but for `spare` bytes.
void trim_heap(size_t spare);

}  // namespace lockbroker::ops
