#pragma once

#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace lockbroker {

// The low `Width` bytes of `value`, highest first, as Lua's struct.pack('>I…') writes them.
template <size_t Width>
std::array<char, Width> big_endian(uint64_t value) {
  const auto all = std::bit_cast<std::array<char, sizeof value>>(htobe64(value));
  std::array<char, Width> bytes{};
  std::memcpy(bytes.data(), all.end() - Width, Width);
  return bytes;
}

template <size_t Width>
void put(std::string& out, uint64_t value) {
  out.append(big_endian<Width>(value).data(), Width);
}

template <size_t... Sizes>
std::array<char, (Sizes + ...)> joined(const std::array<char, Sizes>&... parts) {
  std::array<char, (Sizes + ...)> bytes{};
  size_t size = 0;
  ((std::memcpy(&bytes[size], parts.data(), Sizes), size += Sizes), ...);
  return bytes;
}

// Appends all the parts at once, which costs as much as appending one.
template <size_t... Sizes>
void put_all(std::string& out, const std::array<char, Sizes>&... parts) {
  out.append(joined(parts...).data(), (Sizes + ...));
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
