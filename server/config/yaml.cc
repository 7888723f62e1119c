#include "server/config/yaml.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <deque>
#include <set>
#include <sstream>
#include <utility>

namespace lockbroker::config {
namespace {

constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxDocuments = 100;

struct Node {
  enum class Kind { kNull, kScalar, kSequence, kMap };
  struct Entry {
    const Node* key;  // null in a sequence
    const Node* value;
  };

  Kind kind;
  int line;
  std::string text;
  bool tagged = false;  // has a tag such as !vault, whose meaning we cannot know
  std::vector<Entry> entries;
};

// Builds one document from the parser's events. YAML::Node would neither apply merges nor let us
// stop early. An alias shares its anchor's node, so only flattening multiplies anything.
class Document final : public YAML::EventHandler {
 public:
  Document(const std::string& source, Nulls nulls, Budget& budget)
      : source_(source), nulls_(nulls), budget_(budget) {}

  Layer flatten() {
    Layer layer;
    if (root_ == nullptr || root_->kind == Node::Kind::kNull) return layer;
    if (root_->kind != Node::Kind::kMap) {
      fail(root_->line, "expected YAML keys such as `spring:`, with a space after each colon");
    }
    flatten_entries(*root_, "", 0, layer);
    return layer;
  }

  [[nodiscard]] int last_line() const { return nodes_.empty() ? 0 : nodes_.back().line; }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    finish(make(Node::Kind::kNull, mark), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Node& node = make(Node::Kind::kScalar, mark);
    node.text = value;
    node.tagged = tag != "?" && tag != "!" && tag != "tag:yaml.org,2002:str" &&
                  tag != "tag:yaml.org,2002:int" && tag != "tag:yaml.org,2002:bool";
    finish(node, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark.line, "an alias is inside its own anchor; remove it");
    spend(mark.line, 0);
    finish(*found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Node::Kind::kSequence, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Node::Kind::kMap, mark, anchor);
  }
  void OnMapEnd() override {
    merge(*open_.back().node);
    close();
  }

 private:
  struct Open {
    Node* node;
    YAML::anchor_t anchor;
    const Node* key = nullptr;  // awaits its value
  };

  [[nodiscard]] std::string origin(int line) const { return absl::StrCat(source_, ":", line + 1); }

  [[noreturn]] void fail(int line, std::string_view message) const {
    fail_at(origin(line), message);
  }

  void spend(int line, size_t bytes) {
    if (!budget_.spend(bytes)) {
      fail(line, "the configuration is too large once aliases are expanded; use fewer of them");
    }
  }

  void check_depth(int line, size_t depth) const {
    if (depth >= kMaxDepth) fail(line, absl::StrCat("nested more than ", kMaxDepth, " deep"));
  }

  Node& make(Node::Kind kind, const YAML::Mark& mark) {
    spend(mark.line, 0);
    return nodes_.emplace_back(Node{.kind = kind, .line = mark.line});
  }

  void open(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(mark.line, open_.size());
    open_.push_back({&make(kind, mark), anchor});
  }

  void close() {
    const Open closed = open_.back();
    open_.pop_back();
    finish(*closed.node, closed.anchor);
  }

  void finish(const Node& node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = &node;
    if (open_.empty()) {
      root_ = &node;
      return;
    }
    Open& parent = open_.back();
    if (parent.node->kind == Node::Kind::kMap && parent.key == nullptr) {
      parent.key = &node;
    } else {
      parent.node->entries.push_back({std::exchange(parent.key, nullptr), &node});
    }
  }

  // Refuses duplicate keys, and replaces `<<` by the entries that the map does not have itself.
  void merge(Node& map) {
    std::set<std::string_view> keys;
    std::vector<Node::Entry> merged;
    for (const Node::Entry& entry : std::exchange(map.entries, {})) {
      const Node& key = *entry.key;
      if (key.kind == Node::Kind::kMap) {
        fail(key.line, "a key cannot be a map; if {{…}} is a template, render the file first");
      }
      spend(key.line, name_of(key).size());
      if (key.text == "<<") {
        if (entry.value->kind == Node::Kind::kSequence) {
          for (const Node::Entry& item : entry.value->entries) {
            spend(key.line, 0);
            merged.push_back({&key, item.value});
          }
        } else {
          merged.push_back(entry);
        }
      } else if (keys.insert(name_of(key)).second) {
        map.entries.push_back(entry);
      } else {
        fail(key.line, "duplicate key `" + key.text + "`; join the two, or put `---` between them");
      }
    }
    for (const auto& [key, other] : merged) {
      if (other->kind != Node::Kind::kMap) fail(key->line, "`<<` takes a map or a list of maps");
      for (const Node::Entry& entry : other->entries) {
        spend(key->line, name_of(*entry.key).size());
        if (keys.insert(name_of(*entry.key)).second) map.entries.push_back(entry);
      }
    }
  }

  // Spring writes a key with special characters as [/a/**], which YAML reads as a list.
  static const std::string& name_of(const Node& key) {
    return key.entries.empty() ? key.text : key.entries.front().value->text;
  }

  void flatten_entries(const Node& parent, const std::string& path, size_t depth, Layer& layer) {
    check_depth(parent.line, depth);
    size_t index = 0;
    for (const auto& [key, value] : parent.entries) {
      const int line = key != nullptr ? key->line : value->line;
      const std::string name = key != nullptr
                                   ? absl::StrCat(path, path.empty() ? "" : ".", name_of(*key))
                                   : absl::StrCat(path, "[", index++, "]");
      spend(line, 2 * name.size() + value->text.size() + source_.size());
      if (!value->entries.empty()) {
        flatten_entries(*value, name, depth + 1, layer);
      } else if (value->kind != Node::Kind::kNull || nulls_ == Nulls::kEmpty) {
        layer.add({.name = name,
                   .value = value->text,
                   .origin = origin(line),
                   .defect = value->tagged ? "begins with `!`, a YAML tag; put it in quotes" : ""});
      }
    }
  }

  const std::string& source_;
  Nulls nulls_;
  Budget& budget_;
  std::deque<Node> nodes_;
  std::map<YAML::anchor_t, const Node*> anchors_;
  std::vector<Open> open_;
  const Node* root_ = nullptr;
};

std::string cure_for(const YAML::Exception& error, const std::string& text) {
  std::istringstream lines(text);
  std::string line;
  std::string previous;
  for (int number = 0; number <= error.mark.line; ++number) {
    previous = line;
    std::getline(lines, line);
  }
  if (error.msg == YAML::ErrorMsg::UNKNOWN_TOKEN && line.find('@') != std::string::npos) {
    return "Maven replaces @name@ when it builds, so use the file from target/classes; "
           "quote any other value that begins with @";
  }
  if (line.starts_with('\t')) return "indent with spaces, not tabs";
  if (line.starts_with("```")) return "remove the Markdown fence";
  if ((previous + line).find("\u00A0") != std::string::npos) {
    return "this line or the one before has a no-break space; retype its spaces";
  }
  return "check the indentation and the space after each colon, and quote special characters";
}

// yaml-cpp takes a lone CR for text, and lets an unclosed quote swallow the rest of a file that
// ends in a newline. Either would silently hide keys.
std::string guarded(const std::string& text) {
  if (text.find('\0') != std::string::npos) return text;  // UTF-16, which yaml-cpp decodes
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}}) + "\n#";
}

}  // namespace

std::vector<Layer> parse_yaml(const std::string& text, const std::string& source, Nulls nulls,
                              Budget& budget) {
  const std::string input = guarded(text);
  std::istringstream stream(input);
  YAML::Parser parser(stream);
  std::vector<Layer> layers;
  // The bound also ends yaml-cpp's endless run of empty documents at a stray comma.
  while (layers.size() <= kMaxDocuments) {
    Document document(source, nulls, budget);
    try {
      if (!parser.HandleNextDocument(document)) return layers;
    } catch (const YAML::Exception& error) {
      if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
        fail_at(absl::StrCat(source, ":", document.last_line() + 1),
                "a quote that opens here or soon after is never closed");
      }
      const int last = static_cast<int>(std::ranges::count(input, '\n'));
      fail_at(absl::StrCat(source, ":", std::min(error.mark.line + 1, std::max(last, 1))),
              "invalid YAML (" + error.msg + "); " + cure_for(error, input));
    }
    layers.push_back(document.flatten());
  }
  fail_at(source, absl::StrCat("more than ", kMaxDocuments, " documents, or a stray comma"));
}

}  // namespace lockbroker::config
