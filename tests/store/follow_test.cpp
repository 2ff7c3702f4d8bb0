// Changes that are easy to miss, in a tree that is followed and in one that is walked.
#include <sys/mman.h>

#include <atomic>

#include "store/rig.hpp"

namespace sbx::test {
namespace {

struct Followed : Rig {
  Followed() {
    fill();
    write("d/file", "before");
    save();
    follow();
    first = save();
    follow();
    REQUIRE(files.places.front().tree->followed());
  }
  void check_noticed() const {
    const std::string digest = save().digest;
    CHECK(digest != first.digest);
    CHECK(digest == digest_from_scratch());
  }
  store::Checkpoint first;
};

TEST_CASE_FIXTURE(Followed, "a write through a hard link that is gone again is noticed") {
  const TempDir outside;
  REQUIRE(::linkat(dir.fd(), "d/file", outside.fd(), "alias", 0) == 0);
  must(write_file(outside.fd(), "alias", "BEFORE"));
  REQUIRE(::unlinkat(outside.fd(), "alias", 0) == 0);
  check_noticed();
}

TEST_CASE_FIXTURE(Followed, "every write through a shared mapping is noticed") {
  Fd file = must(open_at(dir.fd(), "d/file", O_RDWR));
  auto* bytes = static_cast<char*>(::mmap(nullptr, 6, PROT_WRITE, MAP_SHARED, file.get(), 0));
  REQUIRE(bytes != MAP_FAILED);
  file.reset();
  files.writers.mapped = {status("d/file").st_ino};
  for (const char letter : {'x', 'y', 'z'}) {
    bytes[0] = letter;
    check_noticed();
    follow();
  }
  bytes[0] = '!';
  ::munmap(bytes, 6);
  files.writers.mapped.clear();
  check_noticed();
}

TEST_CASE_FIXTURE(Followed, "a directory that is replaced while still in use is noticed") {
  REQUIRE(::mkdirat(dir.fd(), "empty", 0755) == 0);
  first = save();
  follow();
  const Fd in_use = must(open_at(dir.fd(), "empty", O_RDONLY));
  REQUIRE(::unlinkat(dir.fd(), "empty", AT_REMOVEDIR) == 0);
  write("empty/new", "x");
  check_noticed();
}

TEST_CASE("no change is lost when the queue of events overflows") {
  const auto queue =
      parse_integer<int>(trim(must(read_file(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events"))));
  if (*queue > 20'000) {
    skip("this host's inotify queue is too long to fill");
    return;
  }
  const Rig rig;
  const int count = *queue / 2 + 100;
  const auto name = [](int i) { return "f" + std::to_string(i); };
  for (int i = 0; i < count; ++i) rig.write(name(i), "");
  rig.write("last/file", "before");
  rig.save();
  rig.follow();
  REQUIRE(rig.files.places.front().tree->followed());
  for (int i = 0; i < count; ++i) ::fchmodat(rig.dir.fd(), name(i).c_str(), 0600, 0);
  rig.write("last/file", "BEFORE");
  CHECK(rig.save().digest == rig.digest_from_scratch());
  CHECK_FALSE(rig.files.places.front().tree->followed());
}

// Each directory that a call enters asks once whether it is cancelled.
TEST_CASE("the work after one edit follows the edit, and not the tree") {
  const Rig rig;
  for (int i = 0; i < 300; ++i) rig.write("d" + std::to_string(i) + "/file", "x");
  const auto steps = [&] {
    std::atomic<int> asked = 0;
    rig.write("d7/file", "y");
    must(rig.store->save(rig.files, {}, {.cancelled = [&] { return ++asked < 0; }}));
    return asked.load();
  };
  rig.save();
  CHECK(steps() > 300);
  rig.follow();
  CHECK(steps() < 10);
}

TEST_CASE_FIXTURE(Followed, "a checkpoint is whole although gc took what the last one stored") {
  for (const auto& checkpoint : must(store->list())) must(store->remove(checkpoint.id));
  CHECK(must(store->collect()) > 0);
  const Rig other;
  must(store->restore(save().id, other.files, {}));
  CHECK(difference(snapshot(other.dir.fd()), snapshot(dir.fd())) == "");
}

TEST_CASE_FIXTURE(Followed, "a checkpoint stores what a diff has already read") {
  write("d/file", "changed");
  follow();
  CHECK(must(store->diff(first.id, files)).size() == 1);
  save();
  CHECK(must(store->verify()).empty());
}

TEST_CASE_FIXTURE(Followed, "a path that is no longer excluded is saved") {
  CHECK(save({"d/"}).files == first.files - 1);
  follow();
  CHECK(save().digest == first.digest);
}

}  // namespace
}  // namespace sbx::test
