#pragma once

#include <google/protobuf/arena.h>

#include <array>
#include <cstddef>

namespace lockbroker::api {

// A short-lived message whose parts, up to a large batch's worth, need no allocation.
template <class Message>
class Scratch {
 public:
  Scratch()  // NOLINT(cppcoreguidelines-pro-type-member-init): the block is raw memory
      : arena_(block_.data(), block_.size()), message_(Message::default_instance().New(&arena_)) {}

  Message& operator*() { return *message_; }
  Message* operator->() { return message_; }

 private:
  alignas(std::max_align_t) std::array<char, size_t{96} << 10> block_;
  google::protobuf::Arena arena_;
  Message* message_;
};

}  // namespace lockbroker::api
