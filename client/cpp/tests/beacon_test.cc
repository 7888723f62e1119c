#include "client/cpp/src/beacon.h"

#include <netinet/in.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/catch.hpp>
#include <optional>

namespace lockbroker::detail {
namespace {

// What a broker would make of the port in `proof`: "PORT:NONCE" again, or "refused".
std::string probe(const std::string& proof) {
  const auto port = static_cast<uint16_t>(std::stoi(proof));
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int peer = socket(AF_INET, SOCK_STREAM, 0);
  std::array<char, 64> nonce{};
  const bool open = connect(peer, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  if (open) recv(peer, nonce.data(), nonce.size() - 1, MSG_WAITALL);
  close(peer);
  return open ? std::to_string(port) + ":" + nonce.data() : "refused";
}

}  // namespace

TEST_CASE("A beacon gives its nonce to each connection, for as long as it lasts") {
  std::optional<Beacon> beacon(Beacon::listen());
  const std::string proof = beacon->proof();
  CHECK_THAT(proof, Catch::Matches("[0-9]+:[0-9a-f]{32}"));
  CHECK(probe(proof) == proof);
  CHECK(probe(proof) == proof);
  beacon.reset();
  CHECK(probe(proof) == "refused");
}

TEST_CASE("A forked child has no copy of a beacon's socket") {
  const int socket = Beacon::listen();
  const Beacon beacon(socket);
  const pid_t child = fork();
  if (child == 0) _exit(close(socket) == -1 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(probe(beacon.proof()) == beacon.proof());
}

TEST_CASE("A client that cannot listen offers no proof") { CHECK(Beacon(-1).proof().empty()); }

}  // namespace lockbroker::detail
