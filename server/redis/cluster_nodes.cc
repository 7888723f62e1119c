#include "server/redis/cluster_nodes.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "server/redis/endpoint.h"

namespace lockbroker::redis {
namespace {

// Takes what comes before the first `separator` off `text`.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + 1));
  return first;
}

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && rest == text.data() + text.size();
}

// ip:port@bus-port[,hostname[,name=value]...]
bool parse_location(std::string_view text, ClusterNode& node) {
  std::string_view ports = take(text, ',');
  const auto address = parse_address(take(ports, '@'));
  if (!address) return false;
  node.address = *address;
  node.ip = address->host;
  const std::string_view hostname = take(text, ',');
  if (!hostname.empty()) node.address.host = hostname;
  return true;
}

bool parse_slots(std::string_view text, std::vector<SlotRange>& slots) {
  while (!text.empty()) {
    std::string_view last = take(text, ' ');
    if (last.starts_with('[')) continue;  // a migration, which changes no owner yet
    const std::string_view first = take(last, '-');
    SlotRange range;
    if (!parse_number(first, range.first) ||
        !parse_number(last.empty() ? first : last, range.last) || range.first > range.last ||
        range.last >= kSlots) {
      return false;
    }
    slots.push_back(range);
  }
  return true;
}

// id location flags master ping-sent pong-received epoch link-state slots...
std::optional<ClusterNode> parse_line(std::string_view line) {
  ClusterNode node{.id = std::string(take(line, ' '))};
  if (!parse_location(take(line, ' '), node)) return std::nullopt;
  for (std::string_view flags = take(line, ' '); !flags.empty();) {
    const std::string_view flag = take(flags, ',');
    node.myself = node.myself || flag == "myself";
    node.master = node.master || flag == "master";
    if (flag == "noaddr" || flag == "handshake") node.address = {};
  }
  for (int unused = 0; unused < 3; ++unused) take(line, ' ');
  if (!parse_number(take(line, ' '), node.epoch)) return std::nullopt;
  node.connected = take(line, ' ') == "connected";
  if (!parse_slots(line, node.slots)) return std::nullopt;
  return node;
}

}  // namespace

std::optional<ClusterView> parse_cluster_nodes(std::string_view text, std::string_view host) {
  ClusterView view;
  while (!text.empty()) {
    std::string_view line = take(text, '\n');
    auto node = parse_line(take(line, '\r'));
    if (!node) return std::nullopt;
    if (node->myself && node->address.host.empty()) node->address.host = host;
    view.push_back(std::move(*node));
  }
  std::ranges::sort(view, [](const ClusterNode& a, const ClusterNode& b) {
    return a.myself != b.myself ? a.myself : a.id < b.id;
  });
  if (view.empty() || !view.front().myself) return std::nullopt;
  return view;
}

std::optional<Redirect> parse_redirect(std::string_view error) {
  const std::string_view kind = take(error, ' ');
  Redirect redirect{.moved = kind == "MOVED"};
  if (!redirect.moved && kind != "ASK") return std::nullopt;
  if (!parse_number(take(error, ' '), redirect.slot) || redirect.slot >= kSlots)
    return std::nullopt;
  const auto target = parse_address(take(error, ' '));
  if (!target) return std::nullopt;
  redirect.target = *target;
  if (redirect.target.host == "?") redirect.target.host.clear();
  return redirect;
}

}  // namespace lockbroker::redis
