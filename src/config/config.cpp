#include "config/config.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "config/config_file.hpp"
#include "config/sizes.hpp"
#include "isolation/root.hpp"

namespace sbx::config {
namespace {

constexpr std::size_t kMostMounts = 128;
// What `env` must leave of the kernel's room, for the library's variables and a short command.
constexpr std::size_t kExecReserve = 2048;

// A path inside, in its one spelling. Says whether it began at the home.
bool tidy_path(Fields& fields, const std::string& key, std::string& path) {
  if (path.size() >= PATH_MAX)
    return fields.fail(key, "is longer than " + std::to_string(PATH_MAX - 1) + " bytes");
  const bool from_home = starts_at_home(path);
  if (from_home) path = isolation::kHome + path.substr(1);
  if (!path.starts_with('/')) return fields.fail(key, quote(path) + " is not an absolute path");
  path = std::filesystem::path(path).lexically_normal();
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  if (isolation::is_kernel_path(path)) fields.fail(key, quote(path) + " is the sandbox's own");
  return from_home;
}

// The same for one that something is mounted at.
bool tidy_target(Fields& fields, const std::string& key, std::string& path) {
  const bool from_home = tidy_path(fields, key, path);
  if (path == "/") fields.fail(key, quote(path) + " is the sandbox's own");
  return from_home;
}

void read_mount(Fields& fields, SandboxSettings& settings) {
  isolation::Mount& mount = settings.mounts.emplace_back();
  fields.require("source");
  fields.require("target");
  if (fields.text("source", mount.source) && mount.source.empty())
    fields.fail("source", "is empty");
  if (fields.text("target", mount.target))
    settings.names_home |= tidy_target(fields, "target", mount.target);
  fields.flag("writable", mount.writable);
}

// Without an image, the workspace is mounted there.
std::optional<std::string> fault_of_plain_workdir(const std::string& workdir) {
  if (workdir == "/") return quote(workdir) + " is the sandbox's own";
  for (const char* needed :
       {"/usr", "/etc", "/bin", "/lib", "/tmp", "/var/tmp", isolation::kHome}) {
    if (is_beneath(needed, workdir)) return quote(workdir) + " would hide " + needed;
  }
  return std::nullopt;
}

void check_plain_workdir(Fields& fields, const SandboxSettings& settings) {
  if (const auto fault = fault_of_plain_workdir(settings.workdir)) fields.fail("workdir", *fault);
}

void read_name(Fields& fields, const char* key, std::string& value) {
  if (fields.text(key, value) && value.empty()) fields.fail(key, "is empty");
}

// Or else every command would fail.
void check_env_size(Fields& fields, const std::map<std::string, std::string>& env) {
  if (const Status fits = check_exec_size({}, env, kExecReserve); !fits)
    fields.fail("", fits.error().message);
}

void read_tools(Fields& fields, std::vector<volumes::Tool>& tools) {
  const Json* given = fields.raw("tools");
  if (given == nullptr || given->is_null() ||
      (!given->is_array() && !fields.fail("tools", "expected a list")))
    return;
  for (const Json& item : *given) {
    const Json described = item.is_object() && item.contains("name") ? item : Json{{"name", item}};
    Fields inner(described);
    volumes::Tool& tool = tools.emplace_back();
    inner.text("name", tool.name);
    inner.text("path", tool.path);
    if (const Status read = inner.finish(); !read) fields.fail("tools", read.error().message);
    if (tool.name.empty()) fields.fail("tools", "a name is empty");
  }
}

void read_switches([[maybe_unused]] Fields& top, [[maybe_unused]] Config& config) {
#ifdef SBX_TEST_SWITCHES
  top.object("test", [&](Fields& fields) {
    using enum isolation::Switch;
    for (const auto& [name, bit] : {std::pair{"no_landlock", kNoLandlock},
                                    {"no_filter", kNoFilter},
                                    {"no_read_only", kNoReadOnly},
                                    {"leak_socket", kLeakSocket},
                                    {"dumpable", kDumpable}}) {
      if (bool on = false; fields.flag(name, on) && on) config.switches |= bit;
    }
    if (std::optional<double> patience; fields.amount("patience", patience) && patience)
      config.daemon_patience = *patience;
  });
#endif
}

void read_top(Fields& top, Config& config) {
  top.explain_with(where_key_belongs);
  top.texts("require", config.require);
  for (const std::string& layer : config.require) {
    if (layer == "users" || layer == "separate_user" ||
        std::ranges::count(layer_names(), layer) != 0)
      continue;
    top.fail("require", quote(layer) + " is not one of: " + join(layer_names(), ", ") +
                            ", users, separate_user");
  }
  top.text("helper_path", config.helper_path);
  top.text("cgroup_parent", config.cgroup_parent);
  top.size("disk_floor", config.disk_floor);
  config.pools["default"].name = "default";
  top.named_objects("pools", [&](const std::string& name, Fields& fields) {
    config.pools[name].name = name;
    config.pools[name].read(fields);
  });
  top.object("network", [&](Fields& fields) { config.network.read(fields); });
  top.object("images", [&](Fields& fields) { config.images.read(fields); });
  config.control.read(top);
  read_switches(top, config);
}

Result<Config> read_document(const Json& json, const KeyLines* lines) {
  Config config;
  Fields top(json, lines);
  read_top(top, config);
  SBX_TRY(top.finish());
  return config;
}

}  // namespace

const std::vector<std::string>& layer_names() {
  static const std::vector<std::string> names{"namespaces", "seccomp",   "landlock", "memory",
                                              "cpu",        "processes", "disk"};
  return names;
}

std::string where_key_belongs(const std::string& key) {
  const auto is_read_by = [&](const Fields::Reader& read) {
    return std::ranges::count(Fields::keys_read_by(read), key) != 0;
  };
  const bool of_claims = is_read_by([](Fields& fields) { ClaimOptions().read(fields, {}); });
  if (is_read_by([](Fields& fields) { PoolConfig().read(fields); })) {
    return "that is a pool's key: set it under [pools.NAME] in the runtime's configuration" +
           std::string(of_claims ? ", or give it to a claim" : "");
  }
  if (of_claims) return "that is a claim's option: give it when you ask for a sandbox";
  Config config;
  if (is_read_by([&](Fields& fields) { read_top(fields, config); })) {
    return "that is a key at the top of the runtime's configuration" +
           std::string(key == "network" ? "; a claim gets a network with `allow`" : "");
  }
  if (is_read_by([&](Fields& fields) { config.network.read(fields); }))
    return "that is a key under [network] in the runtime's configuration";
  if (is_read_by([&](Fields& fields) { config.images.read(fields); }))
    return "that is a key under [images] in the runtime's configuration";
  return {};
}

void SandboxSettings::read(Fields& fields) {
  fields.text_map("env", env);
  for (const auto& [name, value] : env) {
    if (name.empty() || name.find('=') != std::string::npos)
      fields.fail("env", quote(name) + " cannot be the name of an environment variable");
  }
  if (fields.text("workdir", workdir)) {
    has_workdir = true;
    names_home |= tidy_path(fields, "workdir", workdir);
  }
  read_name(fields, "user", user);
  fields.objects("mounts", [&](Fields& inner) { read_mount(inner, *this); });
  read_tools(fields, tools);
  if (mounts.size() + tools.size() > kMostMounts)
    fields.fail("mounts", "more than " + std::to_string(kMostMounts) + " mounts and tools");
  limits.read(fields);
}

Status SandboxSettings::check_fit(bool has_image) const {
  if (has_image && !tools.empty())
    return invalid("tools: the host's programs need not run in an image: install them in it");
  if (has_image && names_home)
    return invalid(
        R"("~" is not known before an image starts: give the workdir and mounts' targets in full)");
  if (has_image) return {};
  if (const auto fault = fault_of_plain_workdir(workdir)) return invalid("workdir: " + *fault);
  const auto names = split(user, ':');
  if (std::ranges::all_of(names, [](auto name) { return name == "agent" || name == "1000"; }))
    return {};
  return Error{
      Code::Unsupported,
      "user " + quote(user) +
          ": a sandbox without an image has only the user \"agent\": claim one with `image`"};
}

void PoolConfig::read(Fields& fields) {
  fields.explain_with(where_key_belongs);
  if (!control::is_plain_name(name))
    fields.fail("", "a pool's name is at most 64 letters, digits, \"-\", \"_\" and \".\"");
  std::int64_t least = -1;
  std::int64_t most = -1;
  fields.integer("min", least, 0, 100'000);
  fields.integer("max", most, 0, 100'000);
  if (least > most && most >= 0) fields.fail("min", "is above max");
  // The one that is not given makes way for the other.
  sizes.max = most >= 0 ? static_cast<std::size_t>(most)
                        : std::max<std::size_t>(sizes.max, std::max<std::int64_t>(least, 0));
  sizes.min = least >= 0 ? static_cast<std::size_t>(least) : std::min(sizes.min, sizes.max);
  fields.amount("max_age", sizes.max_age);
  fields.count("limit", sizes.limit);
  fields.texts("labels", labels);
  fields.text("rootfs", rootfs);
  fields.texts("writable", writable);
  for (std::string& path : writable) tidy_target(fields, "writable", path);
  fields.texts("interpreters", interpreters);
  for (const std::string& kind : interpreters) {
    if (kind != "python" && kind != "javascript")
      fields.fail("interpreters", quote(kind) + " is not one of: python, javascript");
  }
  fields.texts("preload", preload);
  fields.choice("syscalls", syscalls, {"default", "debug"});
  settings.read(fields);
  check_env_size(fields, settings.env);
  if (fields.texts("allow", allow)) {
    if (const auto parsed = net::Allowlist::parse(allow); !parsed)
      fields.fail("allow", parsed.error().message);
  }
  read_name(fields, "image", image);
  read_name(fields, "checkpoint", checkpoint);
  if (!may_have_image()) check_plain_workdir(fields, settings);
  if (!image.empty() && (!rootfs.empty() || !writable.empty()))
    fields.fail("image", "cannot be given with rootfs or writable, since it is the whole root");
  // A checkpoint is looked at as the pool fills.
  const Status fits = checkpoint.empty() ? settings.check_fit(!image.empty()) : Status();
  if (!fits) fields.fail("", fits.error().message);
}

Result<Config> read_config(const char* json, const char* path) {
  if (json != nullptr && path != nullptr)
    return invalid("give the configuration or its path, not both");
  if (path == nullptr)
    return read_document(json == nullptr ? Json() : SBX_TRY(parse_json(json)), nullptr);
  const ConfigFile file = SBX_TRY(read_config_file(path));
  auto config = read_document(file.json, &file.lines);
  return config ? std::move(config) : config.error().within(to_utf8(path));
}

void ClaimOptions::read_pool(Fields& fields) {
  fields.text("pool", pool);
  fields.texts("pool_labels", pool_labels);
}

void ClaimOptions::read(Fields& fields, const PoolConfig& defaults) {
  fields.explain_with(where_key_belongs);
  read_pool(fields);
  pool = defaults.name;
  fields.wait("wait", wait);
  if (const Json* tags = fields.raw("metadata"); tags != nullptr && !tags->is_null()) {
    metadata = *tags;
    if (!tags->is_object()) fields.fail("metadata", "expected a table");
    if (!tags->empty() && dump_json(*tags).size() > kLargestMetadata)
      fields.fail("metadata", "is larger than 16 KiB");
  }
  settings.workdir = defaults.settings.workdir;
  settings.has_workdir = defaults.settings.has_workdir;
  settings.names_home = defaults.settings.names_home;
  settings.limits = defaults.settings.limits;
  settings.user = defaults.settings.user;
  settings.read(fields);
  if (!settings.env.empty()) {
    auto with_pools = settings.env;
    with_pools.insert(defaults.settings.env.begin(), defaults.settings.env.end());
    check_env_size(fields, with_pools);
  }
  read_name(fields, "workspace", workspace);
  read_name(fields, "checkpoint", checkpoint);
  read_name(fields, "directory", directory);
  read_name(fields, "image", image);
  fields.choice("pull", pull, {"missing", "always", "never"});
  fields.flag("copy_on_write", copy_on_write);
  if (copy_on_write && !workspace.empty())
    fields.fail("copy_on_write", "cannot be given with workspace, which must hold its own files");
  if (image.empty() && checkpoint.empty() && !defaults.may_have_image())
    check_plain_workdir(fields, settings);
  if (!checkpoint.empty() && !directory.empty())
    fields.fail("checkpoint", "cannot be given with directory");
  access.read(fields);
  fields.amount("idle_timeout", idle_timeout);
  fields.amount("max_lifetime", max_lifetime);
}

Status ClaimOptions::read_given(Json options, const PoolConfig& defaults) {
  Fields fields(options);
  read(fields, defaults);
  SBX_TRY(fields.finish());
  given = std::move(options);
  if (given.contains("secrets")) given["secrets"] = nullptr;
  return {};
}

Result<ClaimOptions> ClaimOptions::updated(const ClaimOptions& changes) const {
  ClaimOptions next = *this;
  for (const auto& item : changes.given.items()) next.given[item.key()] = item.value();
  const auto has = [&](const char* key) { return changes.given.contains(key); };
  if (has("metadata")) next.metadata = changes.metadata;
  if (has("idle_timeout")) next.idle_timeout = changes.idle_timeout;
  if (has("max_lifetime")) next.max_lifetime = changes.max_lifetime;
  if (has("allow")) next.access.allow = changes.access.allow;
  if (has("secrets")) next.access.secrets = changes.access.secrets;
  next.access.secrets.keep_placeholders(access.secrets);
  SBX_TRY(next.check_secrets());
  return next;
}

Status ClaimOptions::check_secrets() const {
  for (const auto& [name, secret] : access.secrets.by_name()) {
    if (settings.env.contains(name))
      return invalid("secrets." + name + ": `env` sets that variable too");
  }
  return access.secrets.check_within(access.allow);
}

}  // namespace sbx::config
