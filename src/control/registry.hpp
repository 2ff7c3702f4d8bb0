// Tenants and tokens, in an SQLite file that every runtime of a state directory shares.
//
// Every function is for any thread and may wait for the disk; the Principals that they give never
// do. The file is opened at first use, so a runtime without tenants pays nothing.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "base/json.hpp"
#include "base/sqlite.hpp"
#include "control/principal.hpp"

namespace sbx::control {

// The keys of tenants.create.
Json to_json(const TenantSettings& settings);

struct TokenInfo {
  std::string tenant;
  std::string id;  // as Principal::token_id
};

class Registry {
 public:
  // `on_revoked` runs, on any thread, after a live Principal became revoked(). It must not block.
  Registry(std::string path, std::function<void()> on_revoked);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry() { stop(); }
  // Ends the thread that notices other processes' changes.
  void stop();

  [[nodiscard]] const Caller& operator_principal() const { return operator_; }
  Result<Caller> authenticate(std::string_view token);

  using TenantRef = std::shared_ptr<const Tenant>;
  // `prepare` runs once the name is known to be free, and before anyone can use the tenant.
  Result<TenantRef> create(const std::string& name, const TenantSettings& settings,
                           const std::function<Status()>& prepare = {});
  // Runs `work` only if there is no such tenant, and keeps one from being made meanwhile.
  Status if_absent(const std::string& name, const std::function<Status()>& work);
  // `change` edits the stored settings, with no other writer in between.
  Result<TenantRef> update(const std::string& name,
                           const std::function<Status(TenantSettings&)>& change);
  // Revokes its tokens too.
  Status remove(const std::string& name);
  // By name, without the default one.
  Result<std::vector<TenantRef>> list();

  // `ttl` is in seconds; without one the token never expires.
  Result<std::string> issue(const std::string& tenant, const std::vector<std::string>& scopes,
                            std::optional<double> ttl);
  Result<TokenInfo> revoke(std::string_view token);
  static std::string id_of(std::string_view token);

 private:
  Status write(const std::function<Status(Database&)>& body);
  Result<TenantRef> find(const std::string& name);
  void watch();
  // These need `mutex_`.
  Status connect(std::optional<Database>& connection) const;
  Status refresh();
  Status reload();
  Status reload_tenants();
  Result<std::shared_ptr<Principal>> load_token(const std::string& hash);

  const std::string path_;
  const std::function<void()> on_revoked_;
  const std::shared_ptr<Tenant> default_;
  const Caller operator_;

  // Apart from the reader, so that waiting for another process's lock delays no revocation.
  std::mutex writer_mutex_;
  std::optional<Database> writer_;

  std::mutex mutex_;
  std::optional<Database> reader_;
  std::optional<std::int64_t> seen_version_;
  std::map<std::int64_t, std::shared_ptr<Tenant>> tenants_;  // by an id that is never reused
  std::map<std::string, std::weak_ptr<Principal>> live_;     // by the token's hash
  std::condition_variable wake_;
  std::thread watcher_;
  bool stopped_ = false;
};

}  // namespace sbx::control
