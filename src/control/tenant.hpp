// A tenant, its quotas, and what it is using of them in this runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx {
class Fields;
}

namespace sbx::control {

// The operator's tenant. It always exists, and has no quotas and no bounds.
inline constexpr std::string_view kDefaultTenant = "default";
inline constexpr std::size_t kLongestName = 64;

// Tenants' names become directory names, and tiers become labels.
bool is_plain_name(std::string_view name);

struct TenantSettings {
  std::optional<std::uint64_t> sandboxes = 20;
  std::optional<std::uint64_t> commands = 50;
  std::optional<double> commands_per_second;
  std::optional<std::uint64_t> memory;
  std::optional<std::uint64_t> storage;
  // Bounds on one sandbox's limits.
  std::optional<std::uint64_t> max_memory;
  std::optional<double> max_cpus;
  std::optional<std::uint64_t> max_processes;
  std::optional<std::uint64_t> max_disk;
  // The number and the total size of its named workspaces.
  std::optional<std::uint64_t> workspaces;
  std::optional<std::uint64_t> workspace_storage;
  std::vector<std::string> allow;
  std::vector<std::string> pools = {"default"};  // "*" is any
  std::vector<std::string> images;               // patterns of the operator's that it may use
  std::string tier = "standard";

  // Absent keys keep their values.
  void read(Fields& fields);
};

struct Usage {
  std::uint64_t sandboxes = 0;
  std::uint64_t commands = 0;
  std::uint64_t memory = 0;
};

class Tenant;

// A share of a tenant's quotas, which goes back when this does.
class Permit {
 public:
  Permit() = default;
  Permit(Permit&& other) noexcept = default;
  Permit& operator=(Permit&& other) noexcept;
  ~Permit() { reset(); }
  void reset();

 private:
  friend class Tenant;
  Permit(std::shared_ptr<Tenant> tenant, Usage share) : tenant_(std::move(tenant)), share_(share) {}

  std::shared_ptr<Tenant> tenant_;
  Usage share_;
};

// For any thread. A refusal is QuotaExceeded, with the quota's name as its step.
class Tenant : public std::enable_shared_from_this<Tenant> {
 public:
  Tenant(std::string name, double created, TenantSettings settings);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] double created() const { return created_; }
  [[nodiscard]] std::shared_ptr<const TenantSettings> settings() const;
  [[nodiscard]] Usage usage() const;
  // What is already taken stays, even above a lowered quota.
  void update(TenantSettings settings);

  // `memory` is the sandbox's limit, if it has one.
  Result<Permit> take_sandbox(std::optional<std::uint64_t> memory);
  // `now` is monotonic. A refused command uses none of the rate.
  Result<Permit> take_command(double now);

  // The sizes of its named workspaces, as this runtime last measured them: all at once, or one.
  void record_workspaces(std::map<std::string, std::uint64_t> sizes);
  void record_workspace(const std::string& name, std::uint64_t size);
  // What the others leave of `workspace_storage`; UINT64_MAX if it has no such quota.
  [[nodiscard]] std::uint64_t room_for_workspace(const std::string& name) const;

 private:
  friend class Permit;
  [[nodiscard]] Error exceeded(const char* quota, const std::string& use) const;

  const std::string name_;
  const double created_;
  mutable std::mutex mutex_;
  std::shared_ptr<const TenantSettings> settings_;
  Usage usage_;
  std::map<std::string, std::uint64_t> workspace_sizes_;
  // A leaky bucket: commands started, less those that the rate has since paid for.
  double debt_ = 0;
  double debt_time_ = 0;
};

}  // namespace sbx::control
