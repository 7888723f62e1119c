#pragma once

#include <absl/container/inlined_vector.h>

#include <concepts>
#include <string_view>

namespace lockbroker {

// A Redis key. Unlike a std::string, it holds a name of the usual length without allocating.
class Key {
 public:
  Key() = default;
  template <std::convertible_to<std::string_view> Text>
  Key(const Text& text) {  // NOLINT(google-explicit-constructor): it stands in for a string
    const std::string_view view = text;
    bytes_.assign(view.begin(), view.end());
  }

  [[nodiscard]] std::string_view text() const { return {bytes_.data(), bytes_.size()}; }

  friend bool operator==(const Key& a, const Key& b) { return a.text() == b.text(); }
  friend auto operator<=>(const Key& a, const Key& b) { return a.text() <=> b.text(); }

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Key& key) {
    return Hash::combine(std::move(hash), key.bytes_);
  }

 private:
  absl::InlinedVector<char, 40> bytes_;
};

}  // namespace lockbroker
