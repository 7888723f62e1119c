#pragma once

#include <random>
#include <string>

namespace lockbroker::detail {

// 16 bytes that nobody can guess.
inline std::string random_key() {
  std::random_device random;
  std::string key(16, '\0');
  for (char& byte : key) byte = static_cast<char>(random());
  return key;
}

}  // namespace lockbroker::detail
