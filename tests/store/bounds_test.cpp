// Trees that are small on disk, and would be huge in the host's memory.
#include "store/rig.hpp"

namespace sbx::test {
namespace {

// `count` more names for the entry "0", which take no block and no inode.
void multiply(int dir, int count) {
  for (int name = 1; name <= count; ++name) {
    must(check(::linkat(dir, "0", dir, std::to_string(name).c_str(), 0), "link"));
  }
}

// Targets of just over 128 MiB in all, in directories of 4 MB.
void add_long_targets(const Rig& rig, const std::string& top) {
  for (int part = 0; part < 34; ++part) {
    const std::string path = top + "/" + std::to_string(part);
    must(make_directories(rig.dir.fd(), path));
    const Fd dir = must(open_at(rig.dir.fd(), path, O_PATH));
    const auto link = [&](int length) {
      return check(::symlinkat(std::string(length, 't').c_str(), dir.get(), "0"), "symlink");
    };
    const bool takes_long_targets = static_cast<bool>(link(4000));  // XFS does not
    if (!takes_long_targets) must(link(1000));
    multiply(dir.get(), takes_long_targets ? 999 : 3999);
  }
}

// 1,100 paths of 250 KiB.
void add_deep_hard_links(const Rig& rig) {
  const std::string name(255, 'd');
  Fd dir = must(duplicate(rig.dir.fd()));
  for (int level = 0; level < 1000; ++level) {
    must(make_directories(dir.get(), name));
    dir = must(open_at(dir.get(), name, O_PATH));
  }
  must(write_file(dir.get(), "0", ""));
  multiply(dir.get(), 1099);
}

template <class T>
bool refused_for_links(const Result<T>& result) {
  return !result && result.error().code == Code::InvalidArgument &&
         contains(result.error().message, "of its links, take more than 256 MiB");
}

TEST_CASE_FIXTURE(Rig, "link targets past the bound are refused, even if they came in steps" *
                           doctest::test_suite("huge")) {
  add_long_targets(*this, "first");
  ::usleep(11000);  // what changed within the clock's tick would be read again
  save();
  add_long_targets(*this, "second");
  CHECK(refused_for_links(store->save(files, {})));
  CHECK(refused_for_links(store->save(files_of(dir.fd()), {})));
}

TEST_CASE_FIXTURE(Rig, "every call refuses hard links whose paths pass the bound" *
                           doctest::test_suite("huge")) {
  const auto empty = save();
  add_deep_hard_links(*this);
  const Rig other;
  CHECK(refused_for_links(store->save(files, {})));
  CHECK(refused_for_links(store->diff(empty.id, files)));
  CHECK(refused_for_links(store->restore(empty.id, files, {})));
  CHECK(refused_for_links(store::copy_files(files, other.files, {})));
  CHECK(refused_for_links(files.places.front().tree->retire(1000, {})));
}

}  // namespace
}  // namespace sbx::test
