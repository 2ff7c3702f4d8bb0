#include <atomic>
#include <thread>

#include "control/registry.hpp"
#include "support/support.hpp"

namespace sbx::control {
namespace {

using test::contains;
using test::eventually;
using test::failure;
using test::must;

std::shared_ptr<Tenant> tenant_with(TenantSettings settings) {
  return std::make_shared<Tenant>("acme", 0, std::move(settings));
}

struct Tenancy {
  test::TempDir dir;
  std::string path = dir.path() + "/control.db";
  std::atomic<int> revocations = 0;
  Registry registry{path, [this] { ++revocations; }};

  std::string token_of_new(const std::string& name) {
    must(registry.create(name, {}));
    return must(registry.issue(name, {"run"}, 3600));
  }
};

TEST_CASE("a quota is exact when threads race for it") {
  const auto tenant = tenant_with({.sandboxes = 7, .commands = 5});
  std::vector<std::vector<Permit>> held(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(held.size());
    for (std::vector<Permit>& mine : held) {
      threads.emplace_back([&] {
        for (int round = 0; round < 200; ++round) (void)tenant->take_command(0);
        for (int round = 0; round < 200; ++round) {
          if (auto permit = tenant->take_sandbox(10)) mine.push_back(permit.take());
        }
      });
    }
  }
  std::size_t granted = 0;
  for (const auto& mine : held) granted += mine.size();
  CHECK(granted == 7);
  CHECK(tenant->usage().commands == 0);
  const Error error = failure(tenant->take_sandbox(10));
  CHECK(error.code == Code::QuotaExceeded);
  CHECK(error.step == "sandboxes");
  CHECK(contains(error.message, "7 of 7"));
  held.clear();
  CHECK(tenant->usage().sandboxes == 0);
  CHECK(tenant->usage().memory == 0);
}

TEST_CASE("a permit goes back once, however it ends") {
  const auto tenant = tenant_with({.commands = 2});
  Permit first = must(tenant->take_command(0));
  Permit second = must(tenant->take_command(0));
  CHECK(failure(tenant->take_command(0)).step == "commands");
  first = std::move(second);
  CHECK(tenant->usage().commands == 1);
  first.reset();
  first.reset();
  CHECK(tenant->usage().commands == 0);
}

TEST_CASE("the memory quota sums the sandboxes' limits") {
  const auto tenant = tenant_with({.memory = 1000});
  const Permit first = must(tenant->take_sandbox(600));
  CHECK(failure(tenant->take_sandbox(401)).step == "memory");
  CHECK(failure(tenant->take_sandbox(UINT64_MAX)).step == "memory");
  CHECK(contains(failure(tenant->take_sandbox(std::nullopt)).message, "no limit"));
  CHECK(tenant->take_sandbox(400));
  tenant->update({.memory = 500});
  CHECK(failure(tenant->take_sandbox(1)).step == "memory");
}

TEST_CASE("the command rate allows a second's burst, then its pace") {
  const auto tenant = tenant_with({.commands_per_second = 4});
  for (int burst = 0; burst < 4; ++burst) CHECK(tenant->take_command(100));
  CHECK(failure(tenant->take_command(100.125)).step == "commands_per_second");
  CHECK(tenant->take_command(100.25));
  CHECK_FALSE(tenant->take_command(100.25));

  const auto slow = tenant_with({.commands_per_second = 0.5});
  CHECK(slow->take_command(100));
  CHECK_FALSE(slow->take_command(101));
  CHECK(slow->take_command(102));
}

TEST_CASE_FIXTURE(Tenancy, "the operator needs no database") {
  CHECK(registry.operator_principal()->check(Scope::Operator));
  CHECK(std::filesystem::is_empty(dir.path()));
}

TEST_CASE_FIXTURE(Tenancy, "a token has its scopes only, and is not stored") {
  const std::string token = token_of_new("acme");
  const Caller caller = must(registry.authenticate(token));
  CHECK(caller->tenant().name() == "acme");
  CHECK(caller->check(Scope::Run));
  CHECK(failure(caller->check(Scope::Files)).code == Code::Forbidden);
  CHECK(failure(caller->check(Scope::Operator)).code == Code::Forbidden);
  CHECK(failure(registry.issue("acme", {"operator"}, 1)).code == Code::InvalidArgument);
  CHECK(failure(registry.issue("nobody", {}, 1)).code == Code::NotFound);
  for (const std::string& bad : {std::string(), token + "0", token.substr(1)}) {
    CHECK(failure(registry.authenticate(bad)).code == Code::Unauthenticated);
  }
  for (const auto& file : std::filesystem::directory_iterator(dir.path())) {
    CHECK_FALSE(contains(must(read_file(AT_FDCWD, file.path())), token.substr(4)));
  }
}

TEST_CASE_FIXTURE(Tenancy, "an expired token is refused") {
  const std::string token = must(registry.issue("default", {"run"}, 0.001));
  CHECK(eventually([&] { return !registry.authenticate(token); }));
  CHECK(failure(registry.authenticate(token)).step == "expired");
}

TEST_CASE_FIXTURE(Tenancy, "revoking a token ends it at once, and no other") {
  const std::string token = token_of_new("acme");
  const Caller caller = must(registry.authenticate(token));
  const Caller other = must(registry.authenticate(must(registry.issue("acme", {"run"}, {}))));
  CHECK(must(registry.revoke(token)).tenant == "acme");
  CHECK(failure(caller->check(Scope::Run)).step == "revoked");
  CHECK(failure(registry.authenticate(token)).step == "revoked");
  CHECK(revocations == 1);
  CHECK(other->check(Scope::Run));
  CHECK(registry.revoke(token));
  CHECK(failure(registry.revoke("other")).code == Code::NotFound);
}

TEST_CASE_FIXTURE(Tenancy, "another runtime's changes arrive unasked") {
  const std::string token = token_of_new("acme");
  const Caller caller = must(registry.authenticate(token));
  const Permit permit = must(caller->tenant().take_sandbox(1));
  Registry elsewhere(path, [] {});
  must(elsewhere.update("acme", [](TenantSettings& settings) {
    settings.sandboxes = 1;
    return Status();
  }));
  CHECK(eventually([&] { return !caller->tenant().take_sandbox(1); }));
  must(elsewhere.revoke(token));
  CHECK(eventually([&] { return revocations == 1 && caller->revoked(); }));
}

TEST_CASE_FIXTURE(Tenancy, "a deleted tenant's tokens do not pass to its namesake") {
  const std::string token = token_of_new("acme");
  const Caller old = must(registry.authenticate(token));
  must(registry.remove("acme"));
  CHECK(old->revoked());
  const Caller namesake = must(registry.authenticate(token_of_new("acme")));
  CHECK_FALSE(registry.authenticate(token));
  CHECK_FALSE(namesake->sees(*old));
}

TEST_CASE_FIXTURE(Tenancy, "a tenant's name is safe as a directory's") {
  must(registry.create("acme", {}));
  for (const char* name : {"", ".", "..", "a/b", "-a", "a\nb", "default", "acme"}) {
    CHECK(failure(registry.create(name, {})).code == Code::InvalidArgument);
  }
  CHECK(must(registry.list()).size() == 1);
}

TEST_CASE_FIXTURE(Tenancy, "tokens are refused while the database makes no sense") {
  const Caller caller = must(registry.authenticate(token_of_new("acme")));
  Database db = must(Database::open(path, 1, ""));
  must(db.run("UPDATE tenants SET settings = '['"));
  CHECK(eventually([&] { return !caller->check(Scope::Run); }));
  CHECK_FALSE(caller->revoked());
  must(db.run("UPDATE tenants SET settings = '{}'"));
  CHECK(eventually([&] { return static_cast<bool>(caller->check(Scope::Run)); }));
}

TEST_CASE_FIXTURE(Tenancy, "a newer database is refused untouched") {
  must(Database::open(path, 2, "CREATE TABLE future (x)"));
  const std::string before = must(read_file(AT_FDCWD, path));
  CHECK(failure(registry.create("acme", {})).code == Code::Unsupported);
  CHECK(must(read_file(AT_FDCWD, path)) == before);
}

}  // namespace
}  // namespace sbx::control
