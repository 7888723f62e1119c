#pragma once

#include <string>
#include <vector>

#include "server/config/properties.h"

// Which profiles are active, and which documents apply. Each function throws Error.
namespace lockbroker::config {

using Profiles = std::vector<std::string>;

// With includes and groups, the weakest first. Never empty: with none set, the default is active.
// The first `bootstrap_layers` layers are those of bootstrap.yml and its kin.
[[nodiscard]] Profiles active_profiles(const Properties& properties, size_t bootstrap_layers);

// The document's profile expressions. It applies if there are none, or if any matches.
[[nodiscard]] std::vector<Property> profile_conditions(const Layer& document,
                                                       const Properties& properties);

// `expression` is made of names, `!`, `&`, `|` and parentheses.
[[nodiscard]] bool matches(const Property& expression, const Profiles& profiles);

// Whether the document names no cloud platform, or the one that we run on.
[[nodiscard]] bool suits_platform(const Layer& document, const Properties& properties);

// For a document that only some profiles read.
void refuse_profile_settings(const Layer& document);

}  // namespace lockbroker::config
