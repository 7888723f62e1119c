#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace lockbroker::config {

// One `name: value` from a file or a variable.
struct Property {
  std::string name;  // as typed
  std::string value;
  std::string origin;    // "application.yml:12", or "environment"
  std::string defect;    // why the value cannot be used, which matters only if we use it
  bool literal = false;  // has no placeholders

  // Throws Error, with the origin and the name in front of `message`.
  [[noreturn]] void fail(std::string_view message) const;
};

// A YAML document, a config tree or the environment.
struct Layer {
  std::map<std::string, Property> properties;  // by canonical name
  bool environment = false;

  void add(Property property);

  // The name under which this layer keeps `key` or the keys below it.
  [[nodiscard]] std::string spelling(std::string_view key) const;
  [[nodiscard]] const Property* find(std::string_view key) const;
  [[nodiscard]] const Property* first_below(std::string_view key) const;
};

// Bounds the time and memory that small input can demand through aliases or placeholders.
class Budget {
 public:
  explicit Budget(size_t steps) : steps_(steps) {}

  // Takes one step that handles `bytes`. False once too much has been spent.
  [[nodiscard]] bool spend(size_t bytes);

 private:
  size_t steps_;
  size_t bytes_ = size_t{16} << 20;
};

// Spring's relaxed name: `pool.maxActive[0]` and `pool.max-active.0` give `pool.maxactive.0`.
[[nodiscard]] std::string canonical(std::string_view name);

// The same for a variable, whose underscores are dots. Dashes count as underscores.
[[nodiscard]] std::string canonical_variable(std::string_view name);

// The variable that sets `name`: `pool.max-active` gives POOL_MAX_ACTIVE.
[[nodiscard]] std::string variable_for(const std::string& name);

// Whether `name` is `parent` followed by a dot and more.
[[nodiscard]] bool is_below(std::string_view name, std::string_view parent);

// Escapes control characters, so that text is safe in a terminal or a log.
[[nodiscard]] std::string printable(std::string_view text);

// Throws Error.
[[noreturn]] void fail_at(std::string_view origin, std::string_view message);

}  // namespace lockbroker::config
