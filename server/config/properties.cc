#include "server/config/properties.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <ranges>

#include "server/base/random.h"

namespace lockbroker::config {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxItems = 1000;
constexpr size_t kNone = std::string_view::npos;

// The first `wanted` that is outside every pair of braces.
size_t find_outside_braces(std::string_view text, char wanted) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && text[i] == wanted) return i;
    if (text[i] == '{') ++depth;
    if (text[i] == '}') --depth;
  }
  return kNone;
}

bool may_be_secret(const Property& property) {
  const std::string name = canonical(property.name);
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"pass", "token", "secret", "url", "redlock"},
      [&](std::string_view part) { return name.find(part) != kNone; });
}

// Spring's ${random.uuid}, ${random.int(10)} and so on, for a name that only has to differ.
std::string random_value(std::string_view kind) {
  const auto hex = [](size_t digits) {
    std::string text(digits, '0');
    for (char& digit : text) digit = "0123456789abcdef"[random_between(0, 15)];
    return text;
  };
  if (kind == "uuid")
    return absl::StrCat(hex(8), "-", hex(4), "-4", hex(3), "-8", hex(3), "-", hex(12));
  if (!kind.starts_with("int") && !kind.starts_with("long")) return hex(32);
  std::vector<int64_t> bounds;
  for (const auto part : absl::StrSplit(std::string(kind), absl::ByAnyChar("([,])"))) {
    if (int64_t bound = 0; absl::SimpleAtoi(part, &bound)) bounds.push_back(bound);
  }
  const int64_t least = bounds.size() > 1 ? bounds.front() : 0;
  const int64_t limit = bounds.empty() ? INT32_MAX : bounds.back();
  return absl::StrCat(limit > least ? random_between(least, limit - 1) : least);
}

const Property* locate_in(const Layer& layer, std::string_view key) {
  if (const Property* property = layer.find(key)) return property;
  const std::string items = layer.spelling(key) + ".";
  const auto first = layer.properties.lower_bound(items + "0");
  const bool indexed = first != layer.properties.end() && first->first <= items + "9~";
  return indexed ? &first->second : nullptr;
}

}  // namespace

Properties::Properties(std::vector<Layer> overrides) : layers_(std::move(overrides)) {}

void Properties::add_file(Layer layer) {
  layers_.insert(layers_.begin() + static_cast<ptrdiff_t>(files_++), std::move(layer));
}

const Property* Properties::locate(std::string_view key) const {
  for (const Layer& layer : std::views::reverse(layers_)) {
    if (const Property* property = locate_in(layer, key)) return property;
  }
  return nullptr;
}

std::optional<Property> Properties::find(std::string_view key) const {
  for (const Layer& layer : std::views::reverse(layers_)) {
    if (const Property* property = layer.find(key)) return resolve(*property);
  }
  return std::nullopt;
}

std::optional<Property> Properties::get(std::string_view key) const {
  std::optional<Property> property = find(key);
  return property && !property->value.empty() ? property : std::nullopt;
}

std::vector<Property> Properties::list(std::string_view key) const {
  for (const Layer& layer : std::views::reverse(layers_)) {
    if (locate_in(layer, key) != nullptr) return list_in(layer, key);
  }
  return {};
}

std::vector<Property> Properties::list_in(const Layer& layer, std::string_view key) const {
  std::vector<Property> items;
  const auto append = [&](const Property& written) {
    Property item = resolve(written);
    const std::string text = std::exchange(item.value, {});
    for (const auto part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
      if (items.size() == kMaxItems) item.fail(absl::StrCat("has over ", kMaxItems, " items"));
      item.value = std::string(absl::StripAsciiWhitespace(part));
      items.push_back(item);
    }
  };

  const std::string parent = layer.spelling(key);
  std::map<size_t, const Property*> indexed;
  for (auto entry = layer.properties.lower_bound(parent + ".0");
       entry != layer.properties.end() && entry->first <= parent + ".9~"; ++entry) {
    size_t index = 0;
    if (!absl::SimpleAtoi(entry->first.substr(parent.size() + 1), &index)) {
      entry->second.fail("expected a plain item; write host:port without a space");
    }
    indexed[index] = &entry->second;
  }
  if (const Property* whole = layer.find(key)) {
    if (!indexed.empty()) whole->fail("is also set item by item; keep one form");
    append(*whole);
  }
  size_t next = 0;
  for (const auto& [index, item] : indexed) {
    if (index != next++) item->fail("leaves a gap; number the items from 0");
    append(*item);
  }
  return items;
}

Property Properties::resolve(const Property& property) const {
  Chain chain;
  Property resolved = property;
  resolved.value = value_of(property, chain, 0);
  const std::string& value = resolved.value;
  if (value.size() > 2 && value.starts_with('@') && value.ends_with('@') &&
      !may_be_secret(property)) {
    property.fail("Maven replaces @name@ when it builds; use the file from target/classes");
  }
  return resolved;
}

std::string Properties::value_of(const Property& property, Chain& chain, size_t depth) const {
  if (!property.defect.empty()) property.fail(property.defect);
  if (std::ranges::find(chain, &property) != chain.end()) {
    chain.front()->fail("its placeholders form a cycle through " + property.name +
                        "; give that a value of its own");
  }
  chain.push_back(&property);
  if (!budget_.spend(property.value.size())) {
    chain.front()->fail("its placeholders expand too far; use fewer of them");
  }
  std::string value = property.literal ? property.value : expand(property.value, chain, depth);
  chain.pop_back();
  return value;
}

std::string Properties::expand(std::string_view text, Chain& chain, size_t depth) const {
  std::string result;
  for (size_t start = text.find("${"); start != kNone; start = text.find("${")) {
    if (depth == kMaxDepth || !budget_.spend(text.size())) {
      chain.front()->fail("its placeholders expand too far; use fewer of them");
    }
    const size_t length = find_outside_braces(text.substr(start + 2), '}');
    if (length == kNone) break;
    if (start > 0 && text[start - 1] == '\\') {
      result.append(text.substr(0, start - 1)).append(text.substr(start, length + 3));
    } else {
      result.append(text.substr(0, start));
      result += substitute(text.substr(start + 2, length), chain, depth + 1);
    }
    text.remove_prefix(start + length + 3);
  }
  return result.append(text);
}

std::string Properties::substitute(std::string_view body, Chain& chain, size_t depth) const {
  const size_t colon = find_outside_braces(body, ':');
  const std::string name = expand(body.substr(0, colon), chain, depth);
  if (const Property* source = placeholder_source(name)) return value_of(*source, chain, depth);
  if (name.starts_with("random.")) {
    const std::string user = canonical(chain.front()->name);
    if (!user.ends_with("clientname") && user != "lockbroker.id" && user != "lockbrokerid") {
      chain.front()->fail("a ${random.…} value would differ from the service's; set a fixed one");
    }
    return random_value(std::string_view(name).substr(name.find('.') + 1));
  }
  if (colon != kNone) return expand(body.substr(colon + 1), chain, depth);

  const Property& user = *chain.back();
  const bool clearly_a_name = user.value == "${" + name + "}" || name == variable_for(name);
  if (!clearly_a_name && may_be_secret(*chain.front())) {
    user.fail("has an unresolved placeholder; set its variable, or write a literal ${ as \\${");
  }
  user.fail(absl::StrCat("${", name, "} is unresolved; set ", variable_for(name),
                         " for the broker too, or give a default as ${", name, ":value}"));
}

// As in Spring, only a name in kebab case is relaxed: ${PORT} does not find the key `port`.
const Property* Properties::placeholder_source(const std::string& name) const {
  const bool relaxed =
      std::ranges::none_of(name, [](char c) { return absl::ascii_isupper(c) || c == '_'; });
  const std::string variable = variable_for(name);
  for (const Layer& layer : std::views::reverse(layers_)) {
    for (const Property* found : {layer.find(name), layer.find(canonical_variable(name))}) {
      if (found == nullptr) continue;
      if (found->name == name || (layer.environment && found->name == variable)) return found;
      if (relaxed && found == layer.find(name)) return found;
    }
  }
  return nullptr;
}

}  // namespace lockbroker::config
