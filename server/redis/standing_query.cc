#include "server/redis/standing_query.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>

namespace lockbroker::redis {
namespace {

constexpr std::chrono::minutes kPauseAfterRefusal{1};

// ARGV: the digest of the text that the broker has. Reply: nothing, or the new digest and text.
constexpr std::string_view kTellIfNews = R"(
local digest = string.sub(redis.sha1hex(text), 1, 16)
return digest == ARGV[1] and {} or { digest, text })";

std::string sha1_of(const std::string& text) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

Request request_of(std::initializer_list<std::string_view> words) {
  Request request;
  request.add(words);
  return request;
}

struct Known {
  std::string digest;
  std::string text;
};

}  // namespace

struct StandingQuery::State {
  Request command;
  std::string source;
  std::string sha = sha1_of(source);
  std::shared_ptr<const Known> known = std::make_shared<Known>();
  Time refused_until = Time::min();
};

StandingQuery::StandingQuery(Request command, std::string_view lua)
    : state_(std::make_shared<State>(
          State{std::move(command), std::string(lua).append(kTellIfNews)})) {}

StandingQuery StandingQuery::cluster_nodes() {
  return {request_of({"CLUSTER", "NODES"}),
          R"(local nodes = redis.call('CLUSTER', 'NODES')
local text = string.gsub(nodes, '(%S+ %S+ %S+ %S+) %d+ %d+ ([^\n]*)', '%1 0 0 %2'))"};
}

StandingQuery StandingQuery::info(std::span<const std::string_view> fields) {
  return {request_of({"INFO"}), fmt::format(R"(local info, text = redis.call('INFO'), ''
for _, field in ipairs({{ '{}' }}) do
  local at = string.find(info, '\n' .. field .. ':', 1, true)
  if at then text = text .. string.match(info, '[^\r\n]+', at) .. '\r\n' end
end)",
                                            fmt::join(fields, "', '"))};
}

void StandingQuery::ask(const std::shared_ptr<Node>& node, Done done) const {
  Clock::now() < state_->refused_until ? ask_in_full(*node, std::move(done))
                                       : run_script(node, false, std::move(done));
}

void StandingQuery::ask_in_full(Node& node, Done done) const {
  node.send(Lane::kControl, state_->command, [done = std::move(done)](const Response& response) {
    if (!response.failure.empty()) return done({.failure = response.failure});
    done({.is_error = response[0].is_error(), .text = response[0].text()});
  });
}

void StandingQuery::run_script(const std::shared_ptr<Node>& node, bool with_source,
                               Done done) const {
  const auto on_reply = [query = *this, known = state_->known, weak = std::weak_ptr(node),
                         with_source, done = std::move(done)](const Response& response) {
    if (!response.failure.empty()) return done({.failure = response.failure});
    const Reply reply = response[0];
    if (!reply.is_error()) {
      if (reply.size() == 0) return done({.text = known->text});
      query.state_->known = std::make_shared<Known>(
          Known{std::string(reply[0].text()), std::string(reply[1].text())});
      return done({.text = reply[1].text()});
    }
    const auto asked = weak.lock();
    if (!asked) return done({.is_error = true, .text = reply.text()});
    if (!with_source && reply.text().starts_with("NOSCRIPT")) {
      return query.run_script(asked, true, done);
    }
    query.state_->refused_until = Clock::now() + kPauseAfterRefusal;
    query.ask_in_full(*asked, done);
  };
  node->send(Lane::kControl,
             request_of({with_source ? "EVAL" : "EVALSHA",
                         with_source ? state_->source : state_->sha, "0", state_->known->digest}),
             on_reply);
}

}  // namespace lockbroker::redis
