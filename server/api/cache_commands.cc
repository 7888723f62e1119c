#include "server/api/cache_commands.h"

#include "server/api/fields.h"
#include "server/base/random.h"

namespace lockbroker::api {
namespace {

using core::Command;

constexpr Millis kLongestTtl = std::chrono::years(100);

// It must fit in a status, which gRPC keeps to a few kilobytes.
constexpr size_t kLongestFailure = 1024;

Millis read_span(Fields& fields, int64_t ms, std::string_view field) {
  const Millis span = fields.span(ms, field);
  fields.require(span <= kLongestTtl, field, "is over 100 years");
  return std::min(span, kLongestTtl);
}

// Shortened by the jitter; 0 for none.
Millis read_ttl(Fields& fields, int64_t ms, Millis usual, const config::Cache& cache) {
  if (ms == -1) return Millis(0);
  fields.require(ms >= 0, "ttl_ms", "is negative, and not -1");
  const Millis ttl = ms == 0 ? usual : read_span(fields, ms, "ttl_ms");
  const auto most_cut = static_cast<int64_t>(static_cast<double>(ttl.count()) * cache.jitter);
  return std::max(ttl - Millis(random_between(0, most_cut)), Millis(1));
}

// It cuts between two UTF-8 characters.
std::string shortened(const std::string& text) {
  if (text.size() <= kLongestFailure) return text;
  size_t size = kLongestFailure;
  while (size > 0 && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size) + "...";
}

}  // namespace

Command fill_command(const v1::FillRequest& request, const std::string& token,
                     const Reading& reading, bool needs_token) {
  Fields fields(reading);
  const config::Cache& cache = reading.settings.cache;
  core::Fill fill{.token = fields.token(token, needs_token),
                  .ttl = read_ttl(fields, request.ttl_ms(),
                                  request.absent() ? cache.absent_ttl : cache.ttl, cache),
                  .failed = !request.failure().empty()};
  if (fill.token && fill.token->kind != core::Token::Kind::kLoad) {
    fields.require(false, "token", "is that of a lock, not of a load");
    fill.token.reset();
  }
  fields.require(!request.absent() || request.value().empty(), "value", "is set, and so is absent");
  fields.require(!fill.failed || (!request.absent() && request.value().empty()), "failure",
                 "is set, and so is value or absent");
  fields.bound(request.value().size(), reading.settings.limits.value_bytes, "value", "value-bytes");
  fill.refusal = std::move(fields.fault());
  if (fill.refusal || request.absent()) return fill;
  fill.value = fill.failed ? std::make_shared<std::string>(shortened(request.failure()))
                           : std::make_shared<std::string>(request.value());
  return fill;
}

Command get_or_load_command(const v1::GetOrLoadRequest& request, const Reading& reading,
                            const Sending& sending) {
  Fields fields(reading);
  const int64_t wait_ms =
      request.has_wait_ms() ? request.wait_ms() : reading.settings.cache.wait.count();
  return fields.or_fault(core::GetOrLoad{fields.cache_key(request.key()),
                                         fields.deadline(wait_ms, sending.age), sending.generation,
                                         read_span(fields, request.stale_ms(), "stale_ms")});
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

Command read_get(const v1::GetRequest& request, const Reading& reading) {
  Fields fields(reading);
  return fields.or_fault(core::CacheCall{core::Get{fields.cache_key(request.key())}});
}

Command read_put(const v1::PutRequest& request, const Reading& reading) {
  Fields fields(reading);
  const config::Cache& cache = reading.settings.cache;
  core::Put put{.key = fields.cache_key(request.key()),
                .ttl = read_ttl(fields, request.ttl_ms(), cache.ttl, cache),
                .window = read_span(fields, request.stale_ms(), "stale_ms"),
                .if_absent = request.if_absent()};
  fields.bound(request.value().size(), reading.settings.limits.value_bytes, "value", "value-bytes");
  if (!fields.fault()) put.value = std::make_shared<std::string>(request.value());
  return fields.or_fault(core::CacheCall{std::move(put)});
}

Command read_clear(const v1::ClearRequest& request, const Reading& reading) {
  Fields fields(reading);
  fields.require(!fields.name(request.prefix(), "prefix").empty(), "prefix", "is empty");
  return fields.or_fault(core::CacheCall{core::Clear{request.prefix()}});
}

}  // namespace lockbroker::api
