#include "server/config/sources.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "server/config/files.h"
#include "server/config/java_properties.h"
#include "server/config/layout.h"
#include "server/config/unseen.h"
#include "server/config/values.h"
#include "server/config/yaml.h"

namespace lockbroker::config {
namespace {

namespace fs = std::filesystem;
using files::Kind;

constexpr size_t kMaxNodes = 200'000;
constexpr size_t kMaxLayers = 200;
constexpr size_t kMaxFiles = 100;
constexpr int kMaxTreeDepth = 16;

// Each file is read once, so all passes see the same text, and a pipe works.
using Texts = std::map<fs::path, std::string>;

bool consume(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

struct File {
  fs::path path;
  bool is_java_properties;

  explicit File(const fs::path& file) : File(file, file.native()) {}
  // The location of a file with no extension of its own may end in a hint, such as `[.yml]`.
  File(fs::path file, const std::string& location)
      : path(std::move(file)),
        is_java_properties(absl::EndsWithIgnoreCase(location, ".properties") ||
                           absl::EndsWithIgnoreCase(location, "[.properties]")) {}
};

using Files = std::vector<File>;  // the weakest first

// What one location holds.
struct Found {
  Files plain;
  Files variants;  // for the active profiles, such as application-prod.yml
};

// Spring reads a file that is named twice only where it first meets it. It meets the stronger
// documents first, a document before those that it imports, and all that depends on a profile last.
// We go from the weakest up, so a file whose later place wins is read again, which hides the first.
class Places {
 public:
  // Whether `path` is to be read here, for the innermost importer.
  bool take(const fs::path& path, bool for_profile) {
    const Place here{importers_.back(), for_profile};
    const auto [found, is_new] = taken_.try_emplace(normal(path), here);
    Place& earlier = found->second;
    const bool of_ancestor = earlier.importer != here.importer &&
                             std::ranges::find(importers_, earlier.importer) != importers_.end();
    if (!is_new && (earlier.for_profile == for_profile ? of_ancestor : for_profile)) return false;
    earlier = here;
    return true;
  }

  // Spring meets the variants of imports in yet another order, which we do not follow.
  void refuse_second_import(const Files& variants, const Property& location) {
    for (const File& variant : variants) {
      if (imported_variants_.insert(normal(variant.path)).second) continue;
      location.fail(variant.path.string() +
                    " comes with more than one import, so its rank is unclear; keep one of them");
    }
  }

  [[nodiscard]] bool has(const fs::path& path) const { return taken_.contains(normal(path)); }

  // Around a location, or a document's imports.
  void enter_importer() { importers_.push_back(++entered_); }
  void leave_importer() { importers_.pop_back(); }

 private:
  struct Place {
    size_t importer;
    bool for_profile;
  };

  std::map<fs::path, Place> taken_;
  std::set<fs::path> imported_variants_;
  std::vector<size_t> importers_{0};
  size_t entered_ = 0;
};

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

// One pass over the sources. Given no profiles, a step reads only what can choose them.
class Pass {
 public:
  Pass(const Sources& sources, Texts& texts)
      : file_(sources.file), texts_(texts), properties_(read_overrides(sources, budget_)) {
    if (!file_) return;
    layout_ = layout_around(*file_);
    additional_locations_ = properties_.list("spring.config.additional-location");
    // This variable takes the place of Spring's search.
    for (const Property& location : properties_.list("spring.config.location")) {
      layout_.folders = {{file_->parent_path()}};
      if (location.value.ends_with(file_->filename().native())) one_extension_ = true;
    }
  }

  void add_bootstrap(const Profiles* profiles) {
    profiles_ = profiles;
    const std::optional<Property> enabled = properties_.get("spring.cloud.bootstrap.enabled");
    if (layout_.name != "application" || (enabled && !to_bool(*enabled))) return;
    add_location(search("bootstrap", layout_.folders));
    bootstrap_layers_ = layers_;
  }

  void add_application(const Profiles* profiles) {
    profiles_ = profiles;
    const Places in_bootstrap = std::exchange(places_, {});
    if (file_) {
      Found found = search(layout_.name, layout_.folders);
      for (Files* files : {&found.plain, &found.variants}) {
        std::erase_if(*files, [this](const File& file) {
          return one_extension_ && file.path.extension() != file_->extension();
        });
      }
      // It may be a pipe, have another extension, or be missing.
      if (std::ranges::find(found.plain, *file_, &File::path) == found.plain.end() &&
          !in_bootstrap.has(*file_)) {
        found.plain.emplace(found.plain.begin(), *file_);
      }
      add_location(found);
      add_additional_locations();
    }
    add_outer_imports();
  }

  [[nodiscard]] const Properties& properties() const { return properties_; }
  [[nodiscard]] size_t bootstrap_layers() const { return bootstrap_layers_; }
  [[nodiscard]] std::vector<std::string> notes() const { return {notes_.begin(), notes_.end()}; }

 private:
  // Naming our file or its folder there lifts it above the rest of the search.
  void add_additional_locations() {
    for (const Property& location : additional_locations_) {
      if (is_location_of(*file_, location)) add_location(import(location, "", false));
    }
  }

  // Those of the strongest layer that Spring has before it reads application.yml. They beat every
  // file, even if the layer is bootstrap.yml's.
  void add_outer_imports() {
    for (size_t index = properties_.layers().size(); index-- > 0;) {
      if (index >= bootstrap_layers_ && index < layers_) continue;
      const auto locations =
          properties_.list_in(properties_.layers()[index], "spring.config.import");
      const fs::path folder = index < bootstrap_layers_ ? layout_.root : "";
      if (locations.empty()) continue;
      Found all;
      for (const Property& location : locations) {
        const Found found = import(location, folder, false);
        all.plain.insert(all.plain.end(), found.plain.begin(), found.plain.end());
        all.variants.insert(all.variants.end(), found.variants.begin(), found.variants.end());
      }
      add_location(all);
      return;
    }
  }

  const std::string& text_of(const fs::path& file) {
    if (!texts_.contains(file)) {
      if (texts_.size() == kMaxFiles) fail_at(file.string(), "too many files are imported");
      texts_[file] = files::read(file);
    }
    return texts_[file];
  }

  [[nodiscard]] Profiles profiles() const { return profiles_ != nullptr ? *profiles_ : Profiles{}; }

  [[nodiscard]] Found search(const std::string& name, const Folders& folders) const {
    Found found;
    for (const fs::path& file : files_called(name, folders)) found.plain.emplace_back(file);
    for (const std::string& profile : profiles()) {
      for (const fs::path& file : files_called(name + "-" + profile, folders)) {
        found.variants.emplace_back(file);
      }
    }
    return found;
  }

  // The variants beat all the plain files, and the variants of those files' imports beat both.
  void add_location(const Found& found) {
    places_.enter_importer();
    Files of_imports;
    for (const File& file : found.plain) add_file(file, &of_imports);
    add_for_profile(found.variants);
    add_for_profile(of_imports);
    places_.leave_importer();
  }

  void add_for_profile(const Files& files) {
    for (const File& file : files) add_file(file, nullptr);
  }

  // `later` takes the variants of its imports, which Spring ranks with the variants of the file
  // itself. It is null for a file that is read only once the profiles are known.
  void add_file(const File& file, Files* later) {
    const std::string name = file.path.string();
    if (!places_.take(file.path, later == nullptr)) return;
    const std::string& text = text_of(file.path);
    if (file.path.extension() == ".xml") {
      if (!absl::StrContains(text, "<properties")) return;  // Spring would not start on any other
      fail_at(name, "the broker does not read XML; write it as a .properties file");
    }
    if (file.path != file_) notes_.insert("also read " + printable(name));
    for (Layer& document : file.is_java_properties
                               ? parse_java_properties(text, name, budget_)
                               : parse_yaml(text, name, Nulls::kEmpty, budget_)) {
      const std::vector<Property> conditions = profile_conditions(document, properties_);
      const bool conditional = later == nullptr || !conditions.empty();
      if (conditional) refuse_profile_settings(document);
      if (!any_matches(conditions) || !suits_platform(document, properties_)) continue;

      // An import may use its own document's keys in placeholders.
      const Layer& added = add_layer(std::move(document), file.path);
      places_.enter_importer();
      Files of_imports;
      for (const Property& location : properties_.list_in(added, "spring.config.import")) {
        const Found found = import(location, file.path.parent_path(), conditional);
        places_.refuse_second_import(found.variants, location);
        for (const File& plain : found.plain) add_file(plain, conditional ? nullptr : &of_imports);
        if (later == nullptr) {
          add_for_profile(found.variants);
        } else {
          later->insert(later->end(), found.variants.begin(), found.variants.end());
        }
      }
      add_for_profile(of_imports);
      places_.leave_importer();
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

  // Config trees have no variants, so they are added at once.
  Found import(const Property& location, const fs::path& folder, bool for_profile) {
    std::string rest = location.value;
    if (absl::StrContains(rest, ';')) {
      location.fail("the broker does not read groups of locations; put commas between them");
    }
    const bool optional = consume(rest, "optional:");
    if (consume(rest, "configtree:")) {
      for (const fs::path& root : trees(rest, optional, location)) {
        if (places_.take(root, for_profile)) add_tree(root, location);
      }
      return {};
    }

    const bool from_classpath = consume(rest, "classpath:");
    const bool from_working_folder = !from_classpath && consume(rest, "file:");
    if (!from_working_folder && absl::StrContains(rest, ':')) {
      location.fail("the broker cannot read `" + rest.substr(0, rest.find(':') + 1) +
                    "` imports, which could name another Redis; give it a file without this one");
    }
    if (absl::StrContains(rest, '*')) location.fail("the broker takes no `*` here; name the file");
    const size_t hint = rest.ends_with(']') ? rest.rfind("[.") : std::string::npos;
    const fs::path named = rest.substr(0, hint);
    const fs::path path = from_classpath        ? layout_.root / named.relative_path()
                          : from_working_folder ? named
                                                : folder / named;

    const Kind kind = files::kind(path);
    if (kind == Kind::kNone && from_classpath && !layout_.is_classpath) {
      location.fail("the broker cannot see into the service's jar; copy that file to " +
                    path.string() + ", or put an empty one there if the jar has none");
    }
    if (kind == Kind::kNone && !optional) refuse_missing(path, location);
    if (kind == Kind::kFolder) return search(file_ ? layout_.name : "application", {{path}});
    Found found;
    if (kind == Kind::kFile) found.plain.emplace_back(path, rest);
    const std::string extension = hint == std::string::npos ? path.extension() : "";
    const std::string stem = path.string().substr(0, path.string().size() - extension.size());
    for (const std::string& profile : profiles()) {
      const fs::path variant = stem + "-" + profile + extension;
      if (files::kind(variant) == Kind::kFile) found.variants.emplace_back(variant, rest);
    }
    return found;
  }

  [[noreturn]] static void refuse_missing(const fs::path& path, const Property& location) {
    location.fail(path.string() + " does not exist; mount it for the broker too");
  }

  static std::vector<fs::path> trees(const std::string& pattern, bool optional,
                                     const Property& location) {
    const bool each_folder = pattern.ends_with("*/");
    const fs::path path = pattern.substr(0, pattern.size() - (each_folder ? 2 : 0));
    if (files::kind(path) == Kind::kNone) {
      if (optional) return {};
      refuse_missing(path, location);
    }
    return each_folder ? subfolders(path) : std::vector{path};
  }

  void add_tree(const fs::path& root, const Property& location) {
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

  const std::optional<fs::path> file_;
  Layout layout_;
  bool one_extension_ = false;  // Spring was given the file, and not its folder
  std::vector<Property> additional_locations_;
  const Profiles* profiles_ = nullptr;
  Texts& texts_;
  Budget budget_{kMaxNodes};
  Properties properties_;
  Places places_;
  size_t layers_ = 0;
  size_t bootstrap_layers_ = 0;
  std::set<std::string> notes_;
};

// The first counts if the service has Spring Cloud's bootstrap, and the second if it has not.
void refuse_two_choices_of_profiles(const Properties& properties, size_t bootstrap_layers) {
  constexpr const char* kActive = "spring.profiles.active";
  const std::vector<Layer>& layers = properties.layers();
  const auto choice_of = [&](size_t layer) { return properties.list_in(layers[layer], kActive); };
  std::vector<Property> early;
  std::vector<Property> late;
  bool overridden = false;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    overridden = overridden || layers[layer].environment;
    if (layers[layer].find(kActive) == nullptr && layers[layer].first_below(kActive) == nullptr) {
      continue;
    }
    if (overridden) return;
    (layer < bootstrap_layers ? early : late) = choice_of(layer);
  }
  if (early.empty() || late.empty() ||
      std::ranges::equal(early, late, {}, &Property::value, &Property::value)) {
    return;
  }
  late.front().fail("disagrees with " + early.front().origin +
                    "; keep one of them, or set SPRING_PROFILES_ACTIVE");
}

}  // namespace

Collected collect(const Sources& sources) {
  refuse_java_options(sources);
  try {
    Texts texts;
    // Spring Cloud settles the profiles of the bootstrap files before it reads any other.
    Pass first(sources, texts);
    first.add_bootstrap(nullptr);
    const Profiles early = active_profiles(first.properties(), first.bootstrap_layers());

    Pass second(sources, texts);
    second.add_bootstrap(&early);
    second.add_application(nullptr);
    if (second.bootstrap_layers() > 0) {
      refuse_two_choices_of_profiles(second.properties(), second.bootstrap_layers());
    }
    Profiles profiles = active_profiles(second.properties(), second.bootstrap_layers());

    Pass last(sources, texts);
    last.add_bootstrap(&early);
    last.add_application(&profiles);
    refuse_other_locations(last.properties(), last.bootstrap_layers(), sources.file);
    refuse_config_servers(last.properties(), last.bootstrap_layers());
    return {last.properties(), std::move(profiles), last.notes()};
  } catch (const std::system_error& error) {
    throw Error(printable(error.what()));
  }
}

}  // namespace lockbroker::config
