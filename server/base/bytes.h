#pragma once

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace lockbroker {

// The low `Width` bytes of a number, highest first, as Lua's struct.pack('>I…') writes them.
template <size_t Width>
class BigEndian {
 public:
  explicit BigEndian(auto number) : value_(static_cast<uint64_t>(number)) {}

  static constexpr size_t size() { return Width; }
  void write(char* out) const {
    const uint64_t bytes = htobe64(value_ << (64 - 8 * Width));
    std::memcpy(out, &bytes, Width);
  }

 private:
  uint64_t value_;
};

// Appends numbers and texts. Many at once cost little more than one.
template <class... Parts>
void put_all(std::string& out, const Parts&... parts) {
  const size_t start = out.size();
  out.resize(start + (parts.size() + ...));
  char* end = &out[start];
  const auto write = [&end](const auto& part) {
    if constexpr (requires { part.data(); }) {
      std::copy_n(part.data(), part.size(), end);
    } else {
      part.write(end);
    }
    end += part.size();
  };
  (write(parts), ...);
}

template <size_t Width>
void put(std::string& out, uint64_t value) {
  put_all(out, BigEndian<Width>(value));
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
