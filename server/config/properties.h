#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/config/property.h"

namespace lockbroker::config {

// Layers that override one another. Placeholders are resolved only in the values asked for, so
// the rest of a service's file may need variables that the broker lacks. Methods throw Error.
class Properties {
 public:
  // Each of `overrides` beats those before it, and all of them beat every file.
  explicit Properties(std::vector<Layer> overrides);

  // `layer` beats the files added before it.
  void add_file(Layer layer);

  // The weakest first.
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }

  // Where `key`, or a list at `key`, is set. Nothing is resolved.
  [[nodiscard]] const Property* locate(std::string_view key) const;

  // The value in effect, which may be empty.
  [[nodiscard]] std::optional<Property> find(std::string_view key) const;

  // As find, but an empty value counts as none.
  [[nodiscard]] std::optional<Property> get(std::string_view key) const;

  // A sequence or a comma string, whole from the strongest layer that has one.
  [[nodiscard]] std::vector<Property> list(std::string_view key) const;
  [[nodiscard]] std::vector<Property> list_in(const Layer& layer, std::string_view key) const;

 private:
  using Chain = std::vector<const Property*>;  // the values being resolved, outermost first

  [[nodiscard]] Property resolve(const Property& property) const;
  [[nodiscard]] std::string value_of(const Property& property, Chain& chain, size_t depth) const;
  [[nodiscard]] std::string expand(std::string_view text, Chain& chain, size_t depth) const;
  [[nodiscard]] std::string substitute(std::string_view body, Chain& chain, size_t depth) const;
  [[nodiscard]] const Property* placeholder_source(const std::string& name) const;

  std::vector<Layer> layers_;
  size_t files_ = 0;
  mutable Budget budget_{20'000};
};

}  // namespace lockbroker::config
