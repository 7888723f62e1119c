#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lockbroker {

// Appends the low `Width` bytes of `value`, highest first, as Lua's struct.pack('>I…') does.
template <size_t Width>
void put(std::string& out, uint64_t value) {
  std::array<char, Width> bytes{};
  for (size_t i = Width; i-- > 0; value >>= 8) bytes[i] = static_cast<char>(value);
  out.append(bytes.data(), Width);
}

// Reads what put() and Lua wrote. Past the end it gives zeros and empty texts, and says so.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view text(size_t size) {
    overran_ = overran_ || size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <size_t Width>
  int64_t number() {
    static_assert(Width < sizeof(int64_t));
    int64_t value = 0;
    for (const char byte : text(Width)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  template <size_t Size>
  void fill(std::array<char, Size>& out) {
    std::ranges::copy(text(Size), out.begin());
  }

  std::string_view rest() { return text(rest_.size()); }
  [[nodiscard]] size_t left() const { return rest_.size(); }
  [[nodiscard]] bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace lockbroker
