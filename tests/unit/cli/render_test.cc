#include <algorithm>
#include <catch2/catch.hpp>

#include "client/cli/fleet_tables.h"
#include "client/cli/json.h"
#include "client/cli/lock_tables.h"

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

TEST_CASE("An owner is shown beside the label, or in its place") {
  v1::LockState lock = held("a", 0);
  v1::Owner& owner = *lock.mutable_holders(0)->mutable_owner();
  owner.set_program("orders");
  owner.set_pid(41);
  owner.set_host("pod");
  owner.set_task("worker");
  CHECK(holders_phrase(lock) == "held by job (orders[41]@pod worker, on b1, for 0ms)");
  CHECK_THAT(list_table({lock}), Contains("orders[41]@pod worker  job"));
  lock.mutable_holders(0)->clear_label();
  CHECK(holders_phrase(lock) == "held by orders[41]@pod worker (on b1, for 0ms)");
}

TEST_CASE("A lender is marked") {
  v1::LockState lock = held("a", 0);
  lock.mutable_holders(0)->set_lender(true);
  CHECK_THAT(lock_table(lock), Contains("a lender") && Contains("(lender)"));
  CHECK_THAT(list_table({lock}), Contains("(lender)"));
  CHECK_THAT(to_json(lock).str(), Contains(R"("lender":true)"));
}

TEST_CASE("The status says when memory is over its budget") {
  v1::BrokerStatus status;
  status.set_memory_budget_bytes(200 << 20);
  status.set_memory_used_bytes(25 << 19);
  CHECK_THAT(status_table("a", status), Contains("12.5 MiB of a budget of 200 MiB\n"));
  status.set_memory_used_bytes(201 << 20);
  CHECK_THAT(status_table("a", status), Contains("new work is refused"));
}

TEST_CASE("A cycle of whole processes is only possibly a deadlock") {
  v1::Deadlocks found;
  found.add_deadlocks();
  CHECK_THAT(deadlock_tables(found), Catch::StartsWith("Deadlock"));
  found.mutable_deadlocks(0)->set_only_possible(true);
  CHECK_THAT(deadlock_tables(found), Catch::StartsWith("Possible deadlock"));
}

TEST_CASE("The busiest names are ranked side by side, as far as there is room") {
  v1::Busiest busiest;
  busiest.set_window_ms(60'000);
  for (const char* name : {"hot", "warm", "cool"}) {
    busiest.add_by_grants()->set_name(name);
  }
  busiest.mutable_by_grants(0)->set_grants(900);
  busiest.add_by_waiting()->set_name("slow");
  busiest.mutable_by_waiting(0)->set_waited_ms(4000);
  CHECK(busiest_table(busiest, 2, 80) ==
        "Busiest on this broker in the last 1m\n"
        "BY GRANTS  GRANTS  BY WAITING  WAITED\n"
        "hot        900     slow        4s\n"
        "warm       0\n");
}

TEST_CASE("No text in the fleet's views can act on a terminal") {
  const std::string odd = "\x1b[2J";
  v1::History history;
  v1::PastHold& hold = *history.add_holds();
  hold.set_name(odd);
  hold.set_cause(odd);
  hold.mutable_owner()->set_task(odd);
  v1::Deadlocks deadlocks;
  deadlocks.add_deadlocks()->add_steps()->set_awaits(odd);
  v1::Fleet fleet;
  fleet.add_brokers()->set_version(odd);
  v1::Busiest busiest;
  busiest.add_by_waiting()->set_name(odd);
  for (const std::string& text :
       {history_table(history), deadlock_tables(deadlocks), fleet_table(fleet),
        busiest_table(busiest, 5, 80), to_json(hold).str()}) {
    CHECK_THAT(text, Contains("1b[2J") && !Contains("\x1b"));
  }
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
