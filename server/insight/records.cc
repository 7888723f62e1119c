#include "server/insight/records.h"

#include "server/base/bytes.h"
#include "server/base/owner.h"
#include "server/store/ids.h"

namespace lockbroker::insight {
namespace {

constexpr size_t kShareBytes = 12;

void put_texts(std::string& out, std::initializer_list<std::string_view> texts) {
  for (const std::string_view whole : texts) {
    const std::string_view text = cut(whole, kMostTextBytes);
    put_all(out, BigEndian<1>(text.size()), text);
  }
}

void read_texts(ByteReader& reader, std::initializer_list<std::string*> texts) {
  for (std::string* text : texts) *text = reader.text(reader.number<1>());
}

void put_span(std::string& out, Millis span) { put<6>(out, std::max(span, Millis(0)).count()); }

Mode read_mode(ByteReader& reader) {
  return static_cast<Mode>(std::min<size_t>(reader.number<1>(), kModeNames.size() - 1));
}

void put_share(std::string& out, const Share& share) {
  put_all(out, BigEndian<7>(share.lock), BigEndian<1>(share.mode), BigEndian<4>(share.permits));
}

Share read_share(ByteReader& reader) {
  return {.lock = static_cast<uint64_t>(reader.number<7>()),
          .mode = read_mode(reader),
          .permits = static_cast<uint32_t>(reader.number<4>())};
}

// Calls `read` for each item of a list whose length comes next, while there are bytes.
template <class Read>
void read_list(ByteReader& reader, const Read& read) {
  for (int64_t left = reader.number<3>(); left > 0 && !reader.overran(); --left) read();
}

}  // namespace

uint64_t lock_number(std::string_view key) {
  const store::Id id = store::derived_id(key);
  return ByteReader({id.data(), id.size()}).number<7>();
}

std::string encode(const PastHold& hold) {
  std::string out;
  put_texts(out, {hold.key, hold.owner, hold.label, hold.broker, hold.cause});
  put_all(out, BigEndian<1>(hold.mode), BigEndian<1>(hold.ending), BigEndian<7>(hold.fence));
  put_span(out, hold.waited);
  put_span(out, hold.held);
  return out;
}

PastHold decode_past_hold(std::string_view bytes) {
  ByteReader reader(bytes);
  PastHold hold;
  read_texts(reader, {&hold.key, &hold.owner, &hold.label, &hold.broker, &hold.cause});
  hold.mode = read_mode(reader);
  hold.ending = static_cast<Ending>(reader.number<1>());
  hold.fence = reader.number<7>();
  hold.waited = Millis(reader.number<6>());
  hold.held = Millis(reader.number<6>());
  return hold;
}

std::string encode(const Report& report, size_t room) {
  std::string out;
  put_texts(out, {report.instance, report.broker});
  put<4>(out, report.edition);
  for (const Blocked& blocked : report.blocked) {
    const size_t start = out.size();
    put_texts(out, {blocked.owner});
    put_all(out, BigEndian<1>(blocked.is_task), BigEndian<3>(blocked.waits.size()));
    for (const Wait& wait : blocked.waits) {
      put_all(out, BigEndian<6>(wait.serial), BigEndian<4>(wait.capacity));
      put_share(out, wait.share);
      put_span(out, wait.waited);
      put_texts(out, {wait.key});
    }
    if (out.size() + kShareBytes > room) {
      out.resize(start);
      continue;
    }
    const size_t holds = std::min(blocked.holds.size(), (room - out.size()) / kShareBytes);
    put<3>(out, holds);
    for (const Share& hold : std::span(blocked.holds).first(holds)) put_share(out, hold);
  }
  return out;
}

Report decode_report(std::string_view bytes, Millis age) {
  ByteReader reader(bytes);
  Report report;
  read_texts(reader, {&report.instance, &report.broker});
  report.edition = reader.number<4>();
  while (reader.left() > 0) {
    Blocked blocked;
    read_texts(reader, {&blocked.owner});
    blocked.is_task = reader.number<1>() != 0;
    read_list(reader, [&] {
      Wait& wait = blocked.waits.emplace_back();
      wait.serial = reader.number<6>();
      wait.capacity = reader.number<4>();
      wait.share = read_share(reader);
      wait.waited = Millis(reader.number<6>()) + age;
      read_texts(reader, {&wait.key});
    });
    read_list(reader, [&] { blocked.holds.push_back(read_share(reader)); });
    if (!reader.overran()) report.blocked.push_back(std::move(blocked));
  }
  return report;
}

std::string encode(std::span<const Cycle> cycles, size_t room) {
  std::string out;
  for (const Cycle& cycle : cycles) {
    if (out.size() > room) break;
    put_all(out, BigEndian<1>(cycle.only_possible), BigEndian<3>(cycle.steps.size()));
    for (const Step& step : cycle.steps) {
      put_texts(out, {step.instance, step.broker, step.owner, step.awaits});
      put<6>(out, step.serial);
      put_span(out, step.waited);
    }
  }
  return out;
}

std::vector<Cycle> decode_cycles(std::string_view bytes, Millis age) {
  std::vector<Cycle> cycles;
  for (ByteReader reader(bytes); reader.left() > 0;) {
    Cycle cycle{.only_possible = reader.number<1>() != 0};
    read_list(reader, [&] {
      Step& step = cycle.steps.emplace_back();
      read_texts(reader, {&step.instance, &step.broker, &step.owner, &step.awaits});
      step.serial = reader.number<6>();
      step.waited = Millis(reader.number<6>()) + age;
    });
    if (!reader.overran() && !cycle.steps.empty()) cycles.push_back(std::move(cycle));
  }
  return cycles;
}

}  // namespace lockbroker::insight
