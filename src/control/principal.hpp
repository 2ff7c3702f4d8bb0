// Who is calling, and what they may do.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "control/tenant.hpp"

namespace sbx::control {

enum class Scope : std::uint8_t {
  Any,  // a valid token is enough
  Run,
  Files,
  Checkpoints,
  Network,
  Host,
  Audit,
  Images,
  Operator,  // no token can have it
};
std::string_view name_of(Scope scope);

// A token is this, followed by kTokenDigits hex digits.
inline constexpr std::string_view kTokenPrefix = "sbx_";
// A token may start with this in its place, since E2B's clients send no other kind of key.
inline constexpr std::string_view kE2bTokenPrefix = "e2b_";

inline bool starts_as_token(std::string_view text) {
  return text.starts_with(kTokenPrefix) || text.starts_with(kE2bTokenPrefix);
}
inline constexpr std::size_t kTokenDigits = 64;

class Scopes {
 public:
  // Refuses a name that a token cannot have.
  static Result<Scopes> parse(const std::vector<std::string>& names);
  static Scopes all();

  // False if a token cannot have it.
  bool add(std::string_view name);
  // Those of them that a token can have.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(Scope scope) const { return (bits_ >> static_cast<int>(scope) & 1) != 0; }

 private:
  unsigned bits_ = 1;  // Any
};

// The operator, or one token. Every handle of a token shares one, which the Registry keeps current.
class Principal {
 public:
  Principal(std::shared_ptr<Tenant> tenant, Scopes scopes, std::string token_id = {},
            double expires = std::numeric_limits<double>::infinity())
      : tenant_(std::move(tenant)),
        scopes_(scopes),
        token_id_(std::move(token_id)),
        expires_(expires) {}

  // Unauthenticated, or Forbidden. Takes no lock.
  Status check(Scope scope) const;
  // The operator sees every tenant's sandboxes.
  [[nodiscard]] bool sees(const Principal& owner) const {
    return is_operator() || tenant_ == owner.tenant_;
  }

  [[nodiscard]] Tenant& tenant() const { return *tenant_; }
  [[nodiscard]] bool is_operator() const { return scopes_.has(Scope::Operator); }
  [[nodiscard]] bool revoked() const { return standing_ == Standing::Revoked; }
  // The start of the token's hash, which is safe to log. Empty for the operator.
  [[nodiscard]] const std::string& token_id() const { return token_id_; }
  [[nodiscard]] const Scopes& scopes() const { return scopes_; }
  // Seconds since the epoch; infinite if never.
  [[nodiscard]] double expires() const { return expires_; }

 private:
  friend class Registry;
  enum class Standing : std::uint8_t { Good, Revoked, Unknown };

  const std::shared_ptr<Tenant> tenant_;
  const Scopes scopes_;
  const std::string token_id_;
  const double expires_;
  std::atomic<Standing> standing_ = Standing::Good;
};

using Caller = std::shared_ptr<const Principal>;

}  // namespace sbx::control
