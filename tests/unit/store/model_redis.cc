#include "tests/unit/store/model_redis.h"

#include <hiredis/hiredis.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <thread>

#include "server/store/scripts.h"

namespace lockbroker::store::model {
namespace {

// Goes before the lock script, on its first line. Only the readings of the clock are replaced.
constexpr std::string_view kClockShim =
    "local real = redis "
    "local redis = setmetatable({}, { __index = real }) "
    "function redis.call(command, ...) "
    "  if command ~= 'TIME' and command ~= 'PTTL' then return real.call(command, ...) end "
    "  local now = tonumber(real.call('GET', 'lockbroker:clock')) "
    "  if command == 'TIME' then return { math.floor(now / 1000), now % 1000 * 1000 } end "
    "  local expires = real.call('PEXPIRETIME', ...) "
    "  return expires < 0 and expires or expires - now "
    "end ";

constexpr std::string_view kSetClock = R"(
  redis.call('SET', 'lockbroker:clock', ARGV[1])
  for _, key in ipairs(redis.call('KEYS', '*')) do
    local expires = redis.call('PEXPIRETIME', key)
    if expires >= 0 and expires < tonumber(ARGV[1]) then redis.call('DEL', key) end
  end)";

redis::Response receive(redisContext* connection) {
  void* reply = nullptr;
  if (redisGetReply(connection, &reply) != REDIS_OK) throw std::runtime_error(connection->errstr);
  redis::Response response;
  response.replies.emplace_back(static_cast<redisReply*>(reply));
  if (response[0].is_error()) throw std::runtime_error(std::string(response[0].text()));
  return response;
}

redis::Response send(redisContext* connection, const redis::Request& request) {
  redisAppendFormattedCommand(connection, request.wire.data(), request.wire.size());
  return receive(connection);
}

redis::Response send(redisContext* connection, std::initializer_list<std::string_view> words) {
  redis::Request request;
  request.add(words);
  return send(connection, request);
}

redisContext* connect(const std::string& socket) {
  const Time deadline = Clock::now() + std::chrono::seconds(30);
  while (Clock::now() < deadline) {
    redisContext* connection = redisConnectUnix(socket.c_str());
    if (connection->err == 0) return connection;
    redisFree(connection);
    std::this_thread::sleep_for(Millis(5));
  }
  throw std::runtime_error("redis-server did not start; is it on the PATH?");
}

}  // namespace

ClockedRedis::ClockedRedis() : commands_(nullptr, redisFree), subscriber_(nullptr, redisFree) {
  std::string pattern = std::filesystem::temp_directory_path() / "lockbroker-model-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  folder_ = pattern;
  const std::string socket = folder_ / "redis.sock";
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("redis-server", "redis-server", "--port", "0", "--unixsocket", socket.c_str(), "--save",
           "", "--dir", folder_.c_str(), "--logfile", "redis.log", nullptr);
    _exit(1);
  }
  commands_.reset(connect(socket));
  subscriber_.reset(connect(socket));
  send(subscriber_.get(), {"PSUBSCRIBE", Layout(0, "").channel_prefix() + "broker:*"});
  sha_ = call({"SCRIPT", "LOAD", std::string(kClockShim).append(kLockScript.source)})[0].text();
  call({"SET", Layout::counter_key(""), "0"});
  pass(0);
}

ClockedRedis::~ClockedRedis() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  std::filesystem::remove_all(folder_);
}

redis::Response ClockedRedis::call(std::initializer_list<std::string_view> words) {
  return send(commands_.get(), words);
}

void ClockedRedis::pass(int64_t millis) {
  now_ += millis;
  call({"EVAL", kSetClock, "0", std::to_string(now_)});
}

void ClockedRedis::flush() {
  call({"FLUSHALL"});
  pass(0);
}

std::string ClockedRedis::run(const Layout& layout, std::vector<Op> ops, uint32_t queue_limit,
                              int64_t opens_at) {
  Batch batch(std::move(ops));
  redis::Request request;
  batch.write(layout,
              {.closed = opens_at > 0,
               .opens_at = opens_at,
               .void_after = now_ + 1000,
               .queue_limit = queue_limit},
              request);
  request.wire.replace(request.wire.find(kLockScript.sha), sha_.size(), sha_);
  const redis::Response response = send(commands_.get(), request);
  const Batch::Summary summary = batch.finish(response[0], Result{}, Millis(0));
  unfinished_ = !summary.unfinished.empty();
  return published().append(summary.notices);
}

int64_t ClockedRedis::commands_run() {
  constexpr std::string_view kField = "total_commands_processed:";
  const std::string stats(call({"INFO", "stats"})[0].text());
  return std::stoll(stats.substr(stats.find(kField) + kField.size()));
}

// Whatever was published comes before the answer to a later PING.
std::string ClockedRedis::published() {
  std::string notices;
  for (redis::Response message = send(subscriber_.get(), {"PING"});
       message[0][0].text() == "pmessage"; message = receive(subscriber_.get())) {
    notices += message[0][3].text();
  }
  return notices;
}

int64_t ClockedRedis::expiry_of(const std::string& key) {
  return call({"PEXPIRETIME", key})[0].integer();
}

std::vector<std::string> ClockedRedis::lock_keys() {
  const redis::Response all = call({"KEYS", "*"});
  std::vector<std::string> keys;
  for (size_t i = 0; i < all[0].size(); ++i) {
    if (!all[0][i].text().starts_with(kReservedPrefix)) keys.emplace_back(all[0][i].text());
  }
  return keys;
}

}  // namespace lockbroker::store::model
