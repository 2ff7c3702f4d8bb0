#include "control/registry.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/fields.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"

namespace sbx::control {
namespace {

constexpr int kRegistryVersion = 1;
constexpr const char* kRegistrySchema = R"(
  CREATE TABLE tenants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    created REAL NOT NULL,
    settings TEXT NOT NULL);
  CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    tenant INTEGER NOT NULL,
    scopes TEXT NOT NULL,
    issued REAL NOT NULL,
    expires REAL,
    revoked REAL) WITHOUT ROWID;
  CREATE INDEX tokens_by_expiry ON tokens (expires);
)";

constexpr std::int64_t kDefaultId = 0;
constexpr std::size_t kIdDigits = 12;
constexpr auto kWatchPeriod = std::chrono::milliseconds(250);
// An expired token is remembered for this long, so that revoking it still closes its sandboxes.
constexpr double kKeepExpired = 30 * 86400.0;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Result<TenantSettings> stored_settings(std::string_view name, std::string_view text) {
  TenantSettings settings;
  const auto read = [&]() -> Status {
    const Json json = SBX_TRY(parse_json(text));
    Fields fields(json);
    settings.read(fields);
    return fields.finish();
  };
  if (const Status status = read(); !status) {
    return Error{Code::Corrupt,
                 "control.db: tenant " + quote(name) + ": " + status.error().message};
  }
  return settings;
}

// Changes whenever another connection commits.
Result<std::int64_t> data_version(Database& db) {
  Rows rows = SBX_TRY(db.query("PRAGMA data_version"));
  SBX_TRY(rows.next());
  return rows.integer(0);
}

Error no_tenant(std::string_view name) {
  return {Code::NotFound, "there is no tenant " + quote(name)};
}

Status refuse_default(const std::string& name) {
  if (name != kDefaultTenant) return {};
  return invalid(
      "the tenant \"default\" is the operator's, and cannot be made, changed or deleted");
}

Result<std::int64_t> tenant_id(Database& db, const std::string& name) {
  if (name == kDefaultTenant) return kDefaultId;
  Rows rows = SBX_TRY(db.query("SELECT id FROM tenants WHERE name = ?", {name}));
  if (!SBX_TRY(rows.next())) return no_tenant(name);
  return rows.integer(0);
}

std::string hash_of(std::string_view token) {
  std::string spelt(token);
  if (spelt.starts_with(kE2bTokenPrefix)) spelt.replace(0, kE2bTokenPrefix.size(), kTokenPrefix);
  return sha256(spelt).hex();
}

}  // namespace

Json to_json(const TenantSettings& settings) {
  return {{"sandboxes", or_null(settings.sandboxes)},
          {"commands", or_null(settings.commands)},
          {"commands_per_second", or_null(settings.commands_per_second)},
          {"memory", or_null(settings.memory)},
          {"storage", or_null(settings.storage)},
          {"max_memory", or_null(settings.max_memory)},
          {"max_cpus", or_null(settings.max_cpus)},
          {"max_processes", or_null(settings.max_processes)},
          {"max_disk", or_null(settings.max_disk)},
          {"workspaces", or_null(settings.workspaces)},
          {"workspace_storage", or_null(settings.workspace_storage)},
          {"allow", settings.allow},
          {"pools", settings.pools},
          {"images", settings.images},
          {"tier", settings.tier}};
}

Registry::Registry(std::string path, std::function<void()> on_revoked)
    : path_(std::move(path)),
      on_revoked_(std::move(on_revoked)),
      default_(std::make_shared<Tenant>(
          std::string(kDefaultTenant), 0,
          TenantSettings{
              .sandboxes = {}, .commands = {}, .allow = {"*"}, .pools = {"*"}, .images = {"*"}})),
      operator_(std::make_shared<Principal>(default_, Scopes::all())) {}

void Registry::stop() {
  std::thread watcher;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    watcher = std::move(watcher_);
  }
  wake_.notify_all();
  if (watcher.joinable()) watcher.join();
}

Status Registry::connect(std::optional<Database>& connection) const {
  if (!connection) connection = SBX_TRY(Database::open(path_, kRegistryVersion, kRegistrySchema));
  return {};
}

// ---- Reading

void Registry::watch() {
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    std::erase_if(live_, [](const auto& entry) { return entry.second.expired(); });
    if (live_.empty()) {
      wake_.wait(lock);
    } else if (!wake_.wait_for(lock, kWatchPeriod, [this] { return stopped_; })) {
      try {
        (void)refresh();  // a failure shows in each Principal
      } catch (const std::exception&) {
        seen_version_.reset();
      }
    }
  }
}

// A token that may have been revoked unseen is refused, but its sandboxes are kept.
Status Registry::refresh() {
  Status status = reload();
  if (status) return status;
  seen_version_.reset();
  for (const auto& [hash, weak] : live_) {
    const auto principal = weak.lock();
    if (principal && !principal->revoked()) principal->standing_ = Principal::Standing::Unknown;
  }
  return status;
}

Status Registry::reload() {
  SBX_TRY(connect(reader_));
  // Read first, so that a change made meanwhile is at worst loaded twice.
  const std::int64_t version = SBX_TRY(data_version(*reader_));
  if (version == seen_version_) return {};
  SBX_TRY(reload_tenants());

  for (const auto& [hash, weak] : live_) {
    const auto principal = weak.lock();
    if (!principal || principal->revoked()) continue;
    Rows rows = SBX_TRY(reader_->query("SELECT revoked FROM tokens WHERE hash = ?", {hash}));
    // A token that expired long ago has been cleared away, which does not revoke it.
    const auto is_its_tenant = [&](const auto& each) {
      return each.second.get() == &principal->tenant();
    };
    const bool may_be_cleared =
        principal->expires_ < wall_now() - kKeepExpired &&
        (&principal->tenant() == default_.get() || std::ranges::any_of(tenants_, is_its_tenant));
    const bool good = SBX_TRY(rows.next()) ? rows.is_null(0) : may_be_cleared;
    principal->standing_ = good ? Principal::Standing::Good : Principal::Standing::Revoked;
    if (!good && !stopped_) on_revoked_();
  }
  seen_version_ = version;
  return {};
}

Status Registry::reload_tenants() {
  std::map<std::int64_t, std::shared_ptr<Tenant>> current;
  Rows rows = SBX_TRY(reader_->query("SELECT id, name, created, settings FROM tenants"));
  while (SBX_TRY(rows.next())) {
    TenantSettings settings = SBX_TRY(stored_settings(rows.text(1), rows.text(3)));
    std::shared_ptr<Tenant>& tenant = current[rows.integer(0)];
    if (const auto known = tenants_.find(rows.integer(0)); known != tenants_.end()) {
      tenant = known->second;
      tenant->update(std::move(settings));
    } else {
      tenant =
          std::make_shared<Tenant>(std::string(rows.text(1)), rows.real(2), std::move(settings));
    }
  }
  tenants_ = std::move(current);
  return {};
}

Result<std::shared_ptr<Principal>> Registry::load_token(const std::string& hash) {
  Rows rows = SBX_TRY(
      reader_->query("SELECT tenant, scopes, expires, revoked FROM tokens WHERE hash = ?", {hash}));
  const bool found = SBX_TRY(rows.next());
  const auto tenant = found ? tenants_.find(rows.integer(0)) : tenants_.end();
  if (!found || (tenant == tenants_.end() && rows.integer(0) != kDefaultId)) {
    return Error{Code::Unauthenticated, "the token is not one of this state directory's", 0,
                 "unknown"};
  }
  Scopes scopes;
  for (const std::string_view name : split(rows.text(1), ' ')) scopes.add(name);
  auto principal = std::make_shared<Principal>(
      tenant == tenants_.end() ? default_ : tenant->second, scopes, hash.substr(0, kIdDigits),
      rows.is_null(2) ? std::numeric_limits<double>::infinity() : rows.real(2));
  if (!rows.is_null(3)) principal->standing_ = Principal::Standing::Revoked;
  return principal;
}

// The look-up is by hash, so its timing says nothing about any token.
Result<Caller> Registry::authenticate(std::string_view token) {
  if (token.empty()) return Error{Code::Unauthenticated, "no token was given", 0, "missing"};
  const std::string hash = hash_of(token);
  const std::lock_guard lock(mutex_);
  if (stopped_) return runtime_closed();
  SBX_TRY(refresh());
  const auto known = live_.find(hash);
  std::shared_ptr<Principal> principal = known == live_.end() ? nullptr : known->second.lock();
  if (!principal) principal = SBX_TRY(load_token(hash));
  SBX_TRY(principal->check(Scope::Any));

  if (!watcher_.joinable()) watcher_ = SBX_TRY(start_thread("sbx-tokens", [this] { watch(); }));
  if (live_.empty()) wake_.notify_all();
  live_[hash] = principal;
  return Caller(std::move(principal));
}

Result<std::vector<Registry::TenantRef>> Registry::list() {
  const std::lock_guard lock(mutex_);
  SBX_TRY(refresh());
  std::vector<TenantRef> tenants;
  tenants.reserve(tenants_.size());
  for (const auto& [id, tenant] : tenants_) tenants.push_back(tenant);
  std::ranges::sort(tenants, {}, &Tenant::name);
  return tenants;
}

Result<Registry::TenantRef> Registry::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, tenant] : tenants_) {
    if (tenant->name() == name) return TenantRef(tenant);
  }
  return no_tenant(name);
}

std::string Registry::id_of(std::string_view token) { return hash_of(token).substr(0, kIdDigits); }

// ---- Writing

// This runtime sees the change before the call returns.
Status Registry::write(const std::function<Status(Database&)>& body) {
  {
    const std::lock_guard lock(writer_mutex_);
    SBX_TRY(connect(writer_));
    Transaction transaction = SBX_TRY(writer_->begin());
    SBX_TRY(body(*writer_));
    SBX_TRY(transaction.commit());
  }
  const std::lock_guard lock(mutex_);
  return refresh();
}

Result<Registry::TenantRef> Registry::create(const std::string& name,
                                             const TenantSettings& settings,
                                             const std::function<Status()>& prepare) {
  SBX_TRY(refuse_default(name));
  if (!is_plain_name(name)) {
    return invalid("name: " + quote(name) +
                   " must be 1 to 64 letters, digits, dots, hyphens or underscores, and start with "
                   "a letter or a digit");
  }
  SBX_TRY(write([&](Database& db) -> Status {
    if (tenant_id(db, name)) return invalid("the tenant " + quote(name) + " exists already");
    SBX_TRY(db.run("INSERT INTO tenants (name, created, settings) VALUES (?, ?, ?)",
                   {name, wall_now(), dump_json(to_json(settings))}));
    return prepare ? prepare() : Status();
  }));
  return find(name);
}

Status Registry::if_absent(const std::string& name, const std::function<Status()>& work) {
  return write([&](Database& db) -> Status {
    const Result<std::int64_t> id = tenant_id(db, name);
    if (id) return {};
    return id.error().code == Code::NotFound ? work() : id.error();
  });
}

Result<Registry::TenantRef> Registry::update(const std::string& name,
                                             const std::function<Status(TenantSettings&)>& change) {
  SBX_TRY(refuse_default(name));
  SBX_TRY(write([&](Database& db) -> Status {
    TenantSettings settings;
    {
      Rows rows = SBX_TRY(db.query("SELECT settings FROM tenants WHERE name = ?", {name}));
      if (!SBX_TRY(rows.next())) return no_tenant(name);
      settings = SBX_TRY(stored_settings(name, rows.text(0)));
    }
    SBX_TRY(change(settings));
    SBX_TRY(db.run("UPDATE tenants SET settings = ? WHERE name = ?",
                   {dump_json(to_json(settings)), name}));
    return {};
  }));
  return find(name);
}

Status Registry::remove(const std::string& name) {
  SBX_TRY(refuse_default(name));
  return write([&](Database& db) -> Status {
    const std::int64_t id = SBX_TRY(tenant_id(db, name));
    SBX_TRY(db.run("DELETE FROM tokens WHERE tenant = ?", {id}));
    SBX_TRY(db.run("DELETE FROM tenants WHERE id = ?", {id}));
    return {};
  });
}

Result<std::string> Registry::issue(const std::string& tenant,
                                    const std::vector<std::string>& scopes,
                                    std::optional<double> ttl) {
  SBX_TRY(Scopes::parse(scopes));
  std::string token = std::string(kTokenPrefix) + SBX_TRY(random_hex(kTokenDigits / 2));
  SBX_TRY(write([&](Database& db) -> Status {
    const std::int64_t id = SBX_TRY(tenant_id(db, tenant));
    const double now = wall_now();
    const std::optional<double> expires = ttl ? std::optional(now + *ttl) : std::nullopt;
    SBX_TRY(db.run("DELETE FROM tokens WHERE expires < ?", {now - kKeepExpired}));
    SBX_TRY(db.run("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, NULL)",
                   {hash_of(token), id, join(scopes, " "), now, expires}));
    return {};
  }));
  return token;
}

Result<TokenInfo> Registry::revoke(std::string_view token) {
  const std::string hash = hash_of(token);
  TokenInfo info{std::string(kDefaultTenant), hash.substr(0, kIdDigits)};
  SBX_TRY(write([&](Database& db) -> Status {
    if (SBX_TRY(db.run("UPDATE tokens SET revoked = coalesce(revoked, ?) WHERE hash = ?",
                       {wall_now(), hash})) == 0) {
      return Error{Code::NotFound, "the token is not one of this state directory's"};
    }
    Rows rows = SBX_TRY(
        db.query("SELECT name FROM tenants JOIN tokens ON tenant = id WHERE hash = ?", {hash}));
    if (SBX_TRY(rows.next())) info.tenant = rows.text(0);
    return {};
  }));
  return info;
}

}  // namespace sbx::control
