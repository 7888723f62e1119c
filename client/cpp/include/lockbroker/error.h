#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

namespace lockbroker {

enum class ErrorCode {
  kBusy,         // the lock, or another caller's load, outlasted the wait
  kLost,         // the hold ended before it was released
  kUnavailable,  // the broker, or its Redis, cannot be reached or cannot grant yet
  kCancelled,    // by the call's stop token, or by the client's destruction
  kInvalid,      // the request or the client's options are malformed
  kDenied,       // the token is missing or wrong
  kExhausted,    // one of the broker's limits, or Redis's memory, is used up
  kRefused,      // the request cannot succeed as things stand
  kLoadFailed,   // the loaders of other callers, for which this one waited, failed
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::chrono::milliseconds opens_in = {})
      : std::runtime_error(message), code_(code), opens_in_(opens_in) {}

  [[nodiscard]] ErrorCode code() const { return code_; }
  // During a quiet period, how long until Redis grants again. Otherwise zero.
  [[nodiscard]] std::chrono::milliseconds opens_in() const { return opens_in_; }
  // Throws this error as the subclass for its code, where there is one.
  [[noreturn]] void raise() const;

 private:
  ErrorCode code_;
  std::chrono::milliseconds opens_in_;
};

template <ErrorCode>
class ErrorOf : public Error {
 public:
  explicit ErrorOf(const Error& error) : Error(error) {}
};

using BusyError = ErrorOf<ErrorCode::kBusy>;
using LostError = ErrorOf<ErrorCode::kLost>;
using UnavailableError = ErrorOf<ErrorCode::kUnavailable>;
using CancelledError = ErrorOf<ErrorCode::kCancelled>;
using LoadFailedError = ErrorOf<ErrorCode::kLoadFailed>;

// What an asynchronous call ends with: a value, or the error that its blocking twin would throw.
template <class T = std::monostate>
class Result {
 public:
  Result(T value) : outcome_(std::move(value)) {}
  Result(Error error) : outcome_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return outcome_.index() == 0; }
  // Requires !ok().
  [[nodiscard]] const Error& error() const { return std::get<Error>(outcome_); }
  // Throws the error, if there is one.
  T& value() & {
    if (!ok()) error().raise();
    return std::get<T>(outcome_);
  }
  T value() && { return std::move(value()); }

 private:
  std::variant<T, Error> outcome_;
};

// Called exactly once, on the client's thread, never inside the call that was given it
// (unless the Client has been destroyed).
// It must not throw or block. It may start asynchronous calls, which leave as one batch.
template <class T = std::monostate>
using Callback = std::function<void(Result<T>)>;

}  // namespace lockbroker
