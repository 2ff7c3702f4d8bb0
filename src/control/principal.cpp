#include "control/principal.hpp"

#include <algorithm>
#include <array>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace sbx::control {
namespace {

constexpr std::array<std::string_view, 9> kScopeNames = {
    "any", "run", "files", "checkpoints", "network", "host", "audit", "images", "operator"};

}  // namespace

std::string_view name_of(Scope scope) { return kScopeNames.at(static_cast<std::size_t>(scope)); }

bool Scopes::add(std::string_view name) {
  const auto index = std::ranges::find(kScopeNames, name) - kScopeNames.begin();
  if (index == 0 || index >= static_cast<int>(Scope::Operator)) return false;
  bits_ |= 1U << index;
  return true;
}

Result<Scopes> Scopes::parse(const std::vector<std::string>& names) {
  Scopes scopes;
  for (const std::string& name : names) {
    if (!scopes.add(name)) {
      return invalid("scopes: " + quote(name) + " is not one of " +
                     join({kScopeNames.begin() + 1, kScopeNames.end() - 1}, ", "));
    }
  }
  return scopes;
}

std::vector<std::string> Scopes::names() const {
  std::vector<std::string> held;
  for (std::size_t i = 1; i < static_cast<std::size_t>(Scope::Operator); ++i) {
    if (has(static_cast<Scope>(i))) held.emplace_back(kScopeNames.at(i));
  }
  return held;
}

Scopes Scopes::all() {
  Scopes scopes;
  scopes.bits_ = ~0U;
  return scopes;
}

Status Principal::check(Scope scope) const {
  if (is_operator()) return {};
  const Standing standing = standing_;
  if (standing == Standing::Revoked) {
    return Error{Code::Unauthenticated, "the token was revoked", 0, "revoked"};
  }
  if (standing == Standing::Unknown) {
    return Error{Code::Unauthenticated,
                 "the token cannot be checked, because control.db cannot be read", 0, "unchecked"};
  }
  if (wall_now() >= expires_) {
    return Error{Code::Unauthenticated, "the token has expired", 0, "expired"};
  }
  if (scopes_.has(scope)) return {};
  const std::string name(name_of(scope));
  return Error{Code::Forbidden,
               scope == Scope::Operator ? "only the operator may do this, not a token"
                                        : "the token lacks the scope " + quote(name),
               0, name};
}

}  // namespace sbx::control
