#include "server/redis/slot.h"

#include <array>
#include <string>

namespace lockbroker::redis {
namespace {

// CRC-16/XMODEM of each byte.
constexpr std::array<uint16_t, 256> kCrcTable = [] {
  std::array<uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x1021U : 0U);
    table[byte] = static_cast<uint16_t>(crc);
  }
  return table;
}();

using Tag = std::array<char, 4>;

// For each slot, the first text of four base-36 digits that hashes to it.
std::array<Tag, kSlots> find_tags() {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
  std::array<Tag, kSlots> tags{};
  for (size_t number = 0, found = 0; found < kSlots; ++number) {
    Tag tag{};
    size_t rest = number;
    for (auto digit = tag.rbegin(); digit != tag.rend(); ++digit, rest /= kDigits.size()) {
      *digit = kDigits[rest % kDigits.size()];
    }
    Tag& first = tags[slot_of({tag.data(), tag.size()})];
    if (first == Tag{}) {
      first = tag;
      ++found;
    }
  }
  return tags;
}

}  // namespace

Slot slot_of(std::string_view key) {
  if (const size_t open = key.find('{'); open != std::string_view::npos) {
    const size_t close = key.find('}', open);
    if (close != std::string_view::npos && close > open + 1) {
      key = key.substr(open + 1, close - open - 1);
    }
  }
  uint16_t crc = 0;
  for (const char byte : key) {
    crc = static_cast<uint16_t>(crc << 8U) ^ kCrcTable[(crc >> 8U) ^ static_cast<uint8_t>(byte)];
  }
  return crc % kSlots;
}

std::string_view tag_of(Slot slot) {
  static const std::array<Tag, kSlots> kTags = find_tags();
  return {kTags[slot].data(), kTags[slot].size()};
}

}  // namespace lockbroker::redis
