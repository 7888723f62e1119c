#include "server/store/cache_drops.h"

#include <algorithm>

#include "server/store/failure.h"
#include "server/store/scan.h"

namespace lockbroker::store {
namespace {

constexpr size_t kDropsAtOnce = 128;

struct Dropping : std::enable_shared_from_this<Dropping> {
  SubmitDrop submit;
  std::vector<std::string> keys;
  Dropped done;
  size_t under_way = 0;
  CacheResult total;

  void go_on() {
    while (under_way < kDropsAtOnce && !keys.empty() && total.outcome == Outcome::kDone) {
      ++under_way;
      submit({.verb = CacheVerb::kDrop,
              .key = std::move(keys.back()),
              .done = [self = shared_from_this()](const auto& result) { self->count(result); }});
      keys.pop_back();
    }
    if (under_way > 0) return;
    total.now = Clock::now();
    done(total);
  }

  void count(const CacheResult& result) {
    --under_way;
    if (result.outcome == Outcome::kDone) {
      ++total.dropped;
    } else if (result.outcome != Outcome::kGone) {
      static_cast<Result&>(total) = static_cast<const Result&>(result);
    }
    go_on();
  }
};

// It scans each master twice. The first scan voids the turns, or else a load could store its value
// behind the scan, and end its turn ahead of it.
struct Clearing : std::enable_shared_from_this<Clearing> {
  SubmitDrop submit;
  const Deployment* deployment = nullptr;
  std::vector<std::shared_ptr<redis::Node>> masters;
  std::string prefix;
  Dropped done;
  size_t scans = 0;  // that have ended
  std::string position = "0";
  int64_t dropped = 0;

  void go_on() {
    const auto& current = deployment->topology().masters();
    if (!std::ranges::all_of(masters,
                             [&](auto& node) { return std::ranges::count(current, node); })) {
      return finish({failure(Outcome::kInterrupted, "a Redis master changed during the clear")});
    }
    if (scans == 2 * masters.size()) return finish({{.now = Clock::now()}});
    const std::string start = scans % 2 == 0 ? Layout::turn_key("*", "") : "*";
    redis::Request request;
    request.add({"SCAN", position, "MATCH", start + starts_with_pattern(prefix), "COUNT", "1000"});
    masters[scans / 2]->send(redis::Lane::kScan, std::move(request),
                             [self = shared_from_this()](auto& page) { self->read(page); });
  }

  void read(const redis::Response& page) {
    if (!page.failure.empty()) return finish({failure_of(page)});
    if (page[0].is_error()) {
      return finish(
          {failure(is_denial(page[0].text()) ? Outcome::kImpossible : Outcome::kUnavailable,
                   "Redis refused a SCAN: " + std::string(page[0].text()))});
    }
    position = page[0][0].text();
    if (position == "0") ++scans;
    std::vector<std::string> keys;
    for (size_t index = 0; index < page[0][1].size(); ++index) {
      const std::string_view key = Layout::cache_key_of(page[0][1][index].text());
      if (key.starts_with(prefix)) keys.emplace_back(key);
    }
    drop_keys(submit, std::move(keys), [self = shared_from_this()](const CacheResult& result) {
      self->dropped += result.dropped;
      result.outcome == Outcome::kDone ? self->go_on() : self->finish(result);
    });
  }

  void finish(CacheResult result) const {
    result.dropped = dropped;
    done(result);
  }
};

}  // namespace

void drop_keys(const SubmitDrop& submit, std::vector<std::string> keys, Dropped done) {
  const auto dropping = std::make_shared<Dropping>();
  dropping->submit = submit;
  dropping->keys = std::move(keys);
  dropping->done = std::move(done);
  dropping->go_on();
}

void drop_prefix(const SubmitDrop& submit, const Deployment& deployment,
                 std::vector<std::shared_ptr<redis::Node>> masters, std::string prefix,
                 Dropped done) {
  if (masters.empty()) return done({failure(Outcome::kUnavailable, deployment.no_master())});
  const auto clearing = std::make_shared<Clearing>();
  clearing->submit = submit;
  clearing->deployment = &deployment;
  clearing->masters = std::move(masters);
  clearing->prefix = std::move(prefix);
  clearing->done = std::move(done);
  clearing->go_on();
}

}  // namespace lockbroker::store
