#include "server/insight/cycles.h"

#include <catch2/catch.hpp>

#include "server/insight/judge.h"

namespace lockbroker::insight {
namespace {

using Words = std::vector<std::string>;

Share share(std::string_view key, Mode mode = Mode::kExclusive, uint32_t permits = 0) {
  return {lock_number(key), mode, permits};
}

Wait wait_for(const std::string& key, Mode mode = Mode::kExclusive, Millis waited = Millis(1500)) {
  static uint64_t serial = 0;
  return {.serial = ++serial, .share = share(key, mode), .waited = waited, .key = key};
}

Blocked task(std::string name, std::vector<Share> holds, Wait wait) {
  return {std::move(name), true, {std::move(wait)}, std::move(holds)};
}

// Each cycle as its owners in order, with a "?" if it is only possible.
Words cycles_of(std::vector<Blocked> blocked) {
  const Report report{"i", "broker", 1, std::move(blocked)};
  Words all;
  for (const Cycle& cycle : find_cycles({&report, 1})) {
    std::string& words = all.emplace_back(cycle.only_possible ? "?" : "");
    for (const Step& step : cycle.steps) words += step.owner;
  }
  return all;
}

TEST_CASE("A cycle has only its own members, and not those who wait for them") {
  CHECK(cycles_of({task("W", {share("w")}, wait_for("a")), task("A", {share("a")}, wait_for("b")),
                   task("B", {share("b")}, wait_for("c")),
                   task("C", {share("c")}, wait_for("a"))}) == Words{"ABC"});
}

TEST_CASE("A chain that ends at a running holder is no cycle") {
  CHECK(cycles_of({task("A", {share("a")}, wait_for("b")), task("B", {share("b")}, wait_for("c"))})
            .empty());
}

TEST_CASE("A task that waits for itself is a cycle") {
  CHECK(cycles_of({task("A", {share("a")}, wait_for("a"))}) == Words{"A"});
}

TEST_CASE("A cycle through a process is only possible, and its other waits do not hide it") {
  const Blocked other = task("A", {share("a")}, wait_for("p"));
  Blocked process{"P", false, {wait_for("a")}, {share("p")}};
  CHECK(cycles_of({other, process}) == Words{"?AP"});
  process.waits.push_back(wait_for("elsewhere"));
  CHECK(cycles_of({other, process}) == Words{"?AP"});
}

TEST_CASE("Readers block a writer, and a reader only once it must be behind a writer") {
  const Blocked reader = task("R", {share("a", Mode::kShared)}, wait_for("b"));
  const auto with = [&](Wait wait) {
    return cycles_of({reader, task("B", {share("b")}, std::move(wait))});
  };
  CHECK(with(wait_for("a")) == Words{"RB"});
  CHECK(with(wait_for("a", Mode::kShared)).empty());
  CHECK(with(wait_for("a", Mode::kShared, 2 * kBehindWriter)) == Words{"RB"});
}

TEST_CASE("A semaphore is in a cycle only if stuck holders leave too few permits") {
  const auto with_capacity = [](uint32_t capacity) {
    const Blocked holder = task("H", {share("s", Mode::kSemaphore, 2)}, wait_for("b"));
    Wait wait = wait_for("s", Mode::kSemaphore);
    wait.share.permits = 1;
    wait.capacity = capacity;
    return cycles_of({holder, task("B", {share("b")}, wait)});
  };
  CHECK(with_capacity(2) == Words{"HB"});
  CHECK(with_capacity(3).empty());
}

TEST_CASE("A task that waits for more permits may have handed its own to workers") {
  Wait wait = wait_for("s", Mode::kSemaphore);
  wait.share.permits = wait.capacity = 1;
  const Report report{"1", "one", 1, {task("P", {share("s", Mode::kSemaphore, 1)}, wait)}};
  const std::vector<Cycle> cycles = find_cycles({&report, 1});
  REQUIRE(cycles.size() == 1);
  CHECK(cycles[0].only_possible);
}

TEST_CASE("The number of cycles is bounded") {
  std::vector<Blocked> many;
  many.reserve(2 * kMostCycles);
  for (size_t i = 0; i < 2 * kMostCycles; ++i) {
    many.push_back(task("A", {share(std::to_string(i))}, wait_for(std::to_string(i))));
  }
  CHECK(cycles_of(many).size() == kMostCycles);
}

TEST_CASE("A cycle counts once each of its brokers has reported it again") {
  Report one{"1", "one", 1, {task("A", {share("a")}, wait_for("b"))}};
  Report two{"2", "two", 1, {task("B", {share("b")}, wait_for("a"))}};
  Judge judge;
  CHECK(judge.look({one, two}).empty());
  ++one.edition;
  CHECK(judge.look({one, two}).empty());  // as if the second had died
  const Report stale = two;
  ++two.edition;
  CHECK(judge.look({stale, two, one}).size() == 1);
  two.blocked[0].waits[0] = wait_for("a");  // a new wait
  ++two.edition;
  CHECK(judge.look({one, two}).empty());
}

TEST_CASE("A report keeps to its room, and one that is cut short yields only whole callers") {
  Report report{"1", "one", 7, {}};
  report.blocked.assign(100, task("A", {share("a"), share("c")}, wait_for("b")));
  const std::string bytes = encode(report, 1000);
  CHECK(bytes.size() < 1020);
  const Report read = decode_report(bytes, Millis(100));
  REQUIRE(read.blocked.size() > 5);
  CHECK(read.edition == 7);
  CHECK(read.blocked[0].waits.at(0).waited == Millis(1600));
  CHECK(read.blocked[0].holds.at(1).lock == lock_number("c"));
  for (size_t size = 0; size < 200; ++size) {
    for (const Blocked& blocked : decode_report(bytes.substr(0, size), Millis(0)).blocked) {
      REQUIRE(blocked.holds.size() == 2);
    }
  }
}

}  // namespace
}  // namespace lockbroker::insight
