#include "server/store/redis_cache.h"

#include <fmt/format.h>

#include "server/base/bytes.h"
#include "server/base/loop.h"
#include "server/store/failure.h"
#include "server/store/scripts.h"

namespace lockbroker::store {
namespace {

// A first read takes no more than this, since the value's size is not known.
constexpr size_t kSmallValue = size_t{16} << 10;
constexpr int kMostRedirects = 8;
constexpr std::array kVerbNames{"read", "claim", "renew", "yield", "fill", "invalidate"};

Result wrong_type(std::string_view type) {
  return failure(Outcome::kImpossible, fmt::format("the key holds {}, not a string", type));
}

}  // namespace

RedisCache::RedisCache(Loop& loop, Deployment& deployment, size_t value_limit)
    : loop_(loop),
      deployment_(deployment),
      value_limit_(value_limit),
      channel_prefix_(deployment.layout().channel_prefix() + "loads:"),
      notices_(deployment.listen(channel_prefix_ + std::string(deployment.layout().instance()),
                                 false, [this](std::string_view message) { deliver(message); })) {}

void RedisCache::enqueue(Command command) {
  const CacheOp& op = command.op;
  const bool large = command.whole || (op.value && op.value->size() > kSmallValue);
  const bool upkeep = op.verb == CacheVerb::kRenew || op.verb == CacheVerb::kYield;
  (large ? large_ : upkeep ? turns_ : small_).commands.push_back(std::move(command));
  flush_soon();
}

void RedisCache::flush_soon() {
  if (std::exchange(flush_due_, true)) return;
  loop_.defer([this] {
    flush_due_ = false;
    for (Queue* queue : {&turns_, &small_, &large_}) flush(*queue);
  });
}

void RedisCache::flush(Queue& queue) {
  absl::flat_hash_map<redis::Node*, std::vector<Command>> by_node;
  while (!queue.commands.empty() && queue.in_flight < queue.window) {
    Command command = std::move(queue.commands.front());
    queue.commands.pop_front();
    redis::Node* node = command.asked.empty()
                            ? deployment_.topology().master_of(deployment_.slot_of(command.op.key))
                            : deployment_.topology().follow(command.asked);
    if (node == nullptr) {
      command.op.done({failure(Outcome::kUnavailable, deployment_.no_master())});
      continue;
    }
    by_node[node].push_back(std::move(command));
    ++queue.in_flight;
  }
  // A copy, which keeps each node alive until its reply, and which sending cannot change.
  for (const auto& node : std::vector(deployment_.topology().masters())) {
    const auto found = by_node.find(node.get());
    if (found == by_node.end()) continue;
    redis::Request request;
    for (const Command& command : found->second) write(command, request);
    auto commands = std::make_shared<std::vector<Command>>(std::move(found->second));
    node->send(
        queue.lane, std::move(request),
        [this, &queue, node, commands, sent = Clock::now()](const redis::Response& response) {
          queue.in_flight -= commands->size();
          flush_soon();
          for (size_t index = 0; Command & command : *commands) {
            index += command.asked.empty() ? 1 : 2;
            if (response.failure.empty()) {
              read(std::move(command), response[index - 1], *node, sent);
              continue;
            }
            CacheResult result{failure_of(response)};
            if (!response.sent) result.outcome = Outcome::kUnavailable;
            command.op.done(result);
          }
        });
  }
}

void RedisCache::write(const Command& command, redis::Request& request) const {
  const CacheOp& op = command.op;
  if (!command.asked.empty()) request.add({"ASKING"});
  if (op.verb == CacheVerb::kRead) {
    // One byte more than may come back, to tell a value that is longer.
    return request.add(
        {"GETRANGE", op.key, "0", std::to_string(command.whole ? value_limit_ : kSmallValue)});
  }
  const std::string_view tag = deployment_.tag_of(op.key);
  const std::string turn = Layout::turn_key(tag, op.key);
  const std::string absent = Layout::absent_key(tag, op.key);
  const std::string ttl = std::to_string(op.ttl.count());
  std::string ticket;
  put_all(ticket, deployment_.layout().instance(), BigEndian<kSerialBytes>(op.serial));
  std::vector<std::string_view> words{command.with_source ? "EVAL" : "EVALSHA",
                                      command.with_source ? kCacheScript.source : kCacheScript.sha,
                                      "1", turn};
  if (op.verb != CacheVerb::kRenew && op.verb != CacheVerb::kYield) {
    words[2] = "3";
    words.insert(words.end(), {op.key, absent});
  }
  words.insert(words.end(), {kVerbNames[static_cast<size_t>(op.verb)],
                             {op.id.data(), op.id.size()},
                             ticket,
                             channel_prefix_,
                             ttl});
  if (op.value) words.emplace_back(*op.value);
  request.add(words);
}

void RedisCache::read(Command command, redis::Reply reply, redis::Node& node, Time sent) {
  const auto& done = command.op.done;
  if (reply.is_error()) {
    if (reply.text().starts_with("WRONGTYPE")) return done({wrong_type("another type")});
    const Fault fault = fault_of(reply.text());
    const bool follows =
        is_redirection(fault) && deployment_.topology().follow(reply.text()) != nullptr;
    if ((!follows && fault != Fault::kNoScript) || command.redirects++ >= kMostRedirects) {
      return done({failure_of(reply.text(), deployment_, node)});
    }
    command.with_source = command.with_source || fault == Fault::kNoScript;
    command.asked = fault == Fault::kAsk ? reply.text() : "";
    return enqueue(std::move(command));
  }

  CacheResult result{{.now = Clock::now(), .sent = sent, .lease = command.op.ttl}};
  if (command.op.verb == CacheVerb::kRead) {
    return read_value(std::move(command), reply.text(), std::move(result));
  }
  const std::string_view outcome = reply[0].text();
  if (outcome == "gone" || outcome == "present") {
    result.outcome = Outcome::kGone;
  } else if (outcome == "busy") {
    result.outcome = Outcome::kBusy;
    result.retry_in = Millis(reply[1].integer() + 1);
  } else if (outcome == "empty") {
    result.value = std::make_shared<std::string>();
  } else if (outcome.starts_with("type ")) {
    result = {wrong_type(fmt::format("a {}", outcome.substr(5)))};
  } else {
    result.absent = outcome == "absent";
    result.fence = reply[1].integer();
  }
  done(result);
  deliver(reply[2].text());
}

void RedisCache::read_value(Command command, std::string_view value, CacheResult result) {
  if (value.size() > value_limit_) {
    result = {failure(Outcome::kFull, fmt::format("the cached value is longer than {} bytes "
                                                  "(lockbroker.limits.value-bytes)",
                                                  value_limit_))};
  } else if (value.size() > kSmallValue && !command.whole) {
    command.whole = true;
    return enqueue(std::move(command));
  } else if (value.empty()) {
    result.outcome = Outcome::kGone;  // or an empty value, which the claim finds
  } else {
    result.value = std::make_shared<std::string>(value);
  }
  command.op.done(result);
}

void RedisCache::deliver(std::string_view notices) {
  for_each_notice(notices,
                  [this](Notice notice, Serial serial) { notice_(notice, serial, Clock::now()); });
}

}  // namespace lockbroker::store
