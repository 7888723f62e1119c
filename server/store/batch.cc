#include "server/store/batch.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "server/base/bytes.h"
#include "server/store/scripts.h"

namespace lockbroker::store {
namespace {

// The order in which the script takes operations.
enum Section : uint8_t {
  kPlainReleases,
  kPlainRenewals,
  kPlainAcquires,
  kPlainFences,
  kGeneral,
  kQueuedAcquires,  // last, so as to find free what the batch has released
  kSections
};

// The codes and states of scripts/general.lua and lock.lua.
enum class Code : uint8_t {
  kDone,
  kQueued,
  kBusy,
  kForeign,
  kGone,
  kClosed,
  kVoid,
  kUpgrade,
  kNewer,
  kDamaged,
  kQueueFull,
  kOutOfMemory,
  kMoved,
  kStillKept,
  kClearing,
};
enum class State : uint8_t { kWaiting = 1, kReserved, kHeld, kKept };
constexpr int kWatched = 4;
// Added to a code by scripts/lending.lua.
constexpr int kLent = 64;
constexpr int kAwaited = 128;
// What a batch sets aside for its exclusive lenders. It takes more microseconds than this to run,
// so the counter does not outrun Redis's clock.
constexpr Fence kSpareFences = 16;
using Flag = BigEndian<1>;
// Each change of owner among a batch's plain acquires costs Redis a fifth more for that acquire.
constexpr size_t kMostOwnerRuns = 8;

struct WireHeader {
#define NUMBER(name, width) int64_t name = 0;
#define TEXT(name) std::string_view name;
#include "server/store/scripts/header.def"
#undef NUMBER
#undef TEXT

  void append_to(std::string& out) const {
#define NUMBER(name, width) , BigEndian<width>(name)
#define TEXT(name) , BigEndian<2>((name).size()), name
    put_all(out
#include "server/store/scripts/header.def"
    );
#undef NUMBER
#undef TEXT
  }
};

bool needs_spare_fences(const Op& op) {
  return op.party.lends && op.party.mode == Mode::kExclusive && !ends(op.verb);
}

Section section_of(const Op& op, bool registers) {
  if (op.party.is_loan()) return kGeneral;
  if (op.has_place) return kQueuedAcquires;
  // A plain operation trusts the id, which a request_id can give to a later hold.
  const bool plain = op.owned && !op.party.repeatable && op.ends_at == 0 && !op.adopts;
  if (op.verb == Verb::kRelease && plain && op.keep == Millis(0)) return kPlainReleases;
  if (op.verb == Verb::kRenew && plain && !op.only_checks && !registers) return kPlainRenewals;
  if (op.verb == Verb::kAcquire && op.label.empty() && !op.only_reenters) return kPlainAcquires;
  if (op.verb == Verb::kSetFence && op.label.empty() && !registers) return kPlainFences;
  return kGeneral;
}

// The party's note: the broker's name, with the owner's text after a tab, and then the label.
void append_note(std::string& out, const Layout& layout, const Op& op) {
  if (!op.owner) {
    if (!op.label.empty()) put_all(out, layout.broker_name(), op.label);
    return;
  }
  const std::string_view broker = std::string_view(layout.broker_name()).substr(2);
  const std::string_view process = *op.owner->process;
  const std::string_view task = op.owner->task.text();
  const std::string_view tab(&Owner::kSeparator, 1);
  const std::string_view before_task = task.empty() ? "" : tab;
  put_all(out, BigEndian<2>(broker.size() + 1 + process.size() + before_task.size() + task.size()),
          broker, tab, process, before_task, task, op.label);
}

// Among too many tasks the plain acquires name only their processes. Each task is left to the
// hold's first renewal or the waiter's next acquire, which a short hold or wait never has.
bool names_tasks(std::span<const Owner* const> owners) {
  size_t changes = 0;
  for (size_t i = 1; i < owners.size(); ++i) changes += owners[i] != owners[i - 1] ? 1 : 0;
  return changes < kMostOwnerRuns;
}

// The header's `acquire_owners`.
std::string owner_runs(std::span<const Owner* const> owners, bool with_tasks) {
  const auto alike = [with_tasks](const Owner* a, const Owner* b) {
    return a == b || (!with_tasks && a != nullptr && b != nullptr && a->process == b->process);
  };
  std::string runs;
  for (size_t end = 1; end <= owners.size(); ++end) {
    const Owner* owner = owners[end - 1];
    if (end < owners.size() && alike(owner, owners[end])) continue;
    const std::string text = owner == nullptr ? "" : with_tasks ? owner->text() : *owner->process;
    put_all(runs, BigEndian<2>(end), BigEndian<1>(text.size()), text);
  }
  return runs;
}

void append_op(std::string& out, const Layout& layout, const Op& op, Section section) {
  const Party& party = op.party;
  if (party.is_loan()) put_all(out, BigEndian<1>('S'), party.lender);
  if (section >= kGeneral) {
    put_all(out, BigEndian<1>(op.verb), Flag(op.waits), Flag(op.only_reenters), Flag(op.silent),
            Flag(op.restorable), Flag(op.only_checks), Flag(party.repeatable), Flag(op.adopts),
            Flag(op.owned), Flag(op.repeats), BigEndian<5>(op.lease.count()),
            BigEndian<5>(op.keep.count()), BigEndian<6>(op.ends_at), BigEndian<7>(op.fence));
  }
  put_all(out, party.id, layout.instance(), BigEndian<kSerialBytes>(op.serial),
          BigEndian<1>(static_cast<int>(party.mode) + (party.watched ? kWatched : 0)),
          BigEndian<4>(party.lends ? 1 : party.permits), BigEndian<4>(party.capacity),
          party.reentry, BigEndian<2>(op.generation),
          BigEndian<2>(section <= kPlainRenewals ? 0 : op.attempt));
  if (lists(op.verb)) {
    put_all(out, BigEndian<2>(op.most_waiters), op.cursor);
  } else if (op.verb == Verb::kRecheck) {
    out += op.cursor;
  } else if (section >= kGeneral) {
    append_note(out, layout, op);
  } else if (section == kPlainRenewals && op.names_task) {
    out += op.owner->text();
  } else if (section == kPlainFences) {
    put<7>(out, op.fence);
  }
}

Mode mode_of(int64_t kind) { return static_cast<Mode>(std::min<int64_t>(kind % kWatched, 2)); }

std::pair<Party, std::string> read_party_and_label(ByteReader& reader) {
  Party party;
  reader.fill(party.id);
  reader.text(kInstanceBytes + kSerialBytes);
  party.mode = mode_of(reader.number<1>());
  party.permits = reader.number<4>();
  party.capacity = reader.number<4>();
  reader.fill(party.reentry);
  reader.number<4>();               // the attempt
  reader.text(reader.number<2>());  // the broker
  return {party, std::string(reader.rest())};
}

// Its rows may have been made for another broker, `page.age` ago.
void read_page(ByteReader& reader, Result& page) {
  LockView view;
  view.capacity = reader.number<4>();
  view.holder_count = reader.number<4>();
  view.waiter_count = reader.number<4>();
  page.cursor = reader.text(reader.number<1>());
  size_t reserved = 0;  // listed before the queue, but in no order
  while (reader.left() > 0) {
    Id id{};
    reader.fill(id);
    const auto state = static_cast<State>(reader.number<1>());
    Listed party{.id = id, .mode = mode_of(reader.number<1>()), .kept = state == State::kKept};
    const auto permits = static_cast<uint32_t>(reader.number<4>());
    party.lends = party.mode != Mode::kSemaphore && permits > 0;
    party.permits = party.lends ? 0 : permits;
    party.fence = reader.number<7>();
    party.age = Millis(reader.number<6>()) + page.age;
    party.expires_in = std::max(Millis(reader.number<6>()) - page.age, Millis(1));
    ByteReader note(reader.text(reader.number<4>()));
    const std::string_view name = note.text(note.number<2>());
    party.broker = name.substr(0, name.find(Owner::kSeparator));
    party.owner = name.substr(std::min(party.broker.size() + 1, name.size()));
    party.label = note.rest();
    reserved += state == State::kReserved ? 1 : 0;
    (state >= State::kHeld ? view.holders : view.waiters).push_back(std::move(party));
  }
  std::ranges::stable_sort(view.holders, {}, &Listed::fence);
  std::ranges::stable_sort(std::span(view.waiters).first(reserved), std::greater(), &Listed::age);
  page.view = std::make_shared<LockView>(std::move(view));
}

void read_result(std::string_view text, const Op& op, int64_t redis_now, Result& result) {
  ByteReader reader(text);
  const int64_t marked = reader.number<1>();
  const auto code = static_cast<Code>(marked % kLent);
  result.lent = (marked & kLent) != 0;
  result.awaited = (marked & kAwaited) != 0;
  const Millis span(reader.number<6>());
  (code == Code::kDone && !lists(op.verb) ? result.lease
   : code == Code::kStillKept             ? result.kept_for
                                          : result.retry_in) = span;
  result.fence = reader.number<7>();
  result.granted_at = reader.number<6>();
  result.age = Millis(std::max<int64_t>(redis_now - result.granted_at, 0));
  const int64_t fence_flags = reader.number<1>();
  result.old_fence = (fence_flags & 1) != 0;
  result.fence_lives = (fence_flags & 2) != 0;
  const auto fail = [&](Outcome outcome, std::string detail) {
    result.outcome = outcome;
    result.detail = std::move(detail);
  };
  const auto read_party = [&] {
    if (reader.left() == 0) return;
    result.party_and_label =
        std::make_shared<std::pair<Party, std::string>>(read_party_and_label(reader));
  };
  switch (code) {
    case Code::kDone:
      return lists(op.verb) ? read_page(reader, result) : read_party();
    case Code::kQueued:
      result.has_place = true;
      result.life = result.granted_at;
      result.cursor = reader.rest();
      return fail(Outcome::kQueued, {});
    case Code::kBusy:
      return fail(Outcome::kBusy, {});
    case Code::kForeign:
      if (!lists(op.verb)) return fail(Outcome::kForeign, {});
      result.view = std::make_shared<LockView>(
          LockView{.foreign = span == Millis(0)
                                  ? fmt::format("a {} with no TTL", reader.rest())
                                  : fmt::format("a {} that expires in {:.1f}s", reader.rest(),
                                                static_cast<double>(span.count() - 1) / 1000)});
      return;
    case Code::kStillKept:
      read_party();
      [[fallthrough]];
    case Code::kGone:
      return fail(Outcome::kGone, {});
    case Code::kMoved:
      return fail(Outcome::kMoved, "the client has moved the command to another stream");
    case Code::kClosed:
      result.has_place = op.verb == Verb::kAcquire && op.waits;
      result.life = result.granted_at;
      return fail(Outcome::kClosed, {});
    case Code::kVoid:
      return fail(Outcome::kInterrupted, "the request reached Redis too late");
    case Code::kClearing:
      return fail(Outcome::kInterrupted, "a crowd of lapsed holders or waiters is being cleared");
    case Code::kUpgrade:
      return fail(Outcome::kImpossible,
                  "reentry_key holds the lock as shared, and re-entering it as exclusive would "
                  "deadlock; release it first");
    case Code::kNewer:
      return fail(Outcome::kImpossible,
                  fmt::format("the lock is stored in layout {}, newer than this broker's {}; "
                              "upgrade this broker",
                              reader.rest(), kLayoutVersion));
    case Code::kDamaged:
      return fail(Outcome::kImpossible,
                  fmt::format("the lock's key cannot be used: {}", reader.rest()));
    case Code::kQueueFull:
      return fail(Outcome::kFull, "the lock's queue is full (lockbroker.limits.queue)");
    case Code::kOutOfMemory:
      return fail(Outcome::kFull, "Redis is out of memory (maxmemory)");
  }
}

}  // namespace

void Batch::write(const Layout& layout, const BatchHeader& header, redis::Request& request) {
  // The sections run one after another, so only a lock's first operation may be plain, or an
  // acquire that follows another hold's plain release.
  std::vector<Section> sections;
  sections.reserve(ops_.size());
  std::array<uint16_t, kSections> counts{};
  std::array<std::optional<Millis>, kSections> leases;
  absl::flat_hash_map<absl::string_view, size_t> latest(ops_.size() > 1 ? ops_.size() : 0);
  const bool registers = header.belief != nullptr && header.belief->registers;
  bool takes_fences = false;
  bool lends = false;
  Fence fence_floor = header.fence_floor;
  for (const Op& op : ops_) {
    Section section = header.closed ? kGeneral : section_of(op, registers);
    const bool shares_lease = section == kPlainRenewals || section == kPlainAcquires;
    if (shares_lease && leases[section].value_or(op.lease) != op.lease) section = kGeneral;
    if (ops_.size() > 1) {
      const size_t index = sections.size();
      const size_t before = std::exchange(
          latest.try_emplace({op.key.text().data(), op.key.text().size()}, index).first->second,
          index);
      const bool may_be_plain =
          before == index || (section == kPlainAcquires && sections[before] == kPlainReleases &&
                              ops_[before].party.id != op.party.id);
      if (!may_be_plain) section = std::max(section, kGeneral);
    }
    leases[section] = op.lease;
    sections.push_back(section);
    ++counts[section];
    lends = lends || needs_spare_fences(op);
    takes_fences = takes_fences || lends || op.verb == Verb::kAcquire || op.verb == Verb::kSetFence;
    if (op.verb == Verb::kSetFence) fence_floor = std::max(fence_floor, op.fence);
  }
  set_aside_ = std::ssize(ops_) - counts[kPlainReleases] - counts[kPlainRenewals] + kSpareFences;
  std::array<uint16_t, kSections> next{};
  for (size_t i = 1; i < kSections; ++i) next[i] = next[i - 1] + counts[i - 1];
  order_.resize(ops_.size());
  for (size_t i = 0; i < ops_.size(); ++i) order_[next[sections[i]]++] = i;

  // In Cluster a call with one key still runs while its slot is moving.
  const bool has_counter = takes_fences || !header.cluster;
  const std::string_view tag = header.cluster ? redis::tag_of(header.slot) : "";
  std::string acquire_waits;
  absl::InlinedVector<const Owner*, 128> owners;
  for (const uint16_t index : order_) {
    if (sections[index] != kPlainAcquires) continue;
    acquire_waits += ops_[index].waits ? '\1' : '\0';
    owners.push_back(ops_[index].owner.get());
  }
  const bool with_tasks = names_tasks(owners);
  const std::string acquire_owners = owner_runs(owners, with_tasks);
  const size_t first_acquire = counts[kPlainReleases] + counts[kPlainRenewals];
  without_tasks_ = {first_acquire, first_acquire + (with_tasks ? 0 : owners.size())};
  std::string arguments;
  arguments.reserve(160 + ops_.size() * 52);
  WireHeader{
      .has_counter = has_counter,
      .least_counter = header.least_counter,
      .in_cluster = header.cluster,
      .registers = registers,
      .evicts_any_key = registers && header.belief->evicts_any_key,
      .takes_fences = takes_fences,
      .spare_fences = lends ? kSpareFences : 0,
      .closed = header.closed,
      .quorum = header.quorum,
      .sharded = header.sharded,
      // Asking costs a step for each channel, and saves two PUBLISHes for each operation.
      .asks_who_listens = ops_.size() > 2 && header.channels < 8 * std::ssize(ops_),
      .opens_at = header.opens_at,
      .void_after = header.void_after,
      .fence_floor = fence_floor,
      .releases = counts[kPlainReleases],
      .renewals = counts[kPlainRenewals],
      .acquires = counts[kPlainAcquires],
      .fences = counts[kPlainFences],
      .renewal_lease = leases[kPlainRenewals].value_or(Millis(0)).count(),
      .acquire_lease = leases[kPlainAcquires].value_or(Millis(0)).count(),
      .queue_limit = header.queue_limit,
      .era = registers ? header.belief->era : std::string_view(),
      .record_key = registers ? header.belief->record_key : std::string_view(),
      .own_instance = layout.instance(),
      .channel_prefix = layout.channel_prefix(),
      .slot_tag = tag,
      .broker_name = layout.broker_name(),
      .acquire_waits = acquire_waits,
      .acquire_owners = acquire_owners,
  }
      .append_to(arguments);

  std::vector<size_t> ends{arguments.size()};
  ends.reserve(ops_.size() + 1);
  for (const uint16_t index : order_) {
    append_op(arguments, layout, ops_[index], sections[index]);
    ends.push_back(arguments.size());
  }

  absl::InlinedVector<std::string, 3> own_keys;
  // The prefix names no key, so a batch that needs its register waits while the slot is moving.
  if (registers) own_keys = {Layout::register_key(tag), Layout::copy_prefix(tag)};
  if (has_counter) own_keys.push_back(Layout::counter_key(tag));
  const std::string key_count = std::to_string(ops_.size() + own_keys.size());
  std::vector<std::string_view> words;
  words.reserve(2 * ops_.size() + 7);
  words.insert(words.end(), {header.with_source ? "EVAL" : "EVALSHA",
                             header.with_source ? kLockScript.source : kLockScript.sha, key_count});
  for (const uint16_t index : order_) words.emplace_back(ops_[index].key.text());
  words.insert(words.end(), own_keys.begin(), own_keys.end());
  for (size_t start = 0; const size_t end : ends) {
    words.push_back(std::string_view(arguments).substr(start, end - start));
    start = end;
  }
  request.add(words);
}

int64_t Batch::time_of(redis::Reply reply) {
  ByteReader stamp(reply[0].text());
  stamp.number<7>();
  return stamp.number<6>();
}

Batch::Summary Batch::finish(redis::Reply reply, const Result& common, Millis opens_in) {
  ByteReader stamp(reply[0].text());
  Result plain = common;
  plain.detail.clear();
  const Fence plain_fence = stamp.number<7>();
  plain.granted_at = stamp.number<6>();
  Summary summary{plain_fence, plain_fence, reply[1].text()};
  while (stamp.left() > 0) summary.unfinished.push_back(ops_[order_.at(stamp.number<2>() - 1)].key);

  std::vector<std::pair<std::string_view, size_t>> results(ops_.size());  // and their positions
  for (size_t i = 2; i + 1 < reply.size(); i += 2) {
    const size_t position = reply[i].integer() - 1;
    results[order_.at(position)] = {reply[i + 1].text(), position};
  }
  for (size_t i = 0; i < ops_.size(); ++i) {
    const Op& op = ops_[i];
    const auto [text, position] = results[i];
    plain.last_fence = plain_fence > 0 && needs_spare_fences(op) ? plain_fence + set_aside_ : 0;
    summary.highest_fence = std::max(summary.highest_fence, plain.last_fence);
    if (text.empty()) {
      plain.lease = op.lease;
      plain.fence = op.verb == Verb::kAcquire ? plain_fence : op.fence;
      op.done(plain);
      continue;
    }
    Result result = plain;
    read_result(text, op, plain.granted_at, result);
    result.lacks_task = position >= without_tasks_.first && position < without_tasks_.second &&
                        op.owner && !op.owner->task.text().empty();
    if (result.outcome == Outcome::kClosed) {
      result.opens_in = result.retry_in = opens_in;
      result.detail = common.detail;
    }
    summary.highest_fence = std::max(summary.highest_fence, result.fence);
    op.done(result);
  }
  return summary;
}

}  // namespace lockbroker::store
