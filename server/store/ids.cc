#include "server/store/ids.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include <cstring>
#include <stdexcept>

namespace lockbroker::store {

Id random_id() {
  // Drawn many at a time: one call costs as much as the rest of an acquire.
  thread_local std::array<Id, 512> drawn;
  thread_local size_t left = 0;
  if (left == 0) {
    if (RAND_bytes(reinterpret_cast<unsigned char*>(drawn.data()), sizeof drawn) != 1) {
      throw std::runtime_error("the system has no random numbers");
    }
    left = drawn.size();
  }
  return drawn[--left];
}

Id derived_id(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  Id id;
  std::memcpy(id.data(), digest.data(), id.size());
  return id;
}

}  // namespace lockbroker::store
