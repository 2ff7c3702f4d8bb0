// What each option of a claim takes, and so what one claim has to do.
#pragma once

#include <span>

#include "config/config.hpp"
#include "control/principal.hpp"

namespace sbx::config {

// Work that a claim does on its member of the pool.
enum ClaimStep : std::uint8_t {
  kNoStep = 0,         // the pool or the open sandbox reads the option itself
  kEnvironment = 1,    // composes the commands' variables anew
  kHostPaths = 2,      // resolves the host's paths, before it takes a member
  kStoredFiles = 4,    // fills the directories from a workspace, a checkpoint or a parent
  kMounts = 8,         // changes the mounts
  kLimits = 16,        // sets the limits
  kNetwork = 32,       // opens the network
  kNewProcesses = 64,  // ends the interpreters that were started ahead
  kImage = 128,        // finds the image and its user, before it takes or starts a member
};

struct ClaimOption {
  enum class Fork : std::uint8_t {
    Inherits,  // unless it is given its own
    Resets,    // it chose the parent's pool or files
    Refuses,
  };
  const char* key;
  // Whether the claim asks for something that a member of the pool does not have. Null with
  // kNoStep.
  bool (*is_set)(const ClaimOptions& options, const SandboxSettings& of_pool) = nullptr;
  unsigned steps = kNoStep;
  control::Scope scope = control::Scope::Run;  // that the caller then needs
  Fork fork = Fork::Inherits;
  bool live = false;  // an update can change it
};
// A row for each key that ClaimOptions::read takes.
std::span<const ClaimOption> claim_options();

struct ClaimPlan {
  unsigned steps = kNoStep;
  std::vector<control::Scope> scopes;  // besides Run, in the order to check them

  [[nodiscard]] bool has(unsigned any_of) const { return (steps & any_of) != 0; }
  // It can be carried out on the loop, with no word to the member.
  [[nodiscard]] bool is_plain() const { return !has(~unsigned{kEnvironment}); }
  // The member, once it has one, is as it should be.
  [[nodiscard]] bool leaves_member() const { return !has(~unsigned{kEnvironment | kImage}); }
};
ClaimPlan plan_claim(const ClaimOptions& options, const SandboxSettings& of_pool, bool is_fork);

}  // namespace sbx::config
