#include "server/store/ballot.h"

#include <catch2/catch.hpp>

namespace lockbroker::store {
namespace {

Ballot of_three(Verb verb, std::initializer_list<Result> votes) {
  Ballot ballot(verb, 3);
  for (const Result& vote : votes) ballot.add(vote);
  return ballot;
}

TEST_CASE("A majority grants, with its highest fence and its earliest expiry") {
  const Ballot ballot = of_three(
      Verb::kAcquire, {{.lease = Millis(900), .fence = 5}, {.lease = Millis(1000), .fence = 8}});
  REQUIRE(ballot.is_decided());
  CHECK(ballot.verdict().outcome == Outcome::kDone);
  CHECK(ballot.verdict().fence == 8);
  CHECK(ballot.verdict().lease == Millis(900));
}

TEST_CASE("A release has kept a hold unless a majority knows that it had ended") {
  const Result done;
  const Result kept{.outcome = Outcome::kGone, .kept_for = Millis(500)};
  const Result gone{.outcome = Outcome::kGone};
  const Result closed{.outcome = Outcome::kClosed};
  const Result down{.outcome = Outcome::kUnavailable};
  const auto verdict = [](std::initializer_list<Result> votes) {
    return of_three(Verb::kRelease, votes).verdict();
  };
  CHECK_FALSE(of_three(Verb::kRelease, {kept, gone}).is_decided());
  CHECK(verdict({closed, done, down}).outcome == Outcome::kDone);
  CHECK(verdict({gone, kept, done}).outcome == Outcome::kDone);
  CHECK(verdict({closed, closed, kept}).kept_for == Millis(500));
  CHECK(verdict({done, kept, kept}).kept_for == Millis(500));
  CHECK(verdict({kept, gone, gone}).kept_for == Millis(0));
  CHECK(verdict({closed, closed, gone}).outcome == Outcome::kClosed);
  CHECK(verdict({kept, down, down}).outcome == Outcome::kUnavailable);
}

TEST_CASE("A re-entry keeps its fence only if a majority has it") {
  const Result reentered{.old_fence = true, .fence = 5};
  const Result fresh{.fence = 9};
  CHECK_FALSE(of_three(Verb::kAcquire, {reentered, fresh}).is_decided());
  CHECK(of_three(Verb::kAcquire, {reentered, fresh, reentered}).verdict().fence == 5);
  CHECK(of_three(Verb::kAcquire, {reentered, fresh, fresh}).verdict().fence == 9);
}

TEST_CASE("A re-entry does not take the fence of a node that has yet to hear the agreed one") {
  const Result agreed{.old_fence = true, .fence = 5};
  const Result behind{.old_fence = true, .fence = 7};
  CHECK_FALSE(of_three(Verb::kAcquire, {behind, agreed}).is_decided());
  CHECK(of_three(Verb::kAcquire, {behind, agreed, agreed}).verdict().fence == 5);
}

TEST_CASE("A re-entry that is sent with its first hold gets the fence that that hold gets") {
  const Ballot hold = of_three(Verb::kAcquire, {{.fence = 5}, {.fence = 6}});
  const Ballot reentry = of_three(Verb::kAcquire, {{.old_fence = true, .fence = 5},
                                                   {.old_fence = true, .fence = 6},
                                                   {.old_fence = true, .fence = 7}});
  CHECK(reentry.verdict().fence == hold.verdict().fence);
}

TEST_CASE("A node in its quiet period does not vote") {
  const Result closed{.outcome = Outcome::kClosed};
  CHECK(of_three(Verb::kAcquire, {{}, closed, {.outcome = Outcome::kBusy}}).verdict().outcome ==
        Outcome::kBusy);
  CHECK(of_three(Verb::kAcquire, {{}, closed, closed}).verdict().outcome == Outcome::kClosed);
}

TEST_CASE("A hold is gone only once no majority can have it") {
  const Result gone{.outcome = Outcome::kGone};
  const Result away{.outcome = Outcome::kUnavailable};
  CHECK(of_three(Verb::kRenew, {{}, gone, away}).verdict().outcome == Outcome::kUnavailable);
  CHECK(of_three(Verb::kRenew, {gone, gone}).verdict().outcome == Outcome::kGone);
}

}  // namespace
}  // namespace lockbroker::store
