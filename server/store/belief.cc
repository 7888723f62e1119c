#include "server/store/belief.h"

#include "server/store/failure.h"
#include "server/store/master_info.h"
#include "server/store/master_record.h"

namespace lockbroker::store {

// A proxy can change the server behind a connection, and a master can fail over and back under one.
void Belief::append_checks(redis::Request& request) const {
  if (!registers) request.add({"INFO", "stats"});
  request.add({"INFO", replid.empty() ? "server" : "replication"});
  request.add({"HMGET", record_key, "era", "opens_at", "beat", dial_field});
}

Belief::Finding Belief::judge(const redis::Response& response, bool closed) const {
  const size_t end = response.replies.size();
  const MasterInfo info(response[end - 2].text());
  if (replid.empty() ? info.run_id() != run_id : info.replid() != replid || !info.is_master()) {
    return {};
  }
  if (!registers && MasterInfo(response[end - 3].text()).evicted_keys() != evicted) return {};

  const redis::Reply record = response[end - 1];
  if (record.is_error()) {
    const bool moved = is_redirection(fault_of(record.text()));
    return {.holds = moved, .record_moved = moved};
  }
  const auto number = [&](size_t field) { return MasterRecord::number_in(record[field].text()); };
  // A broker of layout 1's first release closes a master without beginning an era.
  return {
      .holds = record[0].text() == era && (closed || number(1) <= opens_at) && number(2) >= beat,
      .reached_at = number(3)};
}

}  // namespace lockbroker::store
