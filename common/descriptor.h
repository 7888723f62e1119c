#pragma once

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace lockbroker {

// Owns a file descriptor, or none.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  // Takes the result of a system call. If that failed, throws `failure` with errno's text.
  Descriptor(int number, const std::string& failure) : number_(number) {
    if (number < 0) throw std::system_error(errno, std::generic_category(), failure);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return number_; }
  void close() {
    if (number_ >= 0) ::close(std::exchange(number_, -1));
  }

  // For a few bytes to a pipe, whose reader may be gone.
  void send(std::string_view bytes) const {
    [[maybe_unused]] const auto written = write(number_, bytes.data(), bytes.size());
  }
  // What one read gives: nothing at the end.
  [[nodiscard]] std::string receive() const {
    std::array<char, 4096> buffer{};
    const auto count = TEMP_FAILURE_RETRY(read(number_, buffer.data(), buffer.size()));
    return {buffer.data(), count > 0 ? static_cast<size_t>(count) : 0};
  }

 private:
  int number_ = -1;
};

}  // namespace lockbroker
