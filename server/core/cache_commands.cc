#include "server/core/cache_commands.h"

#include "server/core/context.h"
#include "server/core/load.h"
#include "server/core/loader.h"

namespace lockbroker::core {
namespace {

using store::CacheVerb;

void start_op(Context& context, Caller caller, store::CacheOp op, Time now) {
  context.start<CacheCommand>(context.new_serial(), now, caller, std::move(op));
}

}  // namespace

void listen_to_cache(Context& context) {
  context.cache->set_notice_handler(
      [&context](store::Notice notice, store::Serial serial, Time now) {
        if (Actor* actor = context.find(serial)) actor->on_notice(notice, now);
      });
}

void start_lookup(Context& context, Caller caller, GetOrLoad&& get, Time now) {
  context.start<Lookup>(context.new_serial(), now, caller, std::move(get.key), now, get.deadline);
}

void resume_load(Context& context, Caller caller, Hold&& hold, Time now) {
  context.start<Loader>(context.new_serial(), now, caller, std::move(hold), now);
}

bool fill_task(Task& task, Fill& fill, Time now) {
  auto* loader = dynamic_cast<Loader*>(&task);
  if (loader == nullptr) return false;
  fill.refusal ? loader->release({.refusal = std::move(fill.refusal)}, now)
               : loader->fill(fill.value, fill.ttl, now);
  return true;
}

void start_fill(Context& context, Caller caller, Fill&& fill, Time now) {
  if (fill.refusal) return context.tell(caller, std::move(*fill.refusal), true);
  if (!fill.token) return context.tell(caller, Filled{false}, true);
  start_op(context, caller,
           {.verb = CacheVerb::kFill,
            .key = std::string(fill.token->members[0].key.text()),
            .id = fill.token->id,
            .ttl = fill.ttl,
            .value = std::move(fill.value)},
           now);
}

void release_load(Context& context, Caller caller, const Token& token, Time now) {
  start_op(
      context, caller,
      {.verb = CacheVerb::kYield, .key = std::string(token.members[0].key.text()), .id = token.id},
      now);
}

void start_cache_call(Context& context, Caller caller, CacheCall&& call, Time now) {
  start_op(context, caller,
           {.verb = CacheVerb::kInvalidate, .key = std::move(std::get<Invalidate>(call).key)}, now);
}

}  // namespace lockbroker::core
