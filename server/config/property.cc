#include "server/config/property.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <utility>

#include "server/config/load.h"

namespace lockbroker::config {

void Property::fail(std::string_view message) const {
  // Only YAML takes them off.
  const bool quoted = value.size() > 1 && (value.front() == '"' || value.front() == '\'') &&
                      value.back() == value.front();
  fail_at(origin, absl::StrCat(name, ": ", std::string(message),
                               quoted ? " (the quotes are read as part of the value)" : ""));
}

void Layer::add(Property property) {
  const bool variable = environment && property.name.find('.') == std::string::npos;
  std::string key = variable ? canonical_variable(property.name) : canonical(property.name);
  const auto [first, added] = properties.try_emplace(std::move(key), property);
  if (!added && first->second.value != property.value) {
    property.defect = absl::StrCat("is also set as ", first->second.name, " (",
                                   first->second.origin, "); keep one of them");
    first->second = std::move(property);
  }
}

std::string Layer::spelling(std::string_view key) const {
  std::string name = canonical(key);
  if (!environment) return name;
  // Spring tries ..._CONNECTTIMEOUT, and then ..._CONNECT_TIMEOUT.
  const bool used = properties.contains(name) || properties.contains(name + ".0");
  return used ? name : canonical_variable(key);
}

const Property* Layer::find(std::string_view key) const {
  const auto found = properties.find(spelling(key));
  return found == properties.end() ? nullptr : &found->second;
}

const Property* Layer::first_below(std::string_view key) const {
  const std::string parent = spelling(key);
  const auto found = properties.lower_bound(parent + ".");
  return found != properties.end() && is_below(found->first, parent) ? &found->second : nullptr;
}

bool Budget::spend(size_t bytes) {
  if (steps_ == 0 || bytes > bytes_) return false;
  --steps_;
  bytes_ -= bytes;
  return true;
}

std::string canonical(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (c == '.' || c == '[') {
      if (!result.empty() && result.back() != '.') result += '.';
    } else if (c != '-' && c != '_' && c != ']') {
      result += absl::ascii_tolower(c);
    }
  }
  if (result.ends_with('.')) result.pop_back();
  return result;
}

std::string canonical_variable(std::string_view name) {
  std::string dotted(name);
  std::ranges::replace_if(dotted, [](char c) { return c == '_' || c == '-'; }, '.');
  return canonical(dotted);
}

std::string variable_for(const std::string& name) {
  return absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{".", "_"}, {"-", "_"}}));
}

bool is_below(std::string_view name, std::string_view parent) {
  return name.size() > parent.size() && name.starts_with(parent) && name[parent.size()] == '.';
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    result += absl::ascii_iscntrl(c) ? absl::CHexEscape(std::string(1, c)) : std::string(1, c);
  }
  return result;
}

void fail_at(std::string_view origin, std::string_view message) {
  throw Error(printable(origin) + ": " + printable(message));
}

}  // namespace lockbroker::config
