#include "server/insight/fleet.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "server/base/bytes.h"

namespace lockbroker::insight {
namespace {

constexpr Millis kPeriod{10'000};
// So a broker that was killed stays listed for this long at most.
constexpr Millis kLife{25'000};

}  // namespace

Board::Texts Fleet::announcement(const char* verb, Time now) const {
  const std::string instance = board_.instance();
  std::string entry;
  for (const std::string_view text :
       std::array<std::string_view, 3>{instance, settings_.id, LOCKBROKER_VERSION}) {
    put_all(entry, BigEndian<1>(text.size()), text);
  }
  put_all(entry, BigEndian<6>(settings_.lease.count()), BigEndian<6>((now - started_) / Millis(1)));
  return {verb, instance, std::to_string(kLife.count()), entry};
}

void Fleet::tick(Time now) {
  if (now < due_ || is_writing()) return;
  due_ = now + kPeriod;
  ++writing_;
  board_.call("fleet", announcement("attend", now),
              [this](const auto&, const auto&) { --writing_; });
}

void Fleet::leave() {
  if (std::exchange(due_, Time::max()) == Time::min()) return;
  ++writing_;
  board_.call("fleet", {"attend", board_.instance(), "0", ""},
              [this](const auto&, const auto&) { --writing_; });
}

void Fleet::read(Answer<std::vector<Member>> answer) {
  const auto on_replies = [answer = std::move(answer)](const std::string& failure,
                                                       const std::vector<Board::Texts>& replies) {
    std::map<std::pair<std::string, std::string_view>, Member> by_id;
    for (const Board::Texts& entries : replies) {
      for (const std::string& entry : entries) {
        ByteReader reader(entry);
        const Millis age(reader.number<6>());
        const std::string_view instance = reader.text(reader.number<1>());
        const Member member{.id = std::string(reader.text(reader.number<1>())),
                            .version = std::string(reader.text(reader.number<1>())),
                            .lease = Millis(reader.number<6>()),
                            .uptime = Millis(reader.number<6>()) + age};
        by_id.try_emplace({member.id, instance}, member);
      }
    }
    std::vector<Member> members;
    members.reserve(by_id.size());
    for (auto& [id, member] : by_id) members.push_back(std::move(member));
    answer(failure, std::move(members));
  };
  board_.call("fleet", announcement("roll", Clock::now()), on_replies);
}

}  // namespace lockbroker::insight
