#include "server/api/insights.h"

#include "server/api/call.h"
#include "server/api/events.h"
#include "server/api/fields.h"
#include "server/api/owners.h"
#include "server/insight/insight.h"

namespace lockbroker::api {
namespace {

std::string name_in(const Service& service, std::string_view key) {
  return std::string(name_of(key, service.settings.key_prefix));
}

void add(const Service& service, const insight::Cycle& cycle, v1::Deadlocks& out) {
  v1::Deadlock& deadlock = *out.add_deadlocks();
  deadlock.set_only_possible(cycle.only_possible);
  for (const insight::Step* before = &cycle.steps.back(); const insight::Step& step : cycle.steps) {
    v1::Deadlock::Step& shown = *deadlock.add_steps();
    write_owner(step.owner, shown);
    shown.set_broker(step.broker);
    shown.set_holds(name_in(service, std::exchange(before, &step)->awaits));
    shown.set_awaits(name_in(service, step.awaits));
    shown.set_waited_ms(step.waited.count());
  }
}

void add(const Service& service, const insight::PastHold& hold, v1::History& out) {
  v1::PastHold& shown = *out.add_holds();
  shown.set_name(name_in(service, hold.key));
  write_owner(hold.owner, shown);
  shown.set_label(hold.label);
  shown.set_broker(hold.broker);
  shown.set_mode(static_cast<v1::LockMode>(static_cast<int>(hold.mode) + 1));
  shown.set_fence(hold.fence);
  shown.set_waited_ms(hold.waited.count());
  shown.set_held_ms(hold.held.count());
  shown.set_ended_at_ms(hold.ended_at);
  shown.set_ending(static_cast<v1::PastHold::Ending>(hold.ending));
  shown.set_cause(hold.cause);
}

void add(const Service& /*service*/, const insight::Fleet::Member& member, v1::Fleet& out) {
  v1::Fleet::Member& shown = *out.add_brokers();
  shown.set_id(member.id);
  shown.set_lease_ms(static_cast<int32_t>(member.lease.count()));
  shown.set_version(member.version);
  shown.set_uptime_ms(member.uptime.count());
}

// Makes a response of the list that Redis gives.
template <class Response>
auto listing(const Service& service, const Respond<Response>& respond) {
  return [&service, respond](const std::string& failure, const auto& items) {
    Response response;
    for (const auto& item : items) add(service, item, response);
    respond(failure.empty() ? grpc::Status() : grpc::Status(grpc::UNAVAILABLE, failure), response);
  };
}

}  // namespace

void get_deadlocks(const Service& service, const v1::GetDeadlocksRequest& /*request*/,
                   const Respond<v1::Deadlocks>& respond) {
  service.insight.deadlocks.read(listing(service, respond));
}

void get_history(const Service& service, const v1::GetHistoryRequest& request,
                 const Respond<v1::History>& respond) {
  const Reading reading{service.settings, Clock::now()};
  Fields fields(reading);
  const bool of_all = request.name().empty();
  const Key key =
      of_all ? Key(service.settings.key_prefix) : fields.lock_key(request.name(), "name");
  if (const auto& fault = fields.fault())
    return respond({code_of(fault->refusal), fault->message}, {});
  service.insight.history.read(key.text(), of_all, listing(service, respond));
}

void get_busiest(const Service& service, const v1::GetBusiestRequest& /*request*/,
                 const Respond<v1::Busiest>& respond) {
  const auto list = [&](const std::vector<insight::Busiest::Name>& names, auto& out) {
    for (const insight::Busiest::Name& name : names) {
      v1::Busiest::Name& shown = *out.Add();
      shown.set_name(name_in(service, name.key));
      shown.set_grants(name.grants);
      shown.set_waited_ms(name.waited.count());
    }
  };
  const insight::Busiest busiest = service.insight.recorder.busiest(Clock::now());
  v1::Busiest response;
  list(busiest.by_grants, *response.mutable_by_grants());
  list(busiest.by_waiting, *response.mutable_by_waiting());
  response.set_window_ms(busiest.window.count());
  respond({}, response);
}

void get_fleet(const Service& service, const v1::GetFleetRequest& /*request*/,
               const Respond<v1::Fleet>& respond) {
  service.insight.fleet.read(listing(service, respond));
}

}  // namespace lockbroker::api
