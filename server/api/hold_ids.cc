#include "server/api/hold_ids.h"

#include <cstring>
#include <stdexcept>

namespace lockbroker::api {

HoldIds::HoldIds(std::string_view key) : cipher_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  if (EVP_EncryptInit_ex(cipher_.get(), EVP_aes_128_ecb(), nullptr,
                         reinterpret_cast<const unsigned char*>(key.data()), nullptr) != 1) {
    throw std::runtime_error("OpenSSL has no AES");
  }
}

store::Id HoldIds::of(int64_t command_id) const {
  std::array<unsigned char, 16> block{};
  for (size_t i = 0; i < sizeof command_id; ++i) {
    block[i] = static_cast<unsigned char>(static_cast<uint64_t>(command_id) >> (8 * i));
  }
  EVP_Cipher(cipher_.get(), block.data(), block.data(), block.size());
  store::Id id;
  std::memcpy(id.data(), block.data(), id.size());
  return id;
}

}  // namespace lockbroker::api
