#include "server/core/cache_commands.h"

#include "server/core/cache_call.h"
#include "server/core/context.h"
#include "server/core/load.h"
#include "server/core/loader.h"

namespace lockbroker::core {
namespace {

using store::CacheVerb;

void start_op(Context& context, Caller caller, store::CacheOp op, Time now) {
  context.start<CacheCommand>(context.new_serial(), now, caller, std::move(op));
}

store::CacheOp op_of(Fill& fill) {
  return {.verb = fill.failed ? CacheVerb::kFail : CacheVerb::kFill,
          .ttl = fill.ttl,
          .value = std::move(fill.value)};
}

// Of any call but a Get.
store::CacheOp op_of(CacheCall& call) {
  if (auto* put = std::get_if<Put>(&call)) {
    return {.verb = put->if_absent ? CacheVerb::kAdd : CacheVerb::kPut,
            .key = std::move(put->key),
            .ttl = put->ttl,
            .window = put->window,
            .value = std::move(put->value)};
  }
  if (auto* clear = std::get_if<Clear>(&call)) {
    return {.verb = CacheVerb::kClear, .key = std::move(clear->prefix)};
  }
  return {.verb = CacheVerb::kInvalidate, .key = std::move(std::get<Invalidate>(call).key)};
}

}  // namespace

void listen_to_cache(Context& context) {
  context.cache->set_news(
      {.notice =
           [&context](store::Notice notice, store::Serial serial, Time now) {
             if (Actor* actor = context.find(serial)) actor->on_notice(notice, now);
           },
       .handout =
           [&context](std::string_view key, const store::Handout& handout, Time now) {
             if (Load* load = Load::find(context, key)) load->hand_out(handout, now);
           }});
}

void start_lookup(Context& context, Caller caller, GetOrLoad&& get, Time now) {
  context.start<Lookup>(context.new_serial(), now, caller, std::move(get.key), get.window, now,
                        get.deadline);
}

void resume_load(Context& context, Caller caller, Hold&& hold, Time now) {
  context.start<Loader>(context.new_serial(), now, caller, std::move(hold), now);
}

bool fill_task(Task& task, Fill& fill, Time now) {
  auto* loader = dynamic_cast<Loader*>(&task);
  if (loader == nullptr) return false;
  fill.refusal ? loader->refuse(std::move(*fill.refusal), now) : loader->conclude(op_of(fill), now);
  return true;
}

void start_fill(Context& context, Caller caller, Fill&& fill, Time now) {
  if (!fill.token) {
    return fill.refusal ? context.tell(caller, std::move(*fill.refusal), true)
                        : context.tell(caller, Filled{}, true);
  }
  store::CacheOp op = op_of(fill);
  op.key = fill.token->members[0].key.text();
  op.id = fill.token->id;
  if (!fill.refusal) return start_op(context, caller, std::move(op), now);
  note_unstored(context, op.key, fill.refusal->message);
  context.tell(caller, std::move(*fill.refusal), true);
}

void release_load(Context& context, Caller caller, const Token& token, Time now) {
  start_op(
      context, caller,
      {.verb = CacheVerb::kYield, .key = std::string(token.members[0].key.text()), .id = token.id},
      now);
}

void start_cache_call(Context& context, Caller caller, CacheCall&& call, Time now) {
  if (auto* get = std::get_if<Get>(&call)) {
    return context.start<Fetch>(context.new_serial(), now, caller, std::move(get->key));
  }
  store::CacheOp op = op_of(call);
  if (op.verb == CacheVerb::kClear) {
    for (const auto& [key, load] : context.loads) {
      if (key.starts_with(op.key)) load->void_turn();
    }
  } else if (Load* load = Load::find(context, op.key)) {
    load->void_turn();
  }
  start_op(context, caller, std::move(op), now);
}

}  // namespace lockbroker::core
