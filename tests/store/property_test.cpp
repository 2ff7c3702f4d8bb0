// Random trees and edits, against a plain reading of the files and a digest made from scratch.
#include <random>

#include "store/rig.hpp"

namespace sbx::test {
namespace {

class Editor {
 public:
  Editor(int top, std::uint64_t seed, bool may_lock)
      : top_(top), random_(seed), may_lock_(may_lock) {}

  // Many edits fail, as on a name that is not there, and that is as good as any other outcome.
  void edit() {
    const Fd dir = some_directory();
    const Fd other = some_directory();
    const int at = dir.get();
    const std::string chosen = some_name();
    const char* name = chosen.c_str();
    switch (below(15)) {
      case 0:
      case 1:
        (void)write_all(open(at, name, O_CREAT | O_TRUNC).get(), some_bytes());
        break;
      case 2:
        (void)write_all(open(at, name, O_APPEND).get(), some_bytes());
        break;
      case 3:
        rewrite_keeping_times(open(at, name, 0));
        break;
      case 4:
        make_holes(open(at, name, O_CREAT));
        break;
      case 5:
        ::mkdirat(at, name, 0755);
        break;
      case 6:
        (void)!::symlinkat(below(2) == 0 ? "/nowhere/\xff" : "..", at, name);
        break;
      case 7:
        (void)!::linkat(at, name, other.get(), some_name().c_str(), 0);
        break;
      case 8:
        ::mkfifoat(at, name, 0640);
        break;
      case 9:
        (void)remove_tree(at, name);
        break;
      case 10:
        ::renameat2(at, name, other.get(), some_name().c_str(), below(2) * RENAME_EXCHANGE);
        break;
      case 11:
        ::fchmodat(at, name, some_mode(), AT_SYMLINK_NOFOLLOW);
        break;
      case 12: {
        const timespec time{static_cast<time_t>(below(2'000'000'000)) - 1000, below(999'999'999)};
        const std::array times{timespec{0, UTIME_OMIT}, time};
        ::utimensat(at, name, times.data(), AT_SYMLINK_NOFOLLOW);
        break;
      }
      case 13:
        swap_type(at, name);
        break;
      default:
        if (below(8) == 0) make_deep(at);
    }
  }

  unsigned below(std::size_t bound) { return static_cast<unsigned>(random_() % bound); }

 private:
  static Fd open(int dir, const char* name, int flags) {
    Fd file(::openat(dir, name, flags | O_WRONLY | O_NOFOLLOW | O_NONBLOCK, 0644));
    return file;
  }

  std::string some_name() {
    const std::array<std::string, 6> names{"a",          "b",   "a.b",
                                           "\xff\xfe\n", " -*", std::string(255, 'n')};
    return names[below(names.size())];
  }

  Fd some_directory() {
    Fd dir = must(duplicate(top_));
    for (unsigned tries = below(8); tries > 0; --tries) {
      auto next = open_at(dir.get(), some_name(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      if (next) dir = next.take();
    }
    return dir;
  }

  std::string some_bytes() { return noise(below(below(12) == 0 ? 700'000 : 50), random_()); }
  mode_t some_mode() { return below(010000) | (may_lock_ ? 0 : S_IRUSR | S_IXUSR); }

  void rewrite_keeping_times(const Fd& file) {
    const auto before = stat_of(file.get());
    if (!before || before->st_size == 0) return;
    (void)write_all(file.get(), noise(1, random_()));
    const std::array times{before->st_atim, before->st_mtim};
    ::futimens(file.get(), times.data());
  }

  void make_holes(const Fd& file) {
    (void)!::pwrite(file.get(), "island", 6, below(300'000));
    if (below(2) == 0) (void)!::ftruncate(file.get(), below(400'000));
  }

  static void swap_type(int dir, const char* name) {
    if (::unlinkat(dir, name, 0) == 0) {
      ::mkdirat(dir, name, 0700);
    } else if (remove_tree(dir, name)) {
      (void)write_all(open(dir, name, O_CREAT).get(), "was a directory");
    }
  }

  // Past PATH_MAX.
  static void make_deep(int from) {
    const std::string name(255, 'n');
    auto dir = duplicate(from);
    for (int level = 0; dir && level < 18; ++level) {
      ::mkdirat(dir->get(), name.c_str(), 0755);
      dir = open_at(dir->get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    }
    if (dir) (void)write_all(open(dir->get(), "a", O_CREAT).get(), "deep");
  }

  int top_;
  std::mt19937_64 random_;
  bool may_lock_;
};

// Runs the store as a user without privileges would, with a hook in the launcher's place.
template <class Call>
auto unprivileged(const Call& call) {
  override_permissions(false);
  auto result = call();
  override_permissions(true);
  return must(std::move(result));
}

store::Access with_open_hook() {
  return {.open_denied = [](int dir, const std::string& name, int flags) {
    override_permissions(true);
    auto opened = open_at(dir, name, flags);
    override_permissions(false);
    return opened;
  }};
}

void run_history(std::uint64_t seed, bool followed) {
  INFO("seed ", seed);
  const Rig rig(with_open_hook());
  const Rig copy(with_open_hook());
  if (followed) rig.fill(130);
  Editor editor(rig.dir.fd(), seed, override_permissions(true));
  std::vector<std::pair<store::Checkpoint, Snapshot>> history;
  for (int round = 0; round < 14; ++round) {
    INFO("round ", round);
    for (unsigned edits = round == 0 ? 150 : editor.below(40); edits > 0; --edits) editor.edit();
    if (round > 0 && editor.below(3) == 0) {
      const auto& [checkpoint, wanted] = history[editor.below(history.size())];
      unprivileged([&, id = checkpoint.id] { return rig.store->restore(id, rig.files, {}); });
      REQUIRE(difference(snapshot(rig.dir.fd()), wanted) == "");
    } else if (editor.below(4) == 0) {
      unprivileged([&] { return store::copy_files(rig.files, copy.files, {}); });
      REQUIRE(difference(snapshot(copy.dir.fd()), snapshot(rig.dir.fd())) == "");
      REQUIRE(unprivileged([&] { return copy.store->save(copy.files, {}); }).digest ==
              rig.digest_from_scratch());
    }
    if (round == 0 || editor.below(4) != 0) {
      const Snapshot before = snapshot(rig.dir.fd());
      history.emplace_back(unprivileged([&] { return rig.store->save(rig.files, {}); }), before);
      REQUIRE(difference(snapshot(rig.dir.fd()), before) == "");
      REQUIRE(history.back().first.digest == rig.digest_from_scratch());
    }
    if (followed) rig.follow();
  }
  CHECK(rig.files.places.front().tree->followed() == followed);
  for (const auto& [checkpoint, wanted] : history) {
    unprivileged([&, id = checkpoint.id] { return rig.store->restore(id, copy.files, {}); });
    REQUIRE(difference(snapshot(copy.dir.fd()), wanted) == "");
  }
  CHECK(must(rig.store->verify()).empty());
}

// SBX_SEEDS asks for a longer search.
std::uint64_t seed_count() {
  const char* asked = ::secure_getenv("SBX_SEEDS");
  return parse_integer<std::uint64_t>(asked != nullptr ? asked : "").value_or(6);
}

TEST_CASE("restore and copy are exact, and a walked digest equals one from scratch") {
  for (std::uint64_t seed = 0; seed < seed_count(); ++seed) run_history(2 * seed, false);
}

TEST_CASE("restore and copy are exact, and a followed digest equals one from scratch") {
  for (std::uint64_t seed = 0; seed < seed_count(); ++seed) run_history(2 * seed + 1, true);
}

}  // namespace
}  // namespace sbx::test
