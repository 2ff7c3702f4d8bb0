#include <sys/xattr.h>

#include <atomic>
#include <thread>

#include "base/sqlite.hpp"
#include "store/filter.hpp"
#include "store/format.hpp"
#include "store/rig.hpp"

namespace sbx::test {
namespace {

using Lines = std::vector<std::string>;

Lines lines_of(const std::vector<Change>& changes) {
  Lines lines;
  for (const auto& change : changes)
    lines.push_back("+~-"[static_cast<int>(change.kind)] + change.path);
  return lines;
}

TEST_CASE_FIXTURE(Rig, "equal trees have one digest, and the second costs nothing") {
  write("a/b", noise(300'000, 1));
  const auto first = save();
  const auto second = save();
  CHECK(first.files == 1);
  CHECK(first.size == 300'000);
  CHECK(first.bytes_added == must(store->stored_bytes()));
  CHECK(second.id != first.id);
  CHECK(second.digest == first.digest);
  CHECK(second.bytes_added == 0);
}

TEST_CASE_FIXTURE(Rig, "a byte inserted at the start of a large file stores one chunk") {
  const std::string bytes = noise(24 << 20, 2);
  write("large", bytes);
  save();
  write("large", "!" + bytes);
  const auto shifted = save();
  CHECK(shifted.bytes_added < store::kLargestChunk + 20'000);
  write("large", "");
  restore(shifted);
  CHECK(sha256(read("large")) == sha256("!", bytes));
}

TEST_CASE_FIXTURE(Rig, "a terabyte of holes is saved, restored and copied as holes") {
  constexpr off_t kSize = off_t{1} << 40;
  const Fd file = must(open_at(dir.fd(), "sparse", O_WRONLY | O_CREAT, 0644));
  REQUIRE(::pwrite(file.get(), "island", 6, kSize / 2) == 6);
  REQUIRE(::ftruncate(file.get(), kSize) == 0);
  const auto checkpoint = save();
  const Rig restored;
  const Rig copied;
  must(store->restore(checkpoint.id, restored.files, {.room = 1000}));
  must(store::copy_files(files_of(dir.fd()), copied.files, 1000));
  for (const Rig* rig : {&restored, &copied}) {
    CHECK(rig->status("sparse").st_size == kSize);
    CHECK(rig->status("sparse").st_blocks < 100);
    CHECK(rig->digest_from_scratch() == checkpoint.digest);
  }
}

TEST_CASE_FIXTURE(Rig, "thousands of levels are restored, and more than the limit are refused" *
                           doctest::test_suite("huge")) {
  const auto dig = [](Fd from, std::uint64_t levels, bool make) {
    for (; levels > 0; --levels) {
      if (make) ::mkdirat(from.get(), "d", 0755);
      from = must(open_at(from.get(), "d", O_RDONLY));
    }
    return from;
  };
  Fd bottom = dig(must(duplicate(dir.fd())), 2100, true);
  must(write_file(bottom.get(), "file", "deep"));
  const Rig other;
  must(store->restore(save().id, other.files, {}));
  CHECK(must(read_file(dig(must(duplicate(other.dir.fd())), 2100, false).get(), "file")) == "deep");
  dig(std::move(bottom), store::kMostDepth + 1 - 2100, true);
  CHECK(contains(failure(store->save(files, {})).message, "deep"));
}

TEST_CASE_FIXTURE(Rig, "restore rewrites only what differs, and touch dates only that") {
  write("same", "same");
  write("edited", "before");
  const std::array<timespec, 2> old{{{1000, 0}, {1000, 0}}};
  for (const char* name : {"same", "edited"}) ::utimensat(dir.fd(), name, old.data(), 0);
  const auto checkpoint = save();
  const struct stat before = status("same");
  write("edited", "BEFORE");
  must(store->restore(checkpoint.id, files, {.touch = true}));
  CHECK(read("edited") == "before");
  CHECK(status("edited").st_mtime >= before.st_ctime);
  CHECK(status("same").st_mtime == 1000);
  CHECK(status("same").st_ctim.tv_nsec == before.st_ctim.tv_nsec);
}

TEST_CASE_FIXTURE(Rig, "excluded paths survive a restore, even in a directory that it removes") {
  write("kept.log", "old");
  write("src/main", "old");
  const auto checkpoint = save({"*.log", "build/"});
  write("kept.log", "new");
  write("new/build/out", "new");
  write("new/other", "new");
  CHECK(lines_of(must(store->diff(checkpoint.id, files))) ==
        Lines{"+/workspace/new", "+/workspace/new/other"});
  restore(checkpoint);
  CHECK(read("kept.log") == "new");
  CHECK(read("new/build/out") == "new");
  CHECK_FALSE(exists("new/other"));
}

TEST_CASE_FIXTURE(Rig, "a restore that would have to remove an excluded path changes nothing") {
  write("a", "old");
  write("thing", "a file");
  const auto checkpoint = save({"*.log"});
  write("a", "new");
  must(remove_tree(dir.fd(), "thing"));
  write("thing/precious.log", "x");
  CHECK(contains(failure(store->restore(checkpoint.id, files, {})).message,
                 "\"thing\": an excluded"));
  CHECK(read("a") == "new");
}

TEST_CASE("patterns mean what they do in gitignore") {
  const auto excluded = [](const Lines& patterns, std::string_view path, bool directory = false) {
    return must(store::Filter::make(patterns, {})).excludes(split(path, '/'), directory);
  };
  CHECK(excluded({"*.o"}, "a/b/c.o"));
  CHECK(excluded({"/top"}, "top"));
  CHECK_FALSE(excluded({"/top"}, "a/top"));
  CHECK(excluded({"out/"}, "a/out", true));
  CHECK_FALSE(excluded({"out/"}, "a/out"));
  CHECK_FALSE(excluded({"a/*.c"}, "a/b/x.c"));
  CHECK(excluded({"a/**/z"}, "a/z"));
  CHECK(excluded({"a/**/z"}, "a/z/y/z"));
  CHECK(excluded({"**/x/y"}, "x/x/y"));
  CHECK(excluded({"a/**"}, "a/b"));
  CHECK_FALSE(excluded({"a/**"}, "a", true));
  CHECK_FALSE(excluded({"*.log", "!keep.log"}, "keep.log"));
  CHECK(excluded({"[a-c]?  "}, "b\xff"));
  CHECK_FALSE(excluded({"#x", "", "/"}, "#x"));
  CHECK(excluded({"\\#x"}, "#x"));
  CHECK(failure(store::Filter::make(Lines(2000, "x"), {})).code == Code::InvalidArgument);
}

TEST_CASE_FIXTURE(Rig,
                  "diff names what was added, modified and deleted, but not what was touched") {
  for (const char* path : {"edited", "touched", "mode", "gone/inner", "becomes"}) write(path, "x");
  const auto before = save();
  write("edited", "y");
  write("touched", "x");
  ::fchmodat(dir.fd(), "mode", 0700, 0);
  must(remove_tree(dir.fd(), "gone"));
  must(remove_tree(dir.fd(), "becomes"));
  write("becomes/\xff", "x");
  const Lines expected{"~/workspace/becomes", "+/workspace/becomes/\xff", "~/workspace/edited",
                       "-/workspace/gone",    "-/workspace/gone/inner",   "~/workspace/mode"};
  CHECK(lines_of(must(store->diff(before.id, files))) == expected);
  CHECK(lines_of(must(store->diff(before.id, save().id))) == expected);
}

TEST_CASE_FIXTURE(Rig, "restore changes nothing through a link that leads out of the tree") {
  write("d/file", "inside");
  write("hard", "outside");
  const auto checkpoint = save();
  const Rig outside;
  outside.write("file", "outside");
  must(remove_tree(dir.fd(), "d"));
  must(remove_tree(dir.fd(), "hard"));
  REQUIRE(::symlinkat(outside.dir.path().c_str(), dir.fd(), "d") == 0);
  REQUIRE(::linkat(outside.dir.fd(), "file", dir.fd(), "hard", 0) == 0);
  ::fchmodat(dir.fd(), "hard", 0600, 0);
  const Snapshot before = snapshot(outside.dir.fd());
  restore(checkpoint);
  CHECK(read("d/file") == "inside");
  CHECK(difference(snapshot(outside.dir.fd()), before) == "");
}

TEST_CASE_FIXTURE(Rig, "a host directory gets no set-id file, and keeps its sockets") {
  write("d/program", "x");
  ::fchmodat(dir.fd(), "d/program", 06755, 0);
  const auto checkpoint = save();
  const store::Owner owner =
      ::geteuid() == 0 ? store::Owner{4321, 4321} : store::Owner{::geteuid(), ::getegid()};
  const Rig host({.owner = owner, .host = true});
  for (const int top : {dir.fd(), host.dir.fd()})
    REQUIRE(::mknodat(top, "socket", S_IFSOCK, 0) == 0);
  must(store->restore(checkpoint.id, host.files, {}));
  CHECK((host.status("d/program").st_mode & 07777) == 0755);
  CHECK(host.status("d/program").st_uid == owner.user);
  CHECK(host.status("d").st_gid == owner.group);
  CHECK(host.exists("socket"));
  restore(checkpoint);
  CHECK_FALSE(exists("socket"));
}

TEST_CASE_FIXTURE(Rig, "a damaged chunk is an error that names the file, and never wrong bytes") {
  write("d/victim", noise(400'000, 3));
  const auto checkpoint = save();
  const Fd packs = must(open_at(state.fd(), "packs", O_RDONLY));
  const Fd pack =
      must(open_at(packs.get(), must(list_directory(packs.get())).at(0).name, O_WRONLY));
  REQUIRE(::pwrite(pack.get(), "damage", 6, 100'000) == 6);
  write("d/victim", "present");

  const Error error = failure(store->restore(checkpoint.id, files, {}));
  CHECK(error.code == Code::Corrupt);
  CHECK(contains(error.message, "d/victim"));
  CHECK(read("d/victim") == "present");
  CHECK(snapshot(dir.fd()).size() == 2);
  CHECK(contains(join(must(store->verify()), "\n"), checkpoint.id + ": \"/workspace/d/victim\""));
  must(store->remove(checkpoint.id));
  must(store->collect());
  CHECK(must(store->verify()).empty());
}

TEST_CASE_FIXTURE(Rig, "gc frees what only deleted checkpoints held") {
  write("stays", noise(300'000, 4));
  write("goes", noise(500'000, 5));
  const auto both = save();
  must(remove_tree(dir.fd(), "goes"));
  const auto one = save();
  CHECK(must(store->collect()) == 0);
  must(store->remove(both.id));
  CHECK(failure(store->get(both.id)).code == Code::NotFound);
  CHECK(must(store->collect()) > 500'000);
  CHECK(must(store->stored_bytes()) < 310'000);
  write("stays", "");
  restore(one);
  CHECK(sha256(read("stays")) == sha256(noise(300'000, 4)));
}

TEST_CASE_FIXTURE(Rig, "a checkpoint past the quota leaves nothing behind") {
  write("large", noise(3 << 20, 6));
  CHECK(failure(store->save(files, {.quota = 2 << 20})).code == Code::QuotaExceeded);
  CHECK(must(store->stored_bytes()) == 0);
  CHECK(std::filesystem::is_empty(state.path() + "/packs"));
}

TEST_CASE_FIXTURE(Rig, "a cancel at any moment leaves the store whole and the tree restorable") {
  for (const char* path : {"a/1", "a/2", "b/c/3"}) write(path, noise(200'000, path[2]));
  const Snapshot wanted = snapshot(dir.fd());
  std::atomic<int> left = 0;
  std::uint64_t reported = 0;
  const store::Job job{[&](std::uint64_t done, std::uint64_t) { reported = done; },
                       [&] { return --left < 0; }};
  int moment = 0;
  for (; left = moment, !store->save(files, {}, job); ++moment) CHECK(must(store->list()).empty());
  CHECK(moment > 3);
  CHECK(reported == 600'000);
  const auto checkpoint = must(store->list()).at(0);
  for (bool finished = false; !finished; ++moment) {
    must(empty_directory(dir.fd()));
    write("a", "in the way");
    left = moment - 4;
    finished = static_cast<bool>(store->restore(checkpoint.id, files, {}, job));
    restore(checkpoint);
    REQUIRE(difference(snapshot(dir.fd()), wanted) == "");
  }
}

TEST_CASE("a host directory is saved while another program changes it") {
  const Rig rig({.host = true});
  std::atomic<bool> stop = false;
  std::thread churn([&] {
    while (!stop) {
      (void)make_directories(rig.dir.fd(), "a/b");
      (void)write_file(rig.dir.fd(), "a/b/file", "x");
      (void)remove_tree(rig.dir.fd(), "a");
      (void)write_file(rig.dir.fd(), "a", "x");
      (void)remove_tree(rig.dir.fd(), "a");
    }
  });
  for (int i = 0; i < 100; ++i) {
    const auto saved = rig.store->save(rig.files, {});
    CHECK((saved ? "" : saved.error().message) == "");
  }
  stop = true;
  churn.join();
  CHECK(rig.save().digest == rig.digest_from_scratch());
  CHECK(must(rig.store->verify()).empty());
}

TEST_CASE_FIXTURE(Rig,
                  "a tree that is small, too large or has extended attributes makes no spare") {
  write("file", "12345");
  store::Tree& tree = *files.places.front().tree;
  CHECK_FALSE(tree.retire(1000, {}));
  fill(200);
  CHECK_FALSE(tree.retire(100, {}));
  CHECK(must(tree.retire(1000, {})) == 495);
  if (::setxattr(at("file").c_str(), "user.note", "x", 1, 0) < 0) {
    skip("this file system has no extended attributes");
    return;
  }
  CHECK_FALSE(tree.retire(1000, {}));
}

TEST_CASE("a store of a newer version is refused, untouched") {
  const TempDir state;
  must(Database::open(state.path() + "/catalogue.db", 2, "CREATE TABLE future (x)"));
  const std::string before = must(read_file(state.fd(), "catalogue.db"));
  CHECK(failure(store::Store::open(state.path())).code == Code::Unsupported);
  CHECK(sha256(must(read_file(state.fd(), "catalogue.db"))) == sha256(before));
  CHECK_FALSE(std::filesystem::exists(state.path() + "/packs"));
}

}  // namespace
}  // namespace sbx::test
