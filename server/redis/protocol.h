#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct redisReply;

namespace lockbroker::redis {

// A view of one RESP2 value, alive as long as its Response. Reading it as what it is not gives
// an empty text, a zero, or a nil element.
class Reply {
 public:
  explicit Reply(const redisReply* raw) : raw_(raw) {}

  [[nodiscard]] bool is_nil() const;
  [[nodiscard]] bool is_error() const;
  [[nodiscard]] std::string_view text() const;  // of a string, a status or an error
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] size_t size() const;
  [[nodiscard]] Reply operator[](size_t index) const;

 private:
  const redisReply* raw_;
};

// Commands that go out together, in order, on one connection.
struct Request {
  std::string wire;
  size_t commands = 0;
  // If set, the request fails unsent unless the connection leads to the process with this run_id.
  std::string run_id;

  void add(std::span<const std::string_view> words);
  void add(std::initializer_list<std::string_view> words) { add({words.begin(), words.size()}); }
};

struct FreeReply {
  void operator()(redisReply* reply) const;
};

struct Response {
  // Why there are no replies, in words, naming the server. Empty if every command has its reply.
  std::string failure;
  // False only if it is certain that none of the request reached Redis.
  bool sent = false;
  std::vector<std::unique_ptr<redisReply, FreeReply>> replies;

  [[nodiscard]] Reply operator[](size_t index) const { return Reply(replies[index].get()); }
};

// The value of `field` in the text of an INFO reply; empty if it is not there.
[[nodiscard]] std::string_view info_field(std::string_view info, std::string_view field);

}  // namespace lockbroker::redis
