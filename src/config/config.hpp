// config owns the configuration of a runtime, and the options of a claim. It may include the
// folders whose settings it reads.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "control/control.hpp"
#include "image/settings.hpp"
#include "isolation/recipe.hpp"
#include "limits/limits.hpp"
#include "net/settings.hpp"
#include "pool/pool.hpp"
#include "volumes/tools.hpp"

namespace sbx::config {

// What a pool sets as defaults, and a claim may change or add to.
struct SandboxSettings {
  std::map<std::string, std::string> env;
  std::string workdir = isolation::kWorkspace;
  std::vector<isolation::Mount> mounts;
  std::vector<volumes::Tool> tools;
  limits::Limits limits;
  std::string user;          // empty for the image's own
  bool has_workdir = false;  // or else an image's own applies
  bool names_home = false;   // the workdir or a mount's target began with "~"

  // Overwrites `workdir`, `limits` and `user`, and adds to the rest.
  void read(Fields& fields);
  // Whether they suit a sandbox with an image, or one without.
  [[nodiscard]] Status check_fit(bool has_image) const;
};

struct PoolConfig {
  std::string name;
  pool::Sizes sizes;
  std::vector<std::string> labels;
  std::string image;
  std::string checkpoint;          // one of the operator's
  std::vector<std::string> allow;  // for claims that give none
  std::string rootfs;
  std::vector<std::string> writable;
  std::vector<std::string> interpreters;
  std::vector<std::string> preload;
  std::string syscalls = "default";
  SandboxSettings settings;

  void read(Fields& fields);
  // Only the store can say whether a checkpoint has one.
  [[nodiscard]] bool may_have_image() const { return !image.empty() || !checkpoint.empty(); }
};

// What `require` may name, besides "users".
const std::vector<std::string>& layer_names();

struct Config {
  std::vector<std::string> require;
  std::string helper_path;
  std::string cgroup_parent;
  std::optional<std::uint64_t> disk_floor = 256 << 20;
  std::map<std::string, PoolConfig> pools;
  net::Settings network;
  image::Settings images;
  control::Config control;
  // Only a build with SBX_TEST_SWITCHES reads these.
  std::uint8_t switches = 0;
  double daemon_patience = 30;
};

// From JSON text, or else from a TOML or JSON file, or else the defaults.
Result<Config> read_config(const char* json, const char* path);

// For a key that is given in the wrong place: a sentence that names the right one, or nothing.
std::string where_key_belongs(const std::string& key);

struct ClaimOptions {
  Json given;  // as the caller wrote them, for a fork to inherit, but with `secrets` emptied
  std::string pool;
  std::vector<std::string> pool_labels;
  std::optional<double> wait = 30;
  Json metadata = Json::object();
  // The pool's `workdir`, `limits` and `user` unless the claim changes them; only the claim's own
  // `env`, `mounts` and `tools`.
  SandboxSettings settings;
  std::string workspace;
  std::string checkpoint;
  std::string directory;
  std::string image;
  std::string pull = "missing";
  bool copy_on_write = false;
  net::Access access;
  std::optional<double> idle_timeout;
  std::optional<double> max_lifetime;

  // Enough to choose the pool.
  void read_pool(Fields& fields);
  void read(Fields& fields, const PoolConfig& defaults);
  // The same, of a caller's whole object, which becomes `given`.
  Status read_given(Json options, const PoolConfig& defaults);
  // With the options that `changes` was given in place of its own. They must be live ones.
  [[nodiscard]] Result<ClaimOptions> updated(const ClaimOptions& changes) const;
  // Whether they agree with the other options.
  [[nodiscard]] Status check_secrets() const;
};

}  // namespace sbx::config
