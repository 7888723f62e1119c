// Seeded histories of sticky and plain callers on three real brokers and the real lock script.
// Batches, replies and notices are lost, streams are cut, brokers freeze and die, and Redis is
// flushed.

#include <fmt/format.h>

#include <catch2/catch.hpp>

#include "server/store/ids.h"
#include "tests/unit/store/model_pod.h"
#include "tests/unit/store/model_seeds.h"

namespace lockbroker::store::model {
namespace {

using core::Ending;

constexpr size_t kPods = 3;
constexpr std::array kNames{"a", "b"};
constexpr Millis kBusyTime{2500};
constexpr Millis kTimeToFinish{12'000};

struct Session final : core::Stream {
  void on_event() override {}
};

// A client with one command at a time, which behaves as docs/sessions.md asks.
struct Client {
  enum class State : uint8_t { kIdle, kWaiting, kHolding, kReleasing };

  State state = State::kIdle;
  size_t pod = 0;
  std::unique_ptr<Session> session;
  int64_t id = 0;
  size_t name = 0;
  core::Acquire acquire;
  core::Token token;
  Time deadline;  // of its hold
  Time acts_at;
  Millis keep{0};

  [[nodiscard]] bool writes() const { return acquire.hold.party.mode == Mode::kExclusive; }
};

struct Guarded {
  Fence highest = 0;
  Fence highest_written = 0;
  Time kept_until;
};

class History {
 public:
  History(ClockedRedis& redis, unsigned seed, Tally& tally)
      : seed_(seed),
        world_{redis, std::mt19937(seed)},
        tally_(tally),
        has_faults_(seed % 4 != 0),
        has_keeps_(seed % 8 != 0) {
    clients_.resize(2 + world_.below(8));
    reader_odds_ = world_.below(4);
    longest_pause_ = 1 << world_.below(8);
    for (auto& pod : pods_) pod = std::make_unique<Pod>(world_, ++pods_started_);
    for (Client& client : clients_) connect(client);
  }

  void run() {
    world_.fault_odds = has_faults_ ? 40 : 0;
    for (const Time until = world_.now + kBusyTime; world_.now < until; tick()) {
      if (has_faults_) strike();
    }
    world_.fault_odds = 0;
    is_finishing_ = true;
    for (const Time until = world_.now + kTimeToFinish; !is_over(); tick()) {
      expect(world_.now < until, "a caller was never served, or something was never freed");
    }
    for (const auto& pod : pods_) count(*pod);
    world_.redis.flush();
  }

 private:
  using State = Client::State;

  void expect(bool holds, std::string_view what) {
    if (!holds) FAIL("seed " << seed_ << ": " << what << ", after\n" << log_);
  }

  void note(const std::string& event, const Client* client = nullptr, Fence fence = 0) {
    ++tally_[event];
    log_ += fmt::format("{} {}", world_.redis_time(world_.now) - world_.started, event);
    if (client != nullptr) {
      log_ += fmt::format(" client {} pod {} {} {} sticky {} fence {}", client - clients_.data(),
                          client->pod, client->writes() ? "writes" : "reads", kNames[client->name],
                          client->acquire.sticky, fence);
    }
    log_ += '\n';
  }

  void count(const Pod& pod) {
    tally_["loans"] += pod.stats.loans;
    tally_["recalls"] += pod.stats.recalls;
    tally_["resumes"] += pod.stats.resumes;
  }

  void tick() {
    world_.now += Millis(1);
    for (const auto& [notice, serial] : std::exchange(world_.notices, {})) {
      for (const auto& pod : pods_) pod->hear(notice, serial);
    }
    for (const auto& pod : pods_) pod->step();
    for (Client& client : clients_) act(client);
  }

  bool is_over() {
    const auto is_busy = [](const auto& pod) {
      return pod->broker.is_in_use() || pod->broker.is_releasing();
    };
    if (std::ranges::any_of(pods_, is_busy) ||
        std::ranges::count(clients_, State::kIdle, &Client::state) < std::ssize(clients_)) {
      return false;
    }
    world_.redis.pass(world_.redis_time(world_.now) - world_.redis.now());
    const bool is_empty = world_.redis.lock_keys().empty();
    expect(is_empty || has_faults_ || has_keeps_, "a lock was left in Redis");
    if (!is_empty) world_.now += Millis(100);
    return is_empty;
  }

  void strike() {
    const size_t pod = world_.below(kPods);
    if (world_.one_in(60)) {
      Client& client = clients_[world_.below(clients_.size())];
      note("cut", &client);
      connect(client);
    } else if (world_.one_in(600)) {
      note("frozen");
      pods_[pod]->frozen_until = world_.now + Millis(world_.below(world_.one_in(4) ? 1500 : 100));
    } else if (world_.one_in(2500)) {
      kill(pod);
    } else if (world_.one_in(4000)) {
      note("flushed");
      world_.redis.flush();
      ++world_.era;
      world_.quiet_until = world_.now + World::kLease;
      for (Guarded& name : names_)
        name.kept_until = {};  // its broker may die before it restores it
    }
  }

  void kill(size_t pod) {
    note("killed");
    count(*pods_[pod]);
    pods_[pod] = std::make_unique<Pod>(world_, ++pods_started_);
    std::erase_if(cut_, [pod](const auto& each) { return each.first == pod; });
    for (Client& client : clients_) {
      if (client.pod != pod) continue;
      client.session.reset();
      connect(client);
    }
  }

  // Its old broker finds the stream broken only later.
  void connect(Client& client) {
    if (client.session) cut_.emplace_back(client.pod, std::move(client.session));
    client.session = std::make_unique<Session>();
    client.session->resumable = true;
    client.pod = world_.below(kPods);
    ++client.acquire.hold.generation;
    if (client.state == State::kWaiting) send(client, client.acquire);
    if (client.state == State::kReleasing) {
      send(client, core::Free{client.token, {client.keep}, true, client.deadline});
    }
    if (client.state != State::kHolding) return;
    core::Hold hold = client.acquire.hold;
    hold.members = client.token.members;
    hold.party.id = client.token.id;
    hold.party.lender = client.token.lender;
    hold.valid_until = client.deadline;
    send(client, core::Resume{std::move(hold)});
  }

  void send(Client& client, core::Command command) {
    pods_[client.pod]->broker.run({client.session.get(), client.id}, std::move(command),
                                  world_.now);
  }

  void act(Client& client) {
    if (!cut_.empty() && world_.one_in(40)) {
      core::Broker::close(*cut_.front().second, Ending::kCut, world_.now);
      core::Broker::forget(*cut_.front().second);
      cut_.pop_front();
    }
    if (pods_[client.pod]->is_frozen() || world_.one_in(4)) return;
    while (client.session->has_events()) {
      const core::Event event = client.session->pop();
      if (event.id == client.id) hear(client, event.body);
    }
    if (client.state == State::kHolding && world_.now >= client.deadline) {
      expect(has_faults_, "a hold ran out");
      client.acts_at = world_.now;
    }
    if (world_.now < client.acts_at) return;
    if (client.state == State::kIdle && !is_finishing_) return ask(client);
    if (client.state != State::kHolding) return;
    client.state = State::kReleasing;
    client.keep = Millis(has_keeps_ && world_.now < client.deadline && world_.one_in(60) ? 30 : 0);
    client.acts_at = world_.now;
    note("release", &client);
    send(client, core::Free{.parting = {client.keep}});
  }

  void ask(Client& client) {
    client.name = world_.one_in(4) ? 1 : 0;
    const Millis wait(world_.one_in(8) ? world_.below(2) * 10 : 60'000);
    const bool reads = world_.below(4) < reader_odds_;
    client.acquire = {.hold = {.party = {.id = random_id(),
                                         .reentry = world_.one_in(2) ? random_id() : Id{},
                                         .mode = reads ? Mode::kShared : Mode::kExclusive,
                                         .watched = true},
                               .owned = true,
                               .members = {{kNames[client.name]}},
                               .lease = World::kLease},
                      .sticky = !world_.one_in(6),
                      .arrived = world_.now,
                      .deadline = world_.now + wait};
    client.state = State::kWaiting;
    ++client.id;
    note("ask", &client);
    send(client, client.acquire);
  }

  void hear(Client& client, const core::Event::Body& body) {
    if (const auto* granted = std::get_if<core::Granted>(&body)) return enter(client, *granted);
    if (const auto* renewed = std::get_if<core::Renewed>(&body)) {
      if (world_.now < client.deadline) client.deadline = renewed->validity.until;
      return;
    }
    const auto* released = std::get_if<core::Released>(&body);
    const auto* failed = std::get_if<core::Failed>(&body);
    const bool was_held = released != nullptr && released->was_held;
    const bool is_busy = failed != nullptr && failed->refusal == Refusal::kBusy;
    note(was_held ? "released" : is_busy ? "busy" : "lost or refused", &client);
    expect(has_faults_ || was_held || is_busy, "a command failed");
    expect(!is_busy || world_.now >= client.acquire.deadline, "a wait ended early");
    if (was_held && client.keep > Millis(0) && !has_faults_) {
      Time& kept_until = names_[client.name].kept_until;
      kept_until = std::max(kept_until, client.acts_at + client.keep);
    }
    client.state = State::kIdle;
    client.acts_at = world_.now + Millis(world_.below(longest_pause_));
  }

  void enter(Client& client, const core::Granted& granted) {
    note("granted", &client, granted.fence);
    client.state = State::kHolding;
    client.token = core::decode_token(granted.token).value();
    client.deadline = granted.validity.until;
    client.acts_at = world_.now + Millis(world_.below(world_.one_in(25) ? 500 : 4));
    if (world_.now >= client.deadline) return;
    for (const Client& other : clients_) {
      const bool relies = other.state == State::kHolding && world_.now < other.deadline;
      expect(&other == &client || other.name != client.name || !relies ||
                 !(client.writes() || other.writes()),
             "two callers hold the lock");
    }
    Guarded& name = names_[client.name];
    expect(!client.writes() || world_.now >= name.kept_until, "a keep was cut short");
    expect(granted.fence > (client.writes() ? name.highest : name.highest_written),
           "the fence did not rise");
    name.highest = std::max(name.highest, granted.fence);
    if (client.writes()) name.highest_written = granted.fence;
  }

  unsigned seed_;
  World world_;
  Tally& tally_;
  bool has_faults_;
  bool has_keeps_;  // whose key may outlast them
  bool is_finishing_ = false;
  size_t reader_odds_;  // in four
  size_t longest_pause_;
  Serial pods_started_ = 0;
  std::array<Guarded, kNames.size()> names_;
  std::vector<Client> clients_;
  std::deque<std::pair<size_t, std::unique_ptr<Session>>> cut_;
  std::array<std::unique_ptr<Pod>, kPods> pods_;
  std::string log_;
};

TEST_CASE("Sticky and plain callers exclude each other, with rising fences, and all are served") {
  run_seeds<History>(
      60, {"loans", "recalls", "resumes", "busy", "cut", "frozen", "killed", "flushed"}, 3);
}

}  // namespace
}  // namespace lockbroker::store::model
