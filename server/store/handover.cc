#include "server/store/handover.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "server/redis/endpoint.h"

namespace lockbroker::store {
namespace {

// A replica is listed only once it has asked to synchronise, so its first answer is nearly final.
constexpr int kMostAsked = 3;

// Of a line such as ip=10.0.0.1,port=6379,state=online.
std::string address_of(std::string_view replica) {
  const std::map<std::string, std::string> fields =
      absl::StrSplit(std::string(replica), absl::ByAnyChar(",="));
  const auto ip = fields.find("ip");
  const auto port = fields.find("port");
  return ip == fields.end() || port == fields.end() ? "" : ip->second + ":" + port->second;
}

}  // namespace

bool proves_handover(std::string_view handover, const MasterInfo& master, const MasterInfo& witness,
                     Millis most_skew) {
  const std::vector<std::string> old = absl::StrSplit(std::string(handover), ' ');
  if (old.size() != 3) return false;
  const std::string& run_id = old[0];
  const std::string& replid = old[1];
  const std::string& evicted = old[2];
  const auto agree = [&](std::string_view field) {
    return !master.text(field).empty() && master.text(field) == witness.text(field);
  };
  // Leases that were set by one clock now run out by the other.
  const std::chrono::microseconds skew(master.number("server_time_usec") -
                                       witness.number("server_time_usec"));
  return witness.run_id() == run_id && witness.text("role") == "slave" &&
         master.text("master_replid2") == replid && agree("master_replid") &&
         agree("master_replid2") && agree("second_repl_offset") &&
         (evicted.empty() || witness.evicted_keys() == evicted) &&
         std::chrono::abs(skew) <= most_skew;
}

void HandoverProof::seek(std::string_view master_info) {
  const MasterInfo master(master_info);
  if (is_found_ || master.never_promoted()) return;
  for (int64_t i = 0; i < master.number("connected_slaves"); ++i) {
    const std::string listed = address_of(master.text(fmt::format("slave{}", i)));
    const auto address = redis::parse_address(listed);
    if (!address || asked_[listed]++ >= kMostAsked) continue;
    redis::Request request;
    request.add({"INFO"});
    context_.deployment.topology().visit(*address)->send(
        redis::Lane::kControl, std::move(request),
        [weak = weak_from_this(), info = std::string(master_info),
         read_at = Clock::now()](const redis::Response& response) {
          const auto self = weak.lock();
          if (!self || !response.failure.empty()) return;
          const Millis between = std::chrono::ceil<Millis>(Clock::now() - read_at);
          const Millis allowed = self->context_.timing().lease / 40;
          if (between <= 2 * allowed &&
              proves_handover(self->handover_, MasterInfo(info), MasterInfo(response[0].text()),
                              allowed + between)) {
            self->is_found_ = true;
            self->found_();
          }
        });
  }
}

}  // namespace lockbroker::store
