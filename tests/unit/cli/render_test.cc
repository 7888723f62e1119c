#include "client/cli/render.h"

#include <algorithm>
#include <catch2/catch.hpp>

namespace lockctl {
namespace {

using Catch::Contains;

v1::LockState held(const std::string& name, int64_t age_ms, int64_t waiters = 0) {
  v1::LockState lock;
  lock.set_name(name);
  lock.set_holder_count(1);
  lock.set_waiter_count(waiters);
  v1::Party& holder = *lock.add_holders();
  holder.set_label("job");
  holder.set_broker("b1");
  holder.set_age_ms(age_ms);
  holder.set_expires_in_ms(9000);
  return lock;
}

}  // namespace

TEST_CASE("A phrase says who is in the way") {
  CHECK(holders_phrase({}) == "free");
  v1::LockState lock = held("a", 12'000, 2);
  CHECK(holders_phrase(lock) == "held by job (on b1, for 12s), with 2 waiting");
  lock.set_holder_count(3);
  CHECK_THAT(holders_phrase(lock), Contains("and 2 more"));
  lock.mutable_holders(0)->set_kept(true);
  CHECK_THAT(holders_phrase(lock), Contains("kept by job (on b1, for 9s more)"));
}

TEST_CASE("A crowded lock's table counts those that it leaves out") {
  CHECK_THAT(lock_table(held("a", 0, 5000)), Catch::EndsWith("and 5000 more\n"));
}

TEST_CASE("Top ranks holds by age and queues by length, within the screen") {
  std::vector<v1::LockState> locks;
  for (int n = 1; n <= 50; ++n) locks.push_back(held("<" + std::to_string(n) + ">", n, 100 - n));
  const std::string top = top_tables(locks, 11, 80);
  CHECK(std::ranges::count(top, '\n') == 11);
  const std::vector places{top.find("<50>"), top.find("<47>"), top.find("Longest queues"),
                           top.find("<1>"), top.find("<2>")};
  CHECK(std::ranges::is_sorted(places));
  CHECK(places.back() != std::string::npos);
}

}  // namespace lockctl
