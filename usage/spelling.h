#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockbroker::usage {

// Whether `slips` letters that are added, dropped, changed or swapped turn `a` into `b`, in any
// case.
bool within(std::string_view a, std::string_view b, size_t slips);

// The word of `known` that `typed` most likely stands for: one that it misspells, or begins.
std::optional<std::string> likely_meant(std::string_view typed,
                                        const std::vector<std::string>& known);

}  // namespace lockbroker::usage
