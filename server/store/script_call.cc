#include "server/store/script_call.h"

#include "server/store/failure.h"

namespace lockbroker::store {

redis::Request ScriptCall::request(bool with_source) const {
  const std::string key_count = std::to_string(keys.size());
  std::vector<std::string_view> words{with_source ? "EVAL" : "EVALSHA",
                                      with_source ? script.source : script.sha, key_count};
  words.insert(words.end(), keys.begin(), keys.end());
  words.insert(words.end(), arguments.begin(), arguments.end());
  redis::Request request{.run_id = run_id};
  request.add(words);
  return request;
}

void send(ScriptCall call, const std::shared_ptr<redis::Node>& node, redis::Lane lane,
          std::function<void(const redis::Response&)> done) {
  redis::Request request = call.request(false);
  node->send(lane, std::move(request),
             [call = std::move(call), node, lane,
              done = std::move(done)](const redis::Response& response) {
               const bool lacks_it = response.failure.empty() && response[0].is_error() &&
                                     fault_of(response[0].text()) == Fault::kNoScript;
               lacks_it ? node->send(lane, call.request(true), done) : done(response);
             });
}

}  // namespace lockbroker::store
