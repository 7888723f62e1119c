#include "server/store/hold_index.h"

#include <spdlog/spdlog.h>

#include "server/base/bytes.h"
#include "server/base/loop.h"
#include "server/store/ids.h"

namespace lockbroker::store {
namespace {

// Of changes, and of entries read, in one call.
constexpr size_t kSlice = 512;
constexpr int kMostExchanges = 4;
// What cannot be written while Redis is away is dropped past this.
constexpr size_t kMostUnsent = 4 * HoldIndex::kLimit;

void write_entry(std::string& out, const LongHold& hold, Time now) {
  const Party& party = hold.party;
  const Millis left = std::chrono::ceil<Millis>(std::max(hold.expires, now) - now);
  put_all(out, BigEndian<6>(left.count()), BigEndian<1>(hold.kept), BigEndian<1>(party.repeatable),
          BigEndian<1>(party.mode), party.id, party.reentry, BigEndian<4>(party.permits),
          BigEndian<4>(party.capacity), BigEndian<3>(hold.key.text().size()), hold.key.text(),
          std::string_view(hold.label));
}

LongHold read_entry(ByteReader& reader, Time now) {
  LongHold hold{.expires = now + Millis(reader.number<6>())};
  Party& party = hold.party;
  hold.fence = reader.number<7>();
  hold.kept = reader.number<1>() != 0;
  party.repeatable = reader.number<1>() != 0;
  party.mode = static_cast<Mode>(std::min<int64_t>(reader.number<1>(), 2));
  reader.fill(party.id);
  reader.fill(party.reentry);
  party.permits = reader.number<4>();
  party.capacity = reader.number<4>();
  hold.key = reader.text(reader.number<3>());
  hold.label = reader.rest();
  return hold;
}

Id read_id(ByteReader& reader) {
  Id id{};
  reader.fill(id);
  return id;
}

}  // namespace

HoldIndex::HoldIndex(Gates& gates, Events events)
    : gates_(gates),
      context_(gates.context()),
      events_(std::move(events)),
      channel_(context_.deployment.layout().index_channel()),
      alarm_(context_.loop, [this] { exchange(); }),
      announcements_(
          context_.deployment.listen(channel_, true, [this](std::string_view) { read_soon(); })) {
  read_soon();
}

Id HoldIndex::id_of(const Key& key, const Id& party, bool kept) {
  std::string text;
  put_all(text, party, BigEndian<1>(kept), key.text());
  return derived_id(text);
}

void HoldIndex::put(const Id& id, LongHold hold) {
  const End end{hold.fence};
  change(id, {end, std::move(hold)});
}

void HoldIndex::end(const Id& id, End end) { change(id, {end}); }

void HoldIndex::change(const Id& id, Change change) {
  if (change.hold && unsent_.size() >= kMostUnsent) return note_refused(1);
  if (Change& unsent = unsent_[id]; change.replaces(unsent)) unsent = std::move(change);
  if (std::exchange(write_due_, true)) return;
  context_.loop.defer([this] {
    write_due_ = false;
    exchange();
  });
}

void HoldIndex::read_soon() {
  read_again_ = true;
  alarm_.ring_by(read_at_ + gap_);
}

void HoldIndex::exchange() {
  // A change does not wait for an earlier call, in case the broker is about to be killed.
  if (exchanges_ >= (unsent_.empty() ? 1 : kMostExchanges)) return;
  const Time now = Clock::now();
  const bool wants_turn = now >= turn_at_ && events_.wants_turn();
  const auto gate = gates_.of_slot(context_.deployment.slot_of(Layout::kIndexKey));
  if (!gate || gate->fault().outcome != Outcome::kDone) return on_failure({}, wants_turn);

  std::string wanted;
  std::vector<Id> asked;
  for (auto id = wanted_.begin(); id != wanted_.end() && asked.size() < kSlice; ++id) {
    put_all(wanted, asked.emplace_back(*id));
  }
  for (const Id& id : asked) wanted_.erase(id);
  ScriptCall call{kIndexScript,
                  {std::string(Layout::kIndexKey), std::string(Layout::kUnpublishedKey)},
                  {std::string(context_.deployment.layout().instance()), edition_,
                   std::to_string(page_), std::string(random_id().data(), 8),
                   std::to_string(kLimit), gate->has_shard_channels() ? "SPUBLISH" : "PUBLISH",
                   channel_, std::to_string(wants_turn ? turn_length().count() : 0), wanted}};
  auto sent = std::make_shared<Changes>();
  while (!unsent_.empty() && sent->size() < kSlice) {
    const auto& [id, change] = *sent->insert(unsent_.extract(unsent_.begin())).position;
    std::string& argument = call.arguments.emplace_back();
    put_all(argument, id, BigEndian<7>(change.end.fence));
    change.hold ? write_entry(argument, *change.hold, now)
                : put_all(argument, BigEndian<1>(change.end.is_final));
  }

  ++exchanges_;
  read_again_ = false;
  read_at_ = now;
  send(std::move(call), gate->node(), redis::Lane::kScan,
       [this, sent, asked = std::move(asked), wants_turn](const redis::Response& response) {
         --exchanges_;
         if (response.failure.empty() && !response[0].is_error()) {
           return on_reply(response[0], wants_turn);
         }
         if (response.failure.empty()) context_.deployment.topology().follow(response[0].text());
         wanted_.insert(asked.begin(), asked.end());
         on_failure(std::move(*sent), wants_turn);
       });
}

void HoldIndex::on_reply(redis::Reply reply, bool wanted_turn) {
  const Time now = Clock::now();
  edition_ = reply[0].text();
  page_ = reply[1].integer();
  for (size_t i = 0; i < reply[4].size(); ++i) {
    ByteReader reader(reply[4][i].text());
    const Id id = read_id(reader);
    // What this broker has yet to write is newer.
    if (!unsent_.contains(id)) events_.put(id, read_entry(reader, now));
  }
  for (ByteReader pages(reply[2].text()); pages.left() > 0;) {
    const Id id = read_id(pages);
    const End end{pages.number<7>(), pages.number<1>() != 0};
    end.fence != 0 ? events_.ended(id, end) : void(wanted_.insert(id));
  }
  if (reply[2].is_nil()) {
    wanted_.clear();
    for (ByteReader ids(reply[3].text()); ids.left() > 0;) wanted_.insert(read_id(ids));
    events_.listed(wanted_);
  }
  note_refused(reply[5].integer());
  gap_ = Millis(reply[7].integer());
  if (wanted_turn) {
    const Millis free_in(reply[6].integer());
    turn_at_ = now + (free_in > Millis(0) ? free_in : turn_length());
    events_.on_turn(free_in == Millis(0));
  }

  if (!unsent_.empty()) return exchange();
  // Announcements can be lost.
  alarm_.ring_by(now + context_.timing().lease / 2);
  if (events_.wants_turn()) alarm_.ring_by(std::max(turn_at_, now + gap_));
  if (read_again_ || reply[8].integer() != 0) alarm_.ring_by(read_at_ + gap_);
  if (!wanted_.empty()) alarm_.ring_by(now + (reply[4].size() > 0 ? gap_ : Millis(0)));
}

// In Cluster, another master's holds must not wait for the index's.
void HoldIndex::on_failure(Changes unsent, bool wanted_turn) {
  for (auto& [id, earlier] : unsent) {
    const auto later = unsent_.find(id);
    if (later == unsent_.end() || !later->second.replaces(earlier))
      unsent_[id] = std::move(earlier);
  }
  if (wanted_turn && context_.deployment.is_cluster()) events_.on_turn(true);
  alarm_.ring_by(Clock::now() + context_.timing().retry_period());
}

void HoldIndex::note_refused(int64_t count) {
  if (count == 0) return;
  context_.stats.unmirrored_holds += count;
  const Time now = Clock::now();
  if (refusal_logged_at_ > now - std::chrono::minutes(1)) return;
  refusal_logged_at_ = now;
  spdlog::warn(
      "the index of long leases is full at {} entries: only this broker remembers its further "
      "ones, "
      "so they survive a loss of Redis's data only while it runs",
      kLimit);
}

}  // namespace lockbroker::store
