#pragma once

#include <openssl/evp.h>

#include <memory>
#include <string_view>

#include "server/store/op.h"

namespace lockbroker::api {

// The ids of one client's holds. Any broker that has the client's key finds the same id for a
// command, and without the key one id says nothing about another: each is the command's id,
// encrypted with AES.
class HoldIds {
 public:
  static constexpr size_t kKeyBytes = 16;

  // `key` must have kKeyBytes.
  explicit HoldIds(std::string_view key);

  [[nodiscard]] store::Id of(int64_t command_id) const;

 private:
  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher_;
};

}  // namespace lockbroker::api
