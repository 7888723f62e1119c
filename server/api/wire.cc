#include "server/api/wire.h"

#include <google/protobuf/io/coded_stream.h>

#include <tuple>

namespace lockbroker::api {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr size_t kBytesPerField = 48;
// With the event that answers it, if it is a command.
constexpr size_t kBytesPerMessage = 224;

// Protobuf's wire types.
enum : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// No type of request contains itself, so the recursion is shallow.
size_t cost_of_fields(std::string_view bytes, const Descriptor& type) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  size_t cost = 0;
  while (const uint32_t tag = input.ReadTag()) {
    const uint32_t wire_type = tag % 8;
    uint64_t number = 0;
    if ((wire_type == kVarint || wire_type == kDelimited) && !input.ReadVarint64(&number)) break;
    if (wire_type != kVarint) cost += kBytesPerField;
    const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag / 8));
    if (wire_type == kVarint && field == nullptr) cost += kBytesPerField;
    size_t length = wire_type == kFixed64 ? 8 : wire_type == kFixed32 ? 4 : 0;
    if (wire_type == kDelimited) length = std::min<uint64_t>(number, bytes.size());
    if (wire_type == kDelimited && field != nullptr && field->message_type() != nullptr) {
      cost += kBytesPerMessage +
              cost_of_fields(bytes.substr(input.CurrentPosition(), length), *field->message_type());
    }
    if (!input.Skip(static_cast<int>(length))) break;
  }
  return cost;
}

}  // namespace

grpc::Slice serialise(const google::protobuf::Message& message) {
  grpc::Slice bytes(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  return bytes;
}

size_t cost_of_parsing(std::string_view bytes, const Descriptor& type) {
  return bytes.size() + cost_of_fields(bytes, type);
}

SharedResponses::Bytes SharedResponses::recall(const Descriptor& type,
                                               const std::shared_ptr<const void>& source) const {
  return source && &type == last_type_ && source == last_source_.lock() ? last_.lock() : nullptr;
}

SharedResponses::Bytes SharedResponses::share(const google::protobuf::Message& response,
                                              const std::shared_ptr<const void>& source) {
  Bytes bytes = std::make_shared<const std::string>(response.SerializeAsString());
  absl::erase_if(by_hash_, [](const auto& entry) { return entry.second.expired(); });
  Bytes::weak_type& known = by_hash_[absl::Hash<std::string>()(*bytes)];
  if (Bytes same = known.lock(); same && *same == *bytes) bytes = std::move(same);
  last_ = known = bytes;
  last_type_ = response.GetDescriptor();
  last_source_ = source;
  return bytes;
}

grpc::Slice SharedResponses::slice_of(Bytes bytes) {
  const std::string& text = *bytes;
  return {const_cast<char*>(text.data()), text.size(),
          [](void* owner) { delete static_cast<Bytes*>(owner); }, new Bytes(std::move(bytes))};
}

}  // namespace lockbroker::api
