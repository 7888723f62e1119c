// lockctl's verbs. Each returns the exit status, or throws.
#pragma once

#include "client/cli/arguments.h"
#include "client/cli/text.h"

namespace lockctl {

int run(const Arguments& arguments);
int acquire(const Arguments& arguments);
int renew(const Arguments& arguments);
int release(const Arguments& arguments);
int list(const Arguments& arguments);
int inspect(const Arguments& arguments);
int watch(const Arguments& arguments);
int top(const Arguments& arguments);
int force_release(const Arguments& arguments);
int deadlocks(const Arguments& arguments);
int history(const Arguments& arguments);
int brokers(const Arguments& arguments);
int cache_get(const Arguments& arguments);
int cache_load(const Arguments& arguments);
int cache_put(const Arguments& arguments);
int cache_clear(const Arguments& arguments);
int cache_invalidate(const Arguments& arguments);
int status(const Arguments& arguments);
int health(const Arguments& arguments);

// Prints a verb's answer in the form that was asked for, and returns 0.
int show(const Arguments& arguments, const JsonObject& json, const std::string& text);

}  // namespace lockctl
