#include "server/insight/deadlocks.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/base/bytes.h"
#include "server/base/log_fields.h"
#include "server/base/owner.h"

namespace lockbroker::insight {
namespace {

// The reports share this much, however many brokers make them.
constexpr size_t kFleetRoom = size_t{512} << 10;
constexpr size_t kLeastRoom = size_t{1} << 10;
constexpr size_t kMostRoom = size_t{128} << 10;
// What a broker assumes until Redis has told it how many report.
constexpr size_t kLikelyReporters = 64;
// Some milliseconds' worth. A broker with more to look at looks less often.
constexpr size_t kWorkPerTick = 100'000;
constexpr size_t kMostDescribed = 8;  // steps

std::vector<Cycle> decode_verdict(const std::vector<Board::Texts>& replies) {
  // A Redlock node may have missed the latest.
  std::string_view newest;
  for (const Board::Texts& reply : replies) {
    if (!reply.empty() && !reply[0].empty() && (newest.empty() || reply[0] < newest)) {
      newest = reply[0];
    }
  }
  ByteReader reader(newest);
  const Millis age(reader.number<6>());
  return decode_cycles(reader.rest(), age);
}

std::string in_words(const Step& step) {
  const OwnerParts owner(step.owner);
  std::string words = owner.program.empty() ? "a client" : std::string(owner.program);
  if (!owner.pid.empty()) words += fmt::format("[{}]", owner.pid);
  words += owner.host.empty() ? " of " + step.broker : fmt::format(" on {}", owner.host);
  return owner.task.empty() ? words : fmt::format("{} ({})", words, owner.task);
}

}  // namespace

void Deadlocks::tick(Time now) {
  if (is_posting_) return;
  if (ticks_to_skip_ > 0) {
    --ticks_to_skip_;
    return;
  }
  Survey survey = survey_(now);
  ticks_to_skip_ = ticks_between_ = survey.work / kWorkPerTick;
  report_ = {board_.instance(), settings_.id, report_.edition + 1, std::move(survey.blocked)};
  if (!report_.blocked.empty() || has_posted_) post();
}

size_t Deadlocks::room() const {
  return std::clamp(kFleetRoom / (reporters_ == 0 ? kLikelyReporters : reporters_), kLeastRoom,
                    kMostRoom);
}

void Deadlocks::post() {
  Board::Texts arguments{"report", report_.instance, std::to_string(life().count()),
                         report_.blocked.empty() ? "" : encode(report_, room())};
  if (verdict_) arguments.push_back(encode(*verdict_, room()));
  is_posting_ = true;
  board_.call("waits", arguments, [this](const std::string& failure, const auto& replies) {
    is_posting_ = false;
    if (failure.empty()) return on_posted(replies);
    has_posted_ = false;  // whatever Redis has runs out
    verdict_.reset();
    take_in({});
  });
}

// Each reply is the verdict, the number of reports, and for the judge those reports.
void Deadlocks::on_posted(const std::vector<Board::Texts>& replies) {
  std::vector<Report> reports;
  for (const Board::Texts& reply : replies) {
    if (reply.size() < 2) continue;
    reporters_ = ByteReader(reply[1]).number<4>();
    for (const std::string& entry : std::span(reply).subspan(2)) {
      ByteReader reader(entry);
      const Millis age(reader.number<6>());
      reports.push_back(decode_report(reader.rest(), age));
    }
  }
  const bool is_judge = !reports.empty();
  has_posted_ = is_judge || !report_.blocked.empty();
  std::vector<Cycle> cycles = judge_.look(std::move(reports));
  if (!is_judge) {
    verdict_.reset();
    return take_in(decode_verdict(replies));
  }
  const bool has_news = cycles.size() != (verdict_ ? verdict_->size() : 0);
  verdict_ = std::move(cycles);
  take_in(*verdict_);
  if (!has_news) return;
  // The others should not have to wait a period more.
  board_.call(
      "waits",
      {"judge", report_.instance, std::to_string(life().count()), encode(*verdict_, room())},
      [](const auto&, const auto&) {});
}

void Deadlocks::take_in(const std::vector<Cycle>& cycles) {
  absl::flat_hash_set<uint64_t> waiting;
  for (const Blocked& blocked : report_.blocked) {
    for (const Wait& wait : blocked.waits) waiting.insert(wait.serial);
  }
  absl::erase_if(logged_, [&](uint64_t serial) { return !waiting.contains(serial); });
  recorder_.deadlocks.clear();
  for (const Cycle& cycle : cycles) {
    bool is_logged = cycle.only_possible;
    for (size_t index = 0; index < cycle.steps.size(); ++index) {
      const Step& step = cycle.steps[index];
      if (step.instance != report_.instance || !waiting.contains(step.serial)) continue;
      const std::string& words = recorder_.deadlocks[step.serial] = describe(cycle, index);
      if (cycle.only_possible || !logged_.insert(step.serial).second) continue;
      if (std::exchange(is_logged, true)) continue;
      ++stats_.deadlocks;
      const LogFields fields(name_of(step.awaits, settings_.key_prefix), 0, "deadlock");
      spdlog::warn("{}", words);
    }
  }
}

std::string Deadlocks::describe(const Cycle& cycle, size_t first) const {
  const size_t count = cycle.steps.size();
  const auto awaited_by = [&](size_t index) {
    return name_of(cycle.steps[index % count].awaits, settings_.key_prefix);
  };
  std::string words = cycle.only_possible ? "possible deadlock: " : "deadlock: ";
  for (size_t index = first; index < first + std::min(count, kMostDescribed); ++index) {
    words += fmt::format(R"({}{} holds "{}" and waits for "{}")", index == first ? "" : "; ",
                         in_words(cycle.steps[index % count]), awaited_by(index + count - 1),
                         awaited_by(index));
  }
  if (count > kMostDescribed) words += fmt::format("; and {} more", count - kMostDescribed);
  return words;
}

void Deadlocks::read(Answer<std::vector<Cycle>> answer) {
  board_.call("waits", {"verdict"},
              [answer = std::move(answer)](const std::string& failure, const auto& replies) {
                answer(failure, decode_verdict(replies));
              });
}

}  // namespace lockbroker::insight
