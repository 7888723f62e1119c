#pragma once

#include "server/api/commands.h"

// The cache's requests, validated and turned into commands.
namespace lockbroker::api {

[[nodiscard]] core::Command read_get(const v1::GetRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_put(const v1::PutRequest& request, const Reading& reading);
[[nodiscard]] core::Command read_clear(const v1::ClearRequest& request, const Reading& reading);

// As a Session sends them.
[[nodiscard]] core::Command get_or_load_command(const v1::GetOrLoadRequest& request,
                                                const Reading& reading, const Sending& sending);
[[nodiscard]] core::Command fill_command(const v1::FillRequest& request, const std::string& token,
                                         const Reading& reading, bool needs_token);

}  // namespace lockbroker::api
