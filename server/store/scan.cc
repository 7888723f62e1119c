#include "server/store/scan.h"

#include <absl/strings/str_replace.h>

#include "server/base/loop.h"

namespace lockbroker::store {

std::string starts_with_pattern(std::string_view prefix) {
  return absl::StrReplaceAll(
             std::string(prefix),
             {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"]", "\\]"}}) +
         "*";
}

void scan_hashes(Loop& loop, const Deployment& deployment, std::string_view prefix,
                 const ScanCursor& cursor, std::function<void(ScanPage, Time)> done) {
  const auto& masters = deployment.topology().masters();
  if (cursor.master >= masters.size()) {
    return loop.defer(
        [&deployment, done] { done({.failure = deployment.no_master()}, Clock::now()); });
  }
  redis::Request request;
  request.add({"SCAN", cursor.position, "MATCH", starts_with_pattern(prefix), "COUNT", "2000",
               "TYPE", "hash"});
  masters[cursor.master]->send(
      redis::Lane::kScan, std::move(request),
      [cursor, count = masters.size(), done = std::move(done)](const redis::Response& response) {
        ScanPage page{.failure = response.failure, .next = cursor};
        if (page.failure.empty() && response[0].is_error()) page.failure = response[0].text();
        if (page.failure.empty()) {
          page.next.position = response[0][0].text();
          if (page.next.position == "0") page.last = ++page.next.master == count;
          for (size_t i = 0; i < response[0][1].size(); ++i) {
            const std::string_view key = response[0][1][i].text();
            if (!key.starts_with(kReservedPrefix)) page.keys.emplace_back(key);
          }
        }
        done(std::move(page), Clock::now());
      });
}

}  // namespace lockbroker::store
