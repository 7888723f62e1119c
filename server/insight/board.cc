#include "server/insight/board.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/base/loop.h"
#include "server/store/failure.h"
#include "server/store/script_call.h"

namespace lockbroker::insight {

struct Board::Call {
  store::ScriptCall script;
  Done done;
  size_t stores;
  size_t failures = 0;
  std::vector<Texts> replies;

  void succeed(redis::Reply reply) {
    Texts& texts = replies.emplace_back();
    for (size_t i = 0; i < reply.size(); ++i) texts.emplace_back(reply[i].text());
    if (replies.size() == stores / 2 + 1) done({}, replies);
  }

  void fail(const std::string& failure) {
    if (++failures == stores - stores / 2) done(failure, {});
  }
};

Board::Board(Loop& loop, std::vector<store::Deployment*> stores)
    : loop_(loop), stores_(std::move(stores)) {}

std::string Board::instance() const { return std::string(stores_.front()->layout().instance()); }

void Board::call(std::string_view topic, const Texts& arguments, Done done) {
  std::string key = fmt::format("lockbroker:{}:{{board}}:{}", store::kLayoutVersion, topic);
  const auto call = std::make_shared<Call>(
      Call{{store::kBoardScript, {std::move(key)}, arguments}, std::move(done), stores_.size()});
  for (store::Deployment* store : stores_) send(call, *store, true);
}

void Board::send(const std::shared_ptr<Call>& call, store::Deployment& store, bool may_follow) {
  redis::Topology& topology = store.topology();
  const auto master =
      std::ranges::find(topology.masters(), topology.master_of(store.slot_of(call->script.keys[0])),
                        [](const auto& node) { return node.get(); });
  if (master == topology.masters().end()) {
    return loop_.defer([call, failure = store.no_master()] { call->fail(failure); });
  }
  const auto on_response = [this, call, &store, may_follow,
                            node = *master](const redis::Response& response) {
    if (!response.failure.empty()) return call->fail(response.failure);
    if (!response[0].is_error()) return call->succeed(response[0]);
    const std::string_view error = response[0].text();
    if (may_follow && store::fault_of(error) == store::Fault::kMoved &&
        store.topology().follow(error) != nullptr) {
      return send(call, store, false);
    }
    call->fail(fmt::format("Redis at {} answered: {}", node->address(), error));
  };
  store::send(call->script, *master, redis::Lane::kScan, on_response);
}

}  // namespace lockbroker::insight
