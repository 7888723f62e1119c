#include "server/store/redis_cache.h"

#include <fmt/format.h>

#include "server/base/bytes.h"
#include "server/base/loop.h"
#include "server/store/failure.h"
#include "server/store/scripts.h"

namespace lockbroker::store {
namespace {

// A first try takes no more than this, since the value's size is not known.
constexpr size_t kSmallValue = size_t{16} << 10;
constexpr int kMostRedirects = 8;
// Each keeps a page of keys in memory, and Redis busy with its scan.
constexpr size_t kClearsAtOnce = 4;
constexpr std::array kVerbNames{"read", "peek", "claim", "renew",      "yield", "fill",
                                "fail", "put",  "add",   "invalidate", "drop"};

// The parts of cache.lua's reply.
enum Part : uint8_t {
  kOutcome,
  kNotices,
  kTurn,
  kBusyFor,
  kIsVoid,
  kIsTakeover,
  kStaleAge,
  kStale
};

Result wrong_type(std::string_view type) {
  return failure(Outcome::kImpossible, fmt::format("the key holds {}, not a string", type));
}

void read_script_reply(CacheVerb verb, redis::Reply reply, CacheResult& result) {
  const std::string_view outcome = reply[kOutcome].text();
  result.fence = reply[kTurn].integer();
  result.turn_is_void = reply[kIsVoid].integer() != 0;
  result.turn_is_takeover = reply[kIsTakeover].integer() != 0;
  result.absent = outcome == "absent";
  if (reply[kStaleAge].integer() >= 0) {
    result.stale = {
        reply[kStale].is_nil() ? nullptr : std::make_shared<std::string>(reply[kStale].text()),
        Millis(reply[kStaleAge].integer())};
  }
  if (outcome == "busy" || (outcome == "present" && verb == CacheVerb::kPeek)) {
    result.outcome = Outcome::kBusy;
    result.retry_in = Millis(reply[kBusyFor].integer() + 1);
  } else if (outcome == "gone" || outcome == "present") {
    result.outcome = Outcome::kGone;
  } else if (outcome == "full") {
    result.outcome = Outcome::kFull;
    result.detail = "Redis is full";
  } else if (outcome == "empty") {
    result.value = std::make_shared<std::string>();
  } else if (outcome.starts_with("type ")) {
    result = {wrong_type(fmt::format("a {}", outcome.substr(5)))};
  }
}

}  // namespace

RedisCache::RedisCache(Loop& loop, Deployment& deployment, size_t value_limit)
    : loop_(loop),
      deployment_(deployment),
      value_limit_(value_limit),
      channel_prefix_(deployment.layout().channel_prefix() + "loads:"),
      context_{.loop = loop,
               .deployment = deployment,
               .submit = [this](CacheOp op) { enqueue({std::move(op)}); },
               .changed = [this] { release_held(); }} {
  const std::string channel = channel_prefix_ + std::string(deployment.layout().instance());
  notices_ = deployment.listen(channel, false, [this](std::string_view message) {
    if (!message.empty()) return deliver(message);
    // It has subscribed anew, perhaps because the address leads to another server.
    for (const auto& master : masters_) master->doubt();
  });
  handouts_ = deployment.listen(channel + ":handouts", false,
                                [this](std::string_view message) { read_handout(message); });
  deployment.on_change([this] { follow_topology(); });
  follow_topology();
}

void RedisCache::follow_topology() {
  const auto before = std::exchange(masters_, {});
  for (const auto& node : deployment_.topology().masters()) {
    const auto known = std::ranges::find(before, node, &CacheMaster::node);
    const bool is_new = known == before.end();
    masters_.push_back(is_new ? std::make_shared<CacheMaster>(context_, node) : *known);
    if (is_new && !context_.recent.at(Clock::now()).empty()) masters_.back()->identify();
  }
  release_held();
}

void RedisCache::submit(CacheOp op) {
  if (invalidates(op.verb)) {
    op.done = [this, key = op.key, is_prefix = op.verb == CacheVerb::kClear,
               done = std::move(op.done)](const CacheResult& result) {
      if (result.outcome == Outcome::kDone || result.outcome == Outcome::kFull) {
        context_.recent.add({key, is_prefix, result.now});
      }
      done(result);
    };
  }
  if (op.verb != CacheVerb::kClear) return enqueue({std::move(op)});
  const auto [clears, is_new] = clears_.try_emplace(std::move(op.key));
  clears->second.push_back(std::move(op.done));
  if (is_new) clear_order_.push_back(clears);
  flush_soon();
}

void RedisCache::start_clears() {
  while (clears_under_way_ < kClearsAtOnce && !clear_order_.empty()) {
    auto clears = clears_.extract(clear_order_.front());
    clear_order_.pop_front();
    ++clears_under_way_;
    // Or the clear would be repeated on a master that it has just run on.
    for (const auto& master : masters_) master->identify();
    drop_prefix(context_.submit, deployment_, deployment_.topology().masters(), clears.key(),
                [this, callers = std::move(clears.mapped())](CacheResult result) {
                  --clears_under_way_;
                  flush_soon();
                  for (const Dropped& done : callers) {
                    done(result);
                    result.dropped = 0;  // the first has left nothing for the others
                  }
                });
  }
}

void RedisCache::release_held() {
  for (Command& command : std::exchange(held_, {})) {
    const CacheMaster* master = master_for(command);
    const CacheVerb verb = command.op.verb;
    const std::string_view why =
        master == nullptr || master->admits(verb) ? "" : master->obstacle(verb);
    why.empty() ? enqueue(std::move(command))
                : command.op.done({failure(Outcome::kUnavailable, std::string(why))});
  }
}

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
    start_clears();
    for (Queue* queue : {&turns_, &small_, &large_}) flush(*queue);
  });
}

CacheMaster* RedisCache::master_for(const Command& command) const {
  const redis::Node* node =
      command.asked.empty() ? deployment_.topology().master_of(deployment_.slot_of(command.op.key))
                            : deployment_.topology().follow(command.asked);
  const auto found = std::ranges::find(masters_, node, [](auto& one) { return one->node().get(); });
  return found == masters_.end() ? nullptr : found->get();
}

void RedisCache::flush(Queue& queue) {
  absl::flat_hash_map<CacheMaster*, std::vector<Command>> by_master;
  while (!queue.commands.empty() && queue.in_flight < queue.window) {
    Command command = std::move(queue.commands.front());
    queue.commands.pop_front();
    CacheMaster* master = master_for(command);
    if (master == nullptr) {
      command.op.done({failure(Outcome::kUnavailable, deployment_.no_master())});
    } else if (master->admits(command.op.verb)) {
      by_master[master].push_back(std::move(command));
      ++queue.in_flight;
    } else {
      master->identify();
      const std::string_view why = master->obstacle(command.op.verb);
      why.empty() ? held_.push_back(std::move(command))
                  : command.op.done({failure(Outcome::kUnavailable, std::string(why))});
    }
  }
  for (auto& [master, commands] : by_master) send(queue, *master, std::move(commands));
}

void RedisCache::send(Queue& queue, CacheMaster& master, std::vector<Command> commands) {
  redis::Request request{.run_id = master.run_id()};
  for (const Command& command : commands) write(command, request);
  master.node()->send(
      queue.lane, std::move(request),
      [this, &queue, node = master.node(), weak = master.weak_from_this(), sent = Clock::now(),
       batch = std::make_shared<std::vector<Command>>(std::move(commands))](
          const redis::Response& response) {
        queue.in_flight -= batch->size();
        flush_soon();
        if (const auto same = weak.lock(); same && !response.failure.empty()) {
          same->note_failure(response.failure, sent);
        }
        for (size_t index = 0; Command & command : *batch) {
          index += command.asked.empty() ? 1 : 2;
          if (response.failure.empty()) {
            read(std::move(command), response[index - 1], *node, sent);
          } else if (response.sent) {
            command.op.done({failure_of(response)});
          } else if (command.redirects++ == 0) {
            enqueue(std::move(command));  // another server may have taken this one's place
          } else {
            command.op.done({failure(Outcome::kUnavailable, response.failure)});
          }
        }
      });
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
  std::string ticket;
  put_all(ticket, deployment_.layout().instance(), BigEndian<kSerialBytes>(op.serial));
  std::vector<std::string> words{
      command.with_source ? "EVAL" : "EVALSHA",
      std::string(command.with_source ? kCacheScript.source : kCacheScript.sha), "1",
      Layout::turn_key(tag, op.key)};
  if (op.verb != CacheVerb::kRenew && op.verb != CacheVerb::kYield) {
    words[2] = "4";
    words.insert(words.end(),
                 {op.key, Layout::absent_key(tag, op.key), Layout::stale_key(tag, op.key)});
  }
  const auto text = [](Millis time) { return std::to_string(time.count()); };
  words.insert(words.end(), {kVerbNames[static_cast<size_t>(op.verb)],
                             {op.id.data(), op.id.size()},
                             ticket,
                             channel_prefix_,
                             text(op.ttl),
                             text(op.window),
                             std::to_string(command.whole ? 0 : kSmallValue)});
  if (op.verb == CacheVerb::kClaim) {
    words.insert(words.end(), {text(op.askers.narrowest), text(op.askers.widest),
                               op.askers.take_over ? "1" : "0"});
  }
  std::vector<std::string_view> views(words.begin(), words.end());
  if (op.value) views.emplace_back(*op.value);
  request.add(views);
}

void RedisCache::read(Command command, redis::Reply reply, redis::Node& node, Time sent) {
  const auto& done = command.op.done;
  if (reply.is_error()) {
    if (reply.text().starts_with("WRONGTYPE")) return done({wrong_type("another type")});
    const Fault fault = fault_of(reply.text());
    const bool follows =
        is_redirection(fault) && deployment_.topology().follow(reply.text()) != nullptr;
    if ((!follows && fault != Fault::kNoScript) || command.redirects++ >= kMostRedirects) {
      Result result = failure_of(reply.text(), deployment_, node);
      // The script reports a full Redis itself, once it has done what it could.
      if (result.outcome == Outcome::kFull) result.outcome = Outcome::kUnavailable;
      return done({std::move(result)});
    }
    command.with_source = command.with_source || fault == Fault::kNoScript;
    command.asked = fault == Fault::kAsk ? reply.text() : "";
    return enqueue(std::move(command));
  }

  CacheResult result{{.now = Clock::now(), .sent = sent, .lease = command.op.ttl}};
  if (command.op.verb == CacheVerb::kRead) {
    return read_value(std::move(command), reply.text(), std::move(result));
  }
  if (reply[kOutcome].text() == "large") {
    command.whole = true;
    return enqueue(std::move(command));
  }
  read_script_reply(command.op.verb, reply, result);
  done(result);
  deliver(reply[kNotices].text());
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

void RedisCache::deliver(std::string_view notices) const {
  for_each_notice(notices, [this](Notice notice, Serial serial) {
    news_.notice(notice, serial, Clock::now());
  });
}

// As hand_out in cache.lua writes it.
void RedisCache::read_handout(std::string_view message) const {
  ByteReader reader(message);
  const std::string_view kind = reader.text(1);
  Handout handout{.failed = kind == "F", .was_takeover = reader.number<1>() != 0};
  handout.turn = reader.number<7>();
  const std::string_view key = reader.text(reader.number<3>());
  if (reader.overran() || (!handout.failed && reader.left() > value_limit_)) return;
  if (kind != "A") handout.text = std::make_shared<std::string>(reader.rest());
  news_.handout(key, handout, Clock::now());
}

}  // namespace lockbroker::store
