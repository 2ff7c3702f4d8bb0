#include "volumes/mount_plan.hpp"

#include "base/text.hpp"
#include "support/support.hpp"

namespace sbx::test {
namespace {

using isolation::Mount;
using volumes::Mounts;

Mounts arrange(Mounts further, const std::vector<std::string>& writable = {}) {
  return volumes::arrange_mounts(volumes::Directories::in("/state/own", "/workspace", writable),
                                 std::move(further), {"/home/me/.state", "/blank"});
}

Mount from_host(const char* source, const char* target, bool writable = false) {
  return {Mount::Kind::Host, source, target, writable};
}

std::string targets_of(const Mounts& mounts) {
  std::vector<std::string> targets;
  std::ranges::transform(mounts, std::back_inserter(targets), &Mount::target);
  return join(targets, " ");
}

const Mount& mount_at(const Mounts& mounts, const std::string& target) {
  const auto found = std::ranges::find(mounts, target, &Mount::target);
  REQUIRE(found != mounts.end());
  return *found;
}

}  // namespace

TEST_CASE("a mount comes after each that it lies in") {
  const Mounts mounts =
      arrange({from_host("/a", "/workspace/x/y"), from_host("/b", "/workspace/x")});
  CHECK(targets_of(mounts) == "/tmp /workspace /var/tmp /home/agent /workspace/x /workspace/x/y");
}

TEST_CASE("a writable path is a directory of its own, unless it is the workdir") {
  const auto directories = volumes::Directories::in("/own", "/testbed", {"/testbed", "/opt"});
  const auto saved = directories.saved();
  REQUIRE(saved.size() == 3);
  CHECK(saved[0].inside == "/testbed");
  CHECK(saved[2].name == "/opt");
  CHECK(mount_at(arrange({}, {"/opt"}), "/opt").kind == Mount::Kind::Private);
}

TEST_CASE("a borrowed workspace is mounted only as the host's") {
  auto directories = volumes::Directories::in("/own", "/workspace", {});
  directories.workspace.borrowed = true;
  const Mounts mounts = volumes::arrange_mounts(directories, {from_host("/p", "/workspace", true)},
                                                {"/state", "/blank"});
  CHECK(std::ranges::count(mounts, "/workspace", &Mount::target) == 1);
  CHECK(volumes::writes_to_host(mounts));
  CHECK_FALSE(volumes::writes_to_host(arrange({from_host("/p", "/data")})));
}

TEST_CASE("the state directory is covered in each mount that holds it, and only there") {
  CHECK(mount_at(arrange({from_host("/home", "/h")}), "/h/me/.state").source == "/blank");
  CHECK(mount_at(arrange({from_host("/", "/host")}), "/host/home/me/.state").source == "/blank");
  CHECK(arrange({from_host("/home/m", "/h")}).size() == arrange({}).size() + 1);
}

TEST_CASE("in a writable mount, each directory above the cover is pinned by a mount") {
  CHECK(mount_at(arrange({from_host("/home", "/h", true)}), "/h/me").source == "/home/me");
  CHECK(std::ranges::count(arrange({from_host("/home", "/h")}), "/h/me", &Mount::target) == 0);
}

TEST_CASE("a change touches only what differs, and what lies in that") {
  const Mounts before = arrange({from_host("/a", "/workspace/data"), from_host("/b", "/other")});
  const isolation::Changes none = volumes::changes_between(before, before);
  CHECK(none.unmount.empty());
  CHECK(none.mounts.empty());

  Mounts after = before;
  std::ranges::find(after, "/workspace", &Mount::target)->source = "/elsewhere";
  const isolation::Changes changes = volumes::changes_between(before, after);
  CHECK(join(changes.unmount, " ") == "/workspace/data /workspace");
  CHECK(targets_of(changes.mounts) == "/workspace /workspace/data");
}

}  // namespace sbx::test
