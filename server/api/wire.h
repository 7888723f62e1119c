#pragma once

#include <absl/container/flat_hash_map.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <memory>
#include <string>
#include <string_view>

// Messages as bytes, and the memory that they take.
namespace lockbroker::api {

[[nodiscard]] inline std::string_view text_of(const grpc::Slice& slice) {
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

[[nodiscard]] grpc::Slice serialise(const google::protobuf::Message& message);

inline constexpr size_t kMostCostPerByte = 140;
// About how much memory it takes to parse and refuse a message of that type. That can be a hundred
// times its size, if it is all empty fields.
[[nodiscard]] size_t cost_of_parsing(std::string_view bytes,
                                     const google::protobuf::Descriptor& type);

// Lets equal responses that are on their way at the same time share one buffer.
class SharedResponses {
 public:
  using Bytes = std::shared_ptr<const std::string>;

  // The response that was last shared, if it has that type and was made from `source`.
  [[nodiscard]] Bytes recall(const google::protobuf::Descriptor& type,
                             const std::shared_ptr<const void>& source) const;
  // `source`, if any, is what decides all of the response's content.
  [[nodiscard]] Bytes share(const google::protobuf::Message& response,
                            const std::shared_ptr<const void>& source);
  [[nodiscard]] static grpc::Slice slice_of(Bytes bytes);

 private:
  absl::flat_hash_map<size_t, Bytes::weak_type> by_hash_;
  const google::protobuf::Descriptor* last_type_ = nullptr;
  std::weak_ptr<const void> last_source_;
  Bytes::weak_type last_;
};

}  // namespace lockbroker::api
