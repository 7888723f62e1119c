#pragma once

#include "server/store/failure.h"

namespace lockbroker::store {

// What becomes of an operation whose batch Redis refused without running it.
enum class Detour : uint8_t {
  kSubmitAgain,  // to whichever master now has its slot
  kSendAlone,    // to the same master, since a call with one key runs while its slot is moving
  kAskTarget,    // alone and after ASKING, to the master that the slot is moving to
  kFail,
};

struct Refused {
  Fault fault;
  bool denied;        // by the ACL
  bool alone;         // the batch had only this operation
  bool target_known;  // the error names one of the masters
  bool target_ready;  // and that has been checked
};

[[nodiscard]] inline Detour detour_of(const Op& op, const Refused& batch) {
  constexpr uint8_t kMostRedirects = 8;
  const Fault fault = batch.fault;
  if (op.redirects >= kMostRedirects) return Detour::kFail;
  if (fault == Fault::kMoved && batch.target_known) return Detour::kSubmitAgain;
  // The user may lack only one of the keys.
  if (batch.denied && !batch.alone) return Detour::kSendAlone;
  // An acquire names the fence counter too, so it must wait until its slot has moved.
  if (op.verb == Verb::kAcquire) return Detour::kFail;
  if (!batch.alone && (fault == Fault::kAsk || fault == Fault::kTryAgain)) {
    return Detour::kSendAlone;
  }
  return fault == Fault::kAsk && batch.target_ready ? Detour::kAskTarget : Detour::kFail;
}

}  // namespace lockbroker::store
