#include "server/config/sources.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "server/config/files.h"
#include "server/config/yaml.h"

namespace lockbroker::config {
namespace {

namespace fs = std::filesystem;
using files::Kind;

constexpr size_t kMaxNodes = 200'000;
constexpr size_t kMaxLayers = 200;
constexpr size_t kMaxFiles = 100;
constexpr int kMaxTreeDepth = 16;

// Each file is read once, so both passes see the same text, and a pipe works.
using Texts = std::map<fs::path, std::string>;

bool consume(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

fs::path normal(const fs::path& path) { return (fs::absolute("." / path) / "").lexically_normal(); }

fs::path sibling(const fs::path& file, const std::string& suffix) {
  return file.parent_path() / (file.stem().string() + suffix);
}

// Spring drops the newline that ends a value of one line.
std::string without_final_newline(std::string text) {
  if (text.ends_with('\n') && text.find('\n') == text.size() - 1) {
    text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  }
  return text;
}

std::vector<Layer> read_overrides(const Sources& sources, Budget& budget) {
  std::vector<Layer> layers{{.environment = true}};
  for (const auto& [name, value] : sources.environment) {
    layers.front().add({.name = name, .value = value, .origin = "environment"});
  }
  if (const Property* found = layers.front().find("spring.application.json")) {
    const Property json = *found;
    if (json.value.size() > files::kMaxBytes) json.fail("is too large");
    for (Layer& layer : parse_yaml(json.value, json.name, Nulls::kAbsent, budget)) {
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

// One pass over the sources. Without profiles, it reads only what can choose them.
class Pass {
 public:
  Pass(const Sources& sources, const Profiles* profiles, Texts& texts)
      : profiles_(profiles), texts_(texts), properties_(read_overrides(sources, budget_)) {
    if (sources.file) {
      if (sources.file->extension() == ".properties") refuse_properties_file(*sources.file);
      add_with_variants(*sources.file, false);
    }
    for (const Property& location : properties_.list_in(overrides(), "spring.config.import")) {
      import(location, {}, false);
    }
  }

  Properties take() { return std::move(properties_); }

 private:
  // The strongest layer outside the files that has imports.
  [[nodiscard]] const Layer& overrides() const {
    auto layer = properties_.layers().rbegin();
    while (!layer->environment && properties_.list_in(*layer, "spring.config.import").empty()) {
      ++layer;
    }
    return *layer;
  }

  [[noreturn]] static void refuse_properties_file(const fs::path& file) {
    fail_at(file.string(),
            "the broker does not read .properties files; move the Redis settings to YAML or to "
            "environment variables");
  }

  const std::string& text_of(const fs::path& file) {
    if (!texts_.contains(file)) {
      if (texts_.size() == kMaxFiles) fail_at(file.string(), "too many files are imported");
      texts_[file] = files::read(file);
    }
    return texts_[file];
  }

  // Spring would prefer such a file to the YAML beside it.
  void check_properties_file(const fs::path& file) {
    if (files::kind(file) != Kind::kFile) return;
    for (const char* word : {"redis", "lockbroker", "spring.profiles", "spring.config"}) {
      if (absl::StrContains(absl::AsciiStrToLower(text_of(file)), word)) {
        refuse_properties_file(file);
      }
    }
  }

  void add_with_variants(const fs::path& file, bool for_profile) {
    add_file(file, for_profile);
    check_properties_file(sibling(file, ".properties"));
    if (profiles_ == nullptr) return;
    for (const std::string& profile : *profiles_) {
      for (const char* extension : {".yaml", ".yml"}) {
        const fs::path variant = sibling(file, "-" + profile + extension);
        if (files::kind(variant) == Kind::kFile) add_file(variant, true);
      }
      check_properties_file(sibling(file, "-" + profile + ".properties"));
    }
  }

  void add_file(const fs::path& file, bool for_profile) {
    if (!added_.insert(normal(file)).second) return;
    for (Layer& document : parse_yaml(text_of(file), file.string(), Nulls::kEmpty, budget_)) {
      const std::vector<Property> conditions = profile_conditions(document, properties_);
      const bool conditional = for_profile || !conditions.empty();
      if (conditional) refuse_profile_settings(document);
      if (!any_matches(conditions) || !suits_platform(document, properties_)) continue;

      // An import may use its own document's keys in placeholders.
      const Layer& added = add_layer(std::move(document), file);
      for (const Property& location : properties_.list_in(added, "spring.config.import")) {
        import(location, file.parent_path(), conditional);
      }
    }
  }

  [[nodiscard]] bool any_matches(const std::vector<Property>& conditions) const {
    if (conditions.empty()) return true;
    return profiles_ != nullptr && std::ranges::any_of(conditions, [&](const Property& condition) {
             return matches(condition, *profiles_);
           });
  }

  // The result is valid until the next layer is added.
  const Layer& add_layer(Layer layer, const fs::path& source) {
    if (layers_ == kMaxLayers) fail_at(source.string(), "too many documents are imported");
    properties_.add_file(std::move(layer));
    return properties_.layers()[layers_++];
  }

  void import(const Property& location, const fs::path& folder, bool for_profile) {
    std::string rest = location.value;
    const bool optional = consume(rest, "optional:");
    const bool tree = consume(rest, "configtree:");
    const bool from_working_folder = tree || consume(rest, "file:");
    if (!from_working_folder && absl::StrContains(rest, ':')) {
      location.fail("the broker cannot read `" + rest.substr(0, rest.find(':') + 1) +
                    "` imports, which could name another Redis; give it a file without this one");
    }
    const size_t hint = tree || !rest.ends_with(']') ? std::string::npos : rest.rfind("[.");
    const bool each_folder = tree && rest.ends_with("*/");
    const fs::path named = rest.substr(0, each_folder ? rest.size() - 2 : hint);
    const fs::path path = from_working_folder ? named : folder / named;

    const Kind kind = files::kind(path);
    if (!tree && (kind == Kind::kFolder || absl::StrContains(rest, '*'))) {
      location.fail("the broker imports files one by one; name the YAML file");
    }
    if (kind == Kind::kNone) {
      if (optional) return;
      location.fail(path.string() + " does not exist; mount it for the broker too");
    }
    if (each_folder) {
      for (const fs::path& entry : files::list(path)) {
        if (!is_hidden(entry) && files::kind(entry) == Kind::kFolder) add_tree(entry, location);
      }
    } else if (tree) {
      add_tree(path, location);
    } else if (rest.ends_with(".properties") || rest.ends_with("[.properties]")) {
      check_properties_file(path);
    } else {
      add_with_variants(path, for_profile);
    }
  }

  // Kubernetes keeps a volume's real files in folders such as `..data`, and links to them.
  static bool is_hidden(const fs::path& path) { return path.filename().string().starts_with(".."); }

  void add_tree(const fs::path& root, const Property& location) {
    if (!added_.insert(normal(root)).second) return;
    Layer layer;
    read_tree(root, "", 0, location, layer);
    add_layer(std::move(layer), root);
  }

  void read_tree(const fs::path& folder, const std::string& prefix, int depth,
                 const Property& location, Layer& layer) {
    for (const fs::path& entry : files::list(folder)) {
      if (is_hidden(entry)) continue;
      Property property{
          .name = prefix + entry.filename().string(), .origin = entry.string(), .literal = true};
      const Kind kind = files::kind(entry);
      if (kind == Kind::kFile) {
        try {
          property.value = without_final_newline(files::read(entry));
        } catch (const std::system_error& error) {
          property.defect = error.what();
        }
      }
      if (depth == kMaxTreeDepth || !budget_.spend(property.value.size() + 4096)) {
        location.fail("the config tree is too large or too deep; name the folder of the secrets");
      }
      if (kind == Kind::kFolder) read_tree(entry, property.name + ".", depth + 1, location, layer);
      if (kind == Kind::kFile) layer.add(std::move(property));
    }
  }

  const Profiles* profiles_;
  Texts& texts_;
  Budget budget_{kMaxNodes};
  Properties properties_;
  std::set<fs::path> added_;
  size_t layers_ = 0;
};

// A service that shares our environment may be told to read files that we were not given.
void refuse_other_locations(const Properties& properties, const std::optional<fs::path>& file) {
  const Layer& environment = *std::ranges::find(properties.layers(), true, &Layer::environment);
  for (const char* key : {"spring.config.location", "spring.config.additional-location"}) {
    for (const Property& location : properties.list_in(environment, key)) {
      std::string path = location.value;
      const bool optional = consume(path, "optional:");
      consume(path, "file:");
      const bool ours =
          file && (normal(path) == normal(*file) || normal(path) == normal(file->parent_path()));
      if (ours || path.starts_with("classpath:")) continue;
      if (optional && files::kind(path) == Kind::kNone) continue;
      location.fail("the service reads " + path +
                    ", but the broker does not; pass that file with --config, or import it and "
                    "unset this variable for the broker");
    }
  }
  for (const Property& name : properties.list_in(environment, "spring.config.name")) {
    if (!file || file->stem() != name.value) {
      name.fail("the service reads " + name.value + ".yml; pass that file with --config");
    }
  }
}

void refuse_java_options(const Sources& sources) {
  for (const char* name : {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS"}) {
    const auto options = sources.environment.find(name);
    if (options == sources.environment.end()) continue;
    for (const char* option : {"-Dspring.profiles.", "-Dspring.config.", "-Dspring.redis.",
                               "-Dspring.data.redis.", "-Dspring.application.json"}) {
      if (!absl::StrContains(options->second, option)) continue;
      fail_at("environment", absl::StrCat(name, ": the broker does not read ", option,
                                          "…; set it as a SPRING_… variable, which both read"));
    }
  }
}

}  // namespace

Collected collect(const Sources& sources) {
  refuse_java_options(sources);
  try {
    Texts texts;
    Profiles profiles = active_profiles(Pass(sources, nullptr, texts).take());
    Properties properties = Pass(sources, &profiles, texts).take();
    refuse_other_locations(properties, sources.file);
    return {std::move(properties), std::move(profiles)};
  } catch (const std::system_error& error) {
    throw Error(printable(error.what()));
  }
}

}  // namespace lockbroker::config
