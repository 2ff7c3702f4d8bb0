// The rules that every runtime starts with. Each is narrow: to refuse ordinary work costs more
// than to miss abuse, which the sandbox contains anyway.
#pragma once

#include <span>
#include <string_view>

#include "control/policy.hpp"
#include "control/policy/calls.hpp"

namespace sbx::control {

struct BuiltInRule {
  std::string_view name;
  Action action;
  std::string_view reason;
  bool (*matches_call)(const Call&) = nullptr;
  bool (*matches_structure)(const shell::Node&) = nullptr;
};

std::span<const BuiltInRule> built_in_rules();

// The rule for a script that the parser gives up on.
inline constexpr std::string_view kUnparsed = "unparsed";

}  // namespace sbx::control
