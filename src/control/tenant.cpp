#include "control/tenant.hpp"

#include <algorithm>

#include "base/fields.hpp"
#include "base/text.hpp"

namespace sbx::control {

bool is_plain_name(std::string_view name) {
  const auto alphanumeric = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !name.empty() && name.size() <= kLongestName && alphanumeric(name[0]) &&
         std::ranges::all_of(
             name, [&](char c) { return alphanumeric(c) || c == '-' || c == '_' || c == '.'; });
}

void TenantSettings::read(Fields& fields) {
  fields.count("sandboxes", sandboxes);
  fields.count("commands", commands);
  fields.amount("commands_per_second", commands_per_second);
  fields.size("memory", memory);
  fields.size("storage", storage);
  fields.size("max_memory", max_memory);
  fields.amount("max_cpus", max_cpus);
  fields.count("max_processes", max_processes);
  fields.size("max_disk", max_disk);
  fields.count("workspaces", workspaces);
  fields.size("workspace_storage", workspace_storage);
  fields.texts("allow", allow);
  fields.texts("pools", pools);
  fields.texts("images", images);
  if (fields.text("tier", tier) && !is_plain_name(tier)) {
    fields.fail("tier", "must be 1 to 64 letters, digits, dots, hyphens or underscores");
  }
}

Permit& Permit::operator=(Permit&& other) noexcept {
  if (this != &other) {
    reset();
    tenant_ = std::move(other.tenant_);
    share_ = other.share_;
  }
  return *this;
}

void Permit::reset() {
  const std::shared_ptr<Tenant> tenant = std::move(tenant_);
  if (!tenant) return;
  const std::lock_guard lock(tenant->mutex_);
  tenant->usage_.sandboxes -= share_.sandboxes;
  tenant->usage_.commands -= share_.commands;
  tenant->usage_.memory -= share_.memory;
}

Tenant::Tenant(std::string name, double created, TenantSettings settings)
    : name_(std::move(name)),
      created_(created),
      settings_(std::make_shared<const TenantSettings>(std::move(settings))) {}

std::shared_ptr<const TenantSettings> Tenant::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

Usage Tenant::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

void Tenant::update(TenantSettings settings) {
  auto replacement = std::make_shared<const TenantSettings>(std::move(settings));
  const std::lock_guard lock(mutex_);
  settings_ = std::move(replacement);
}

Error Tenant::exceeded(const char* quota, const std::string& use) const {
  return {.code = Code::QuotaExceeded,
          .message = "tenant " + quote(name_) + " is at its " + quota + " quota: " + use,
          .step = quota};
}

Result<Permit> Tenant::take_sandbox(std::optional<std::uint64_t> memory) {
  const std::lock_guard lock(mutex_);
  if (const auto most = settings_->sandboxes; most && usage_.sandboxes >= *most) {
    return exceeded("sandboxes", std::to_string(usage_.sandboxes) + " of " + std::to_string(*most) +
                                     " in use; close one first");
  }
  if (const auto most = settings_->memory;
      most && (!memory || *memory > *most - std::min(*most, usage_.memory))) {
    return exceeded("memory", format_size(usage_.memory) + " of " + format_size(*most) +
                                  " in use, and this sandbox asks for " +
                                  (memory ? format_size(*memory) : "no limit") +
                                  "; close one, or lower the memory option");
  }
  // No machine has this much, and with the cap the sum cannot wrap.
  constexpr std::uint64_t kMostMemory = std::uint64_t{1} << 48;
  const Usage share{.sandboxes = 1, .memory = std::min(memory.value_or(0), kMostMemory)};
  ++usage_.sandboxes;
  usage_.memory += share.memory;
  return Permit(shared_from_this(), share);
}

Result<Permit> Tenant::take_command(double now) {
  const std::lock_guard lock(mutex_);
  if (const auto most = settings_->commands; most && usage_.commands >= *most) {
    return exceeded("commands", std::to_string(usage_.commands) + " of " + std::to_string(*most) +
                                    " running; wait for one, or kill it");
  }
  if (const auto rate = settings_->commands_per_second) {
    // Threads read the clock before they queue here, so it may seem to step back.
    now = std::max(now, debt_time_);
    debt_ = std::max(0.0, debt_ - (now - debt_time_) * *rate);
    debt_time_ = now;
    if (const double excess = debt_ + 1 - std::max(1.0, *rate); excess > 0) {
      const double wait = std::min(excess / *rate, 1e9);
      return exceeded("commands_per_second",
                      "all " + dump_json(*rate) + " a second are used; try again in " +
                          std::to_string(static_cast<std::uint64_t>(wait * 1000) + 1) + " ms");
    }
    ++debt_;
  }
  ++usage_.commands;
  return Permit(shared_from_this(), {.commands = 1});
}

void Tenant::record_workspaces(std::map<std::string, std::uint64_t> sizes) {
  const std::lock_guard lock(mutex_);
  workspace_sizes_ = std::move(sizes);
}

void Tenant::record_workspace(const std::string& name, std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (size == 0) {
    workspace_sizes_.erase(name);
  } else {
    workspace_sizes_[name] = size;
  }
}

std::uint64_t Tenant::room_for_workspace(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  if (!settings_->workspace_storage) return UINT64_MAX;
  std::uint64_t room = *settings_->workspace_storage;
  for (const auto& [other, size] : workspace_sizes_) {
    if (other != name) room -= std::min(room, size);
  }
  return room;
}

}  // namespace sbx::control
