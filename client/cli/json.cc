#include "client/cli/json.h"

namespace lockctl {
namespace {

JsonObject to_json(const v1::Owner& owner) {
  return JsonObject()
      .text("program", owner.program())
      .text("host", owner.host())
      .number("pid", owner.pid())
      .text("task", owner.task());
}

JsonObject to_json(const v1::Party& party) {
  return JsonObject()
      .text("label", party.label())
      .text("broker", party.broker())
      .text("mode", mode_name(party.mode()))
      .number("permits", party.permits())
      .number("fence", party.fence())
      .number("age_ms", party.age_ms())
      .number("expires_in_ms", party.expires_in_ms())
      .flag("kept", party.kept())
      .object("owner", to_json(party.owner()))
      .flag("lender", party.lender());
}

JsonObject to_json(const v1::Deadlock::Step& step) {
  return JsonObject()
      .object("owner", to_json(step.owner()))
      .text("broker", step.broker())
      .text("holds", step.holds())
      .text("awaits", step.awaits())
      .number("waited_ms", step.waited_ms());
}

JsonObject to_json(const v1::Busiest::Name& entry) {
  return JsonObject()
      .text("name", entry.name())
      .number("grants", entry.grants())
      .number("waited_ms", entry.waited_ms());
}

std::vector<JsonObject> each_json(const auto& messages) {
  std::vector<JsonObject> objects;
  objects.reserve(messages.size());
  for (const auto& message : messages) objects.push_back(to_json(message));
  return objects;
}

}  // namespace

JsonObject to_json(const v1::LockState& lock) {
  return JsonObject()
      .text("name", lock.name())
      .number("holder_count", lock.holder_count())
      .number("waiter_count", lock.waiter_count())
      .number("capacity", lock.capacity())
      .text("foreign", lock.foreign())
      .list("holders", each_json(lock.holders()))
      .list("waiters", each_json(lock.waiters()));
}

JsonObject to_json(const v1::BrokerStatus& status) {
  return JsonObject()
      .text("id", status.id())
      .text("version", status.version())
      .text("topology", status.topology())
      .flag("granting", status.granting())
      .text("detail", status.detail())
      .number("opens_in_ms", status.opens_in_ms())
      .number("lease_ms", status.lease_ms())
      .number("streams", status.streams())
      .number("holds", status.holds())
      .number("waiters", status.waiters())
      .number("memory_used_bytes", status.memory_used_bytes())
      .number("memory_budget_bytes", status.memory_budget_bytes())
      .text("redis", status.redis())
      .number("database", status.database())
      .flag("dev", status.dev());
}

JsonObject to_json(const v1::Grant& grant) {
  JsonObject extra_fences;
  for (const auto& [name, fence] : grant.extra_fences()) extra_fences.number(name, fence);
  return JsonObject()
      .text("token", grant.token())
      .number("fence", grant.fence())
      .number("valid_ms", grant.valid_ms())
      .object("extra_fences", extra_fences);
}

JsonObject to_json(const v1::Evicted& evicted) {
  return JsonObject().list("evicted", each_json(evicted.holders()));
}

JsonObject to_json(const v1::Deadlock& deadlock) {
  return JsonObject()
      .flag("only_possible", deadlock.only_possible())
      .list("steps", each_json(deadlock.steps()));
}

JsonObject to_json(const v1::PastHold& hold) {
  return JsonObject()
      .text("name", hold.name())
      .object("owner", to_json(hold.owner()))
      .text("label", hold.label())
      .text("broker", hold.broker())
      .text("mode", mode_name(hold.mode()))
      .number("fence", hold.fence())
      .number("waited_ms", hold.waited_ms())
      .number("held_ms", hold.held_ms())
      .number("ended_at_ms", hold.ended_at_ms())
      .text("ending", ending_name(hold.ending()))
      .text("cause", hold.cause());
}

JsonObject to_json(const v1::Busiest& busiest) {
  return JsonObject()
      .number("window_ms", busiest.window_ms())
      .list("by_grants", each_json(busiest.by_grants()))
      .list("by_waiting", each_json(busiest.by_waiting()));
}

JsonObject to_json(const v1::Fleet::Member& broker) {
  return JsonObject()
      .text("id", broker.id())
      .text("version", broker.version())
      .number("lease_ms", broker.lease_ms())
      .number("uptime_ms", broker.uptime_ms());
}

}  // namespace lockctl
