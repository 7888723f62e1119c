#pragma once

#include <string>
#include <thread>

namespace lockbroker::detail {

// A loopback port that answers with a nonce. A broker that has read the nonce, and later finds the
// port closed, frees the client's locks. So the beacon must outlast every valid hold.
class Beacon {
 public:
  // A listening socket that does not survive exec, or -1 where there can be none.
  static int listen();

  // Takes over a result of listen(). Children that are forked from now on close their copies.
  explicit Beacon(int socket);
  Beacon(const Beacon&) = delete;
  Beacon& operator=(const Beacon&) = delete;
  ~Beacon();

  // "PORT:NONCE", or empty without a socket.
  [[nodiscard]] const std::string& proof() const { return proof_; }

 private:
  int socket_;
  std::string proof_;
  std::jthread thread_;
};

}  // namespace lockbroker::detail
