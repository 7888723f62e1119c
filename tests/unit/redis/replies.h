#pragma once

#include <hiredis/hiredis.h>

#include <memory>
#include <string_view>

#include "server/redis/protocol.h"

namespace lockbroker::redis {

// The replies in this RESP text.
inline Response response_of(std::string_view wire) {
  const std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader(redisReaderCreate(),
                                                                        redisReaderFree);
  redisReaderFeed(reader.get(), wire.data(), wire.size());
  Response response;
  for (void* reply = nullptr;
       redisReaderGetReply(reader.get(), &reply) == REDIS_OK && reply != nullptr;) {
    response.replies.emplace_back(static_cast<redisReply*>(reply));
  }
  return response;
}

}  // namespace lockbroker::redis
