#include "server/redis/protocol.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <charconv>

namespace lockbroker::redis {
namespace {

constexpr size_t header_size(size_t number) {
  size_t size = 4;
  for (; number >= 10; number /= 10) ++size;
  return size;
}

char* put_line_end(char* out) {
  out[0] = '\r';
  out[1] = '\n';
  return out + 2;
}

char* put_header(char* out, char* end, char type, size_t number) {
  *out++ = type;
  return put_line_end(std::to_chars(out, end, number).ptr);
}

}  // namespace

bool Reply::is_nil() const { return raw_ == nullptr || raw_->type == REDIS_REPLY_NIL; }

bool Reply::is_error() const { return raw_ != nullptr && raw_->type == REDIS_REPLY_ERROR; }

std::string_view Reply::text() const {
  if (raw_ == nullptr || raw_->str == nullptr) return "";
  return {raw_->str, raw_->len};
}

int64_t Reply::integer() const { return raw_ == nullptr ? 0 : raw_->integer; }

size_t Reply::size() const { return raw_ == nullptr ? 0 : raw_->elements; }

Reply Reply::operator[](size_t index) const {
  return Reply(index < size() ? raw_->element[index] : nullptr);
}

// Not hiredis's formatter, which calls sprintf for each word and allocates a copy.
void Request::add(std::span<const std::string_view> words) {
  size_t size = header_size(words.size());
  for (const std::string_view word : words) size += header_size(word.size()) + word.size() + 2;
  wire.resize(wire.size() + size);

  char* const end = wire.data() + wire.size();
  char* out = put_header(end - size, end, '*', words.size());
  for (const std::string_view word : words) {
    out = put_header(out, end, '$', word.size());
    out = put_line_end(out + word.copy(out, word.size()));
  }
  ++commands;
}

void FreeReply::operator()(redisReply* reply) const { freeReplyObject(reply); }

std::string_view info_field(std::string_view info, std::string_view field) {
  for (size_t at = info.find(field); at != std::string_view::npos; at = info.find(field, at + 1)) {
    const std::string_view rest = info.substr(at + field.size());
    if ((at == 0 || info[at - 1] == '\n') && rest.starts_with(':')) {
      return rest.substr(1, rest.find_first_of("\r\n") - 1);
    }
  }
  return "";
}

}  // namespace lockbroker::redis
