#include "tests/bench/cpp/direct.h"

#include <hiredis/hiredis.h>

#include <deque>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string_view>

namespace lockbroker::bench {
namespace {

// These two make the calls that Redisson's scripts make when nobody re-enters.
constexpr std::string_view kLockScript = R"(
local lock, lease, owner = KEYS[1], ARGV[1], ARGV[2]
if redis.call('exists', lock) == 1 and redis.call('hexists', lock, owner) == 0 then
  return redis.call('pttl', lock)
end
redis.call('hincrby', lock, owner, 1)
redis.call('pexpire', lock, lease))";

constexpr std::string_view kUnlockScript = R"(
local lock, channel, latch, owner = KEYS[1], KEYS[2], KEYS[3], ARGV[3]
if redis.call('get', latch) or redis.call('hexists', lock, owner) == 0 then return 0 end
redis.call('hincrby', lock, owner, -1)
redis.call('del', lock)
redis.call(ARGV[4], channel, ARGV[1])
redis.call('set', latch, 1, 'px', ARGV[5])
return 1)";

constexpr std::string_view kLeaseMs = "30000";
constexpr std::string_view kLatchMs = "13500";

using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

// What is sent leaves when the replies that have arrived are used up.
class Pipeline {
 public:
  explicit Pipeline(const std::string& address) {
    const size_t colon = address.rfind(':');
    const int port = std::stoi(address.substr(colon + 1));
    context_.reset(redisConnect(address.substr(0, colon).c_str(), port));
    if (context_->err != 0) throw std::runtime_error(context_->errstr);
  }

  void send(std::initializer_list<std::string_view> words) {
    wire_ = '*' + std::to_string(words.size()) + "\r\n";
    for (const std::string_view word : words) {
      wire_.append("$").append(std::to_string(word.size())).append("\r\n");
      wire_.append(word).append("\r\n");
    }
    redisAppendFormattedCommand(context_.get(), wire_.data(), wire_.size());
  }

  Reply receive() {
    void* raw = nullptr;
    if (redisGetReply(context_.get(), &raw) != REDIS_OK) throw std::runtime_error(context_->errstr);
    Reply reply(static_cast<redisReply*>(raw), freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(reply->str);
    return reply;
  }

  std::string load(std::string_view script) {
    send({"SCRIPT", "LOAD", script});
    return receive()->str;
  }

 private:
  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
  std::string wire_;
};

class RedissonCommands {
 public:
  explicit RedissonCommands(Run& run) : redis_(run.job.addresses.at(0)) {
    for (int index = 0; index < run.job.callers; ++index) lockers_.emplace_back(run, index);
  }

  void drive() {
    for (Locker& locker : lockers_) begin(locker);
    for (; !awaited_.empty(); awaited_.pop_front()) {
      const auto [locker, step] = awaited_.front();
      const Reply reply = redis_.receive();
      if (step != nullptr) (this->*step)(*locker, *reply);
    }
  }

 private:
  struct Locker : Caller {
    using Caller::Caller;

    // As long as Redisson's: a UUID and a thread, and a request id of 32 digits.
    std::string owner = "00000000-0000-4000-8000-000000000000:" + std::to_string(index);
    std::string channel = "redisson_lock__channel:{" + name + "}";
    std::string latch = "redisson_unlock_latch:{" + name + "}:" + owner.substr(owner.size() - 32);
  };
  using Step = void (RedissonCommands::*)(Locker&, const redisReply&);

  void send(Locker& locker, std::initializer_list<std::string_view> words, Step on_reply) {
    redis_.send(words);
    awaited_.emplace_back(&locker, on_reply);
  }

  void begin(Locker& locker) {
    locker.ask();
    lock(locker);
  }

  void lock(Locker& locker) {
    send(locker, {"EVALSHA", lock_sha_, "1", locker.name, kLeaseMs, locker.owner},
         &RedissonCommands::on_lock);
  }

  void on_lock(Locker& locker, const redisReply& reply) {
    if (reply.type != REDIS_REPLY_NIL) return lock(locker);
    locker.granted();
    locker.enter();
    if (locker.run.job.hold.count() == 0) return unlock(locker, reply);
    // With one thread, holding on means letting every other caller have a turn.
    send(locker, {"PING"}, &RedissonCommands::unlock);
  }

  void unlock(Locker& locker, const redisReply& /*reply*/) {
    locker.leave();
    send(locker,
         {"EVALSHA", unlock_sha_, "3", locker.name, locker.channel, locker.latch, "0", kLeaseMs,
          locker.owner, "PUBLISH", kLatchMs},
         &RedissonCommands::on_unlock);
  }

  void on_unlock(Locker& locker, const redisReply& reply) {
    if (reply.integer != 1) throw std::runtime_error(locker.name + " was not held");
    send(locker, {"DEL", locker.latch}, nullptr);
    if (!locker.run.over()) begin(locker);
  }

  Pipeline redis_;
  std::string lock_sha_ = redis_.load(kLockScript);
  std::string unlock_sha_ = redis_.load(kUnlockScript);
  std::deque<Locker> lockers_;
  std::deque<std::pair<Locker*, Step>> awaited_;
};

}  // namespace

void run_redisson_commands(Run& run) {
  RedissonCommands commands(run);
  run.start();
  commands.drive();
}

void run_gets(Run& run) {
  Pipeline redis(run.job.addresses.at(0));
  std::deque<Caller> callers;
  for (int index = 0; index < run.job.callers; ++index) callers.emplace_back(run, index);
  std::deque<Caller*> awaited;
  const auto get = [&](Caller& caller) {
    caller.ask();
    redis.send({"GET", caller.name});
    awaited.push_back(&caller);
  };

  run.start();
  for (Caller& caller : callers) get(caller);
  for (; !awaited.empty(); awaited.pop_front()) {
    Caller& caller = *awaited.front();
    if (redis.receive()->type != REDIS_REPLY_STRING) throw std::runtime_error("a GET missed");
    caller.granted();
    if (!run.over()) get(caller);
  }
}

}  // namespace lockbroker::bench
