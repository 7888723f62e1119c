#include "server/config/profiles.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "server/config/values.h"

namespace lockbroker::config {
namespace {

constexpr size_t kMaxProfiles = 100;
constexpr int kMaxDepth = 32;

void activate(const Property& profile, const Properties& properties, Profiles& profiles) {
  const std::string& name = profile.value;
  if (std::ranges::find(profiles, name) != profiles.end()) return;
  if (name.size() > 200 || name.find_first_of("/ !&|()\"'") != std::string::npos ||
      printable(name) != name) {
    profile.fail("expected profile names, with commas between them");
  }
  if (profiles.size() == kMaxProfiles) profile.fail("makes too many profiles active");
  profiles.push_back(name);
  for (const Property& member : properties.list("spring.profiles.group." + name)) {
    activate(member, properties, profiles);
  }
}

class Expression {
 public:
  Expression(const Property& property, const Profiles& profiles)
      : property_(property), profiles_(profiles), rest_(property.value) {}

  bool evaluate() {
    const bool result = sequence(0);
    if (!rest_.empty()) fail();
    return result;
  }

 private:
  [[noreturn]] void fail() const {
    property_.fail("expected a profile expression such as `prod & (eu | !test)`");
  }

  bool consume(char wanted) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // & and | have no precedence, so they cannot be mixed without parentheses.
  bool sequence(int depth) {
    bool result = operand(depth);
    if (consume('&')) {
      do result = operand(depth) && result;
      while (consume('&'));
    } else {
      while (consume('|')) result = operand(depth) || result;
    }
    return result;
  }

  bool operand(int depth) {
    if (depth == kMaxDepth) fail();
    if (consume('!')) return !operand(depth + 1);
    if (consume('(')) {
      const bool result = sequence(depth + 1);
      if (!consume(')')) fail();
      return result;
    }
    const std::string_view name = rest_.substr(0, rest_.find_first_of(" !&|():"));
    if (name.empty()) fail();
    rest_.remove_prefix(name.size());
    return std::ranges::find(profiles_, name) != profiles_.end();
  }

  const Property& property_;
  const Profiles& profiles_;
  std::string_view rest_;
};

struct Platform {
  std::string_view name;
  std::string_view variable;  // that it sets
  std::string_view value_prefix;
  std::string_view second_variable = variable;  // that Spring needs as well
};

constexpr std::array<Platform, 8> kPlatforms{
    {{"cloudfoundry", "VCAP_APPLICATION"},
     {"cloudfoundry", "VCAP_SERVICES"},
     {"heroku", "DYNO"},
     {"sap", "HC_LANDSCAPE"},
     {"nomad", "NOMAD_ALLOC_ID"},
     {"kubernetes", "KUBERNETES_SERVICE_HOST", "", "KUBERNETES_SERVICE_PORT"},
     {"azureappservice", "WEBSITE_SITE_NAME"},
     {"awsecs", "AWS_EXECUTION_ENV", "AWS_ECS"}}};

std::string to_platform(const Property& property) {
  std::string name = canonical(to_word(property));
  if (name != "none" && std::ranges::find(kPlatforms, name, &Platform::name) == kPlatforms.end()) {
    property.fail("expected a cloud platform that Spring knows, such as kubernetes or none");
  }
  return name;
}

std::string current_platform(const Properties& properties) {
  if (const auto forced = properties.get("spring.main.cloud-platform")) return to_platform(*forced);
  const auto is_set = [&](std::string_view name, std::string_view value_prefix) {
    const Property* variable = properties.locate(canonical_variable(name));
    return variable != nullptr && variable->name == name &&
           variable->value.starts_with(value_prefix);
  };
  for (const Platform& platform : kPlatforms) {
    if (is_set(platform.variable, platform.value_prefix) && is_set(platform.second_variable, "")) {
      return std::string(platform.name);
    }
  }
  return "none";
}

}  // namespace

Profiles active_profiles(const Properties& properties, size_t bootstrap_layers) {
  Profiles profiles;
  const auto activate_all = [&](const std::vector<Property>& names) {
    for (const Property& name : names) activate(name, properties, profiles);
  };
  // Unlike other lists, includes add up across layers, in the order in which Spring meets them.
  std::vector<const Layer*> layers;
  for (const Layer& layer : properties.layers()) layers.push_back(&layer);
  std::rotate(layers.begin(), layers.begin() + static_cast<ptrdiff_t>(bootstrap_layers),
              std::ranges::find_if(layers, &Layer::environment));
  for (const Layer* layer : std::views::reverse(layers)) {
    activate_all(properties.list_in(*layer, "spring.profiles.include"));
  }
  activate_all(properties.list("spring.profiles.active"));
  if (profiles.empty()) activate_all(properties.list("spring.profiles.default"));
  if (profiles.empty()) activate_all({{.value = "default"}});
  return profiles;
}

std::vector<Property> profile_conditions(const Layer& document, const Properties& properties) {
  for (const auto& [name, property] : document.properties) {
    const std::string_view on_profile = "spring.config.activate.onprofile";
    const bool known = name == on_profile || is_below(name, on_profile) ||
                       name == "spring.config.activate.oncloudplatform";
    if (!known && name.starts_with("spring.config.activ") && !property.value.empty()) {
      property.fail("unknown condition; did you mean spring.config.activate.on-profile?");
    }
  }
  std::vector<Property> current = properties.list_in(document, "spring.config.activate.on-profile");
  std::vector<Property> legacy = properties.list_in(document, "spring.profiles");  // before 2.4
  if (!current.empty() && !legacy.empty()) {
    legacy.front().fail("the document also has spring.config.activate.on-profile; keep only that");
  }
  return current.empty() ? legacy : current;
}

bool matches(const Property& expression, const Profiles& profiles) {
  return Expression(expression, profiles).evaluate();
}

bool suits_platform(const Layer& document, const Properties& properties) {
  const auto wanted = properties.list_in(document, "spring.config.activate.on-cloud-platform");
  if (wanted.size() > 1) wanted.front().fail("takes one platform");
  return wanted.empty() || to_platform(wanted.front()) == current_platform(properties);
}

void refuse_profile_settings(const Layer& document) {
  for (const char* key : {"spring.profiles.active", "spring.profiles.include",
                          "spring.profiles.default", "spring.profiles.group"}) {
    for (const Property* property : {document.find(key), document.first_below(key)}) {
      if (property == nullptr) continue;
      property->fail("cannot depend on a profile; move it to the first document of the main file");
    }
  }
}

}  // namespace lockbroker::config
