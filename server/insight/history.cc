#include "server/insight/history.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "server/base/bytes.h"
#include "server/base/owner.h"

namespace lockbroker::insight {
namespace {

constexpr size_t kMostWritten = 64;  // of each shelf, in one batch
constexpr size_t kMostRead = 1000;

// Each entry is its time and its record. A record comes twice from two Redlock nodes, or after a
// write that was repeated.
std::vector<PastHold> merge(const std::vector<Board::Texts>& replies) {
  std::vector<PastHold> holds;
  absl::flat_hash_set<absl::string_view> seen;
  for (const Board::Texts& entries : replies) {
    for (const std::string& entry : entries) {
      ByteReader reader(entry);
      const int64_t ended_at = reader.number<6>();
      const std::string_view record = reader.rest();
      if (!seen.emplace(record.data(), record.size()).second) continue;
      holds.emplace_back(decode_past_hold(record)).ended_at = ended_at;
    }
  }
  std::ranges::sort(holds, std::greater(),
                    [](const PastHold& hold) { return std::pair(hold.ended_at, hold.fence); });
  holds.resize(std::min(holds.size(), kMostRead));
  return holds;
}

}  // namespace

void History::write(Time now) {
  if (writing_) return;
  Board::Texts arguments{"remember"};
  std::array<size_t, Recorder::kShelves> counts{};
  for (size_t shelf = 0; shelf < counts.size(); ++shelf) {
    counts[shelf] = std::min(recorder_.unwritten[shelf].size(), kMostWritten);
    for (size_t i = 0; i < counts[shelf]; ++i) {
      const auto& [record, ended, mark] = recorder_.unwritten[shelf][i];
      put_all(arguments.emplace_back(), BigEndian<1>(shelf),
              BigEndian<6>((now - ended) / Millis(1)), std::string_view(record),
              BigEndian<4>(mark));
    }
  }
  if (arguments.size() == 1) return;
  writing_ = true;
  board_.call("history", arguments, [this, counts](const std::string& failure, const auto&) {
    writing_ = false;
    if (!failure.empty()) return;
    for (size_t shelf = 0; shelf < counts.size(); ++shelf) {
      auto& unwritten = recorder_.unwritten[shelf];
      unwritten.erase(unwritten.begin(), unwritten.begin() + static_cast<ptrdiff_t>(counts[shelf]));
    }
  });
}

void History::read(std::string_view key, bool is_prefix, Answer<std::vector<PastHold>> answer) {
  write(Clock::now());
  board_.call("history",
              {"recall", std::string(cut(key, kMostTextBytes)), is_prefix ? "prefix" : "whole",
               std::to_string(kMostRead)},
              [answer = std::move(answer)](const std::string& failure, const auto& replies) {
                answer(failure, merge(replies));
              });
}

}  // namespace lockbroker::insight
