#include "server/api/cache_commands.h"

#include "server/api/fields.h"
#include "server/base/random.h"

namespace lockbroker::api {
namespace {

using core::Command;

constexpr Millis kLongestTtl = std::chrono::years(100);

}  // namespace

Command fill_command(const v1::FillRequest& request, const std::string& token,
                     const Reading& reading, bool needs_token) {
  Fields fields(reading);
  const config::Cache& cache = reading.settings.cache;
  core::Fill fill{.token = fields.token(token, needs_token),
                  .ttl = fields.span(request.ttl_ms(), "ttl_ms")};
  fields.require(!fill.token || fill.token->kind == core::Token::Kind::kLoad, "token",
                 "is that of a lock, not of a load");
  fields.require(fill.ttl <= kLongestTtl, "ttl_ms", "is over 100 years");
  fields.require(!request.absent() || request.value().empty(), "value", "is set, and so is absent");
  fields.bound(request.value().size(), reading.settings.limits.value_bytes, "value", "value-bytes");
  fill.refusal = std::move(fields.fault());
  if (fill.refusal) return fill;
  if (fill.ttl == Millis(0)) fill.ttl = request.absent() ? cache.absent_ttl : cache.ttl;
  const auto most_cut = static_cast<int64_t>(static_cast<double>(fill.ttl.count()) * cache.jitter);
  fill.ttl = std::max(fill.ttl - Millis(random_between(0, most_cut)), Millis(1));
  if (!request.absent()) fill.value = std::make_shared<std::string>(request.value());
  return fill;
}

Command get_or_load_command(const v1::GetOrLoadRequest& request, const Reading& reading,
                            const Sending& sending) {
  Fields fields(reading);
  const int64_t wait_ms =
      request.has_wait_ms() ? request.wait_ms() : reading.settings.cache.wait.count();
  return fields.or_fault(core::GetOrLoad{
      fields.cache_key(request.key()), fields.deadline(wait_ms, sending.age), sending.generation});
}

Command read_get_or_load(const v1::GetOrLoadRequest& request, const Reading& reading) {
  return get_or_load_command(request, reading, {});
}

Command read_fill(const v1::FillRequest& request, const Reading& reading) {
  return fill_command(request, request.token(), reading, true);
}

Command read_invalidate(const v1::InvalidateRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(core::CacheCall{core::Invalidate{fields.cache_key(request.key())}});
}

}  // namespace lockbroker::api
