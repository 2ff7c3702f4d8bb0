// Attempts by root in an image on the layers that sandboxes share, and on overlayfs's own marks.
#include <map>

#include "containment/attempts.hpp"

namespace sbx::test {
namespace {

// All that a sandbox sees of /data.
std::string view_of(sandbox::Sandbox& box) {
  return output_of(box, "find /data -printf '%p %y %m %U:%G\\n' -type f -exec cksum {} + | sort");
}

// When each file beneath a directory of the host was last changed, in any way.
std::map<std::string, std::pair<time_t, long>> change_times(const std::string& directory) {
  std::map<std::string, std::pair<time_t, long>> times;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    struct stat status{};
    REQUIRE(::lstat(entry.path().c_str(), &status) == 0);
    times[entry.path()] = {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }
  return times;
}

}  // namespace

TEST_CASE("nothing that root does changes its image, its checkpoint or their other sandboxes" *
          doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  auto first = bench.claim();
  const std::string of_image = view_of(first);
  output_of(first, "echo whole >/data/saved; chown 7:7 /data/saved");
  const std::string of_checkpoint = view_of(first);
  const Json options{{"checkpoint", checkpoint_of(first)}};
  auto sibling = bench.claim(options);
  const std::string layers = bench.state.path() + "/images/layers";
  const auto before = change_times(layers);
  REQUIRE(before.size() > 30);

  const auto wreck = [&](sandbox::Sandbox& box) {
    REQUIRE(view_of(box) == of_checkpoint);
    // Also through descriptors that were opened on the shared files themselves.
    output_of(box,
              "set -e; cd /data; exec 3<canary 4<saved; for fd in /proc/self/fd/{3,4}; do echo "
              "broken >>$fd; "
              "chown 9:9 $fd; chmod 4777 $fd; done; chmod 700 /proc/self/exe; ln linked third; "
              "truncate -s 1 third; "
              "cd folder; /attempt set-attribute user.note=x; cd ..; chown -R 8:8 . /bin; mv "
              "folder moved; rm -r /etc");
    CHECK(view_of(box) != of_checkpoint);
    CHECK(view_of(sibling) == of_checkpoint);
  };
  auto box = bench.claim(options);
  wreck(box);
  restore(box, options["checkpoint"]);
  wreck(box);
  auto child = sibling.fork();
  wreck(child);

  auto later = bench.claim(options);
  CHECK(view_of(later) == of_checkpoint);
  auto bare = bench.claim();
  CHECK(view_of(bare) == of_image);
  CHECK(change_times(layers) == before);
}

TEST_CASE("root in an image cannot forge overlayfs's marks" * doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  auto box = bench.claim();
  const std::string before = view_of(box);
  // Some kernels refuse these, and others store them under another name.
  output_of(box,
            "cd /data/folder; for space in user trusted; do for mark in opaque=y redirect=/etc "
            "whiteout=y overlay.opaque=y; do "
            "/attempt set-attribute $space.overlay.$mark; done; done; /attempt set-attribute "
            "user.note=x");
  CHECK(inside(box, "make-whiteout", "/data/whiteout") == EPERM);
  CHECK(inside(box, "leave-whiteout", "/data/canary") == EINVAL);
  // The control: the marks that overlayfs makes itself do hide the image's files.
  output_of(box, "rm -r /home; mkdir /home");

  const auto check = [&](const std::string& what, sandbox::Sandbox& copy) {
    INFO(what);
    CHECK(view_of(copy) == before);
    CHECK(output_of(copy, "ls /home").empty());
    CHECK(output_of(copy,
                    "cd /data/folder; for name in "
                    "user.{overlay.{opaque,redirect,whiteout,overlay.opaque},note}; do "
                    "/attempt get-attribute $name && echo $name; done") == "user.note\n");
  };
  auto child = box.fork();
  check("a fork", child);
  const std::string name = "127.0.0.1/committed:1";
  box.commit(name);
  auto committed = bench.runtime.claim(dump_json({{"image", name}, {"pull", "never"}}));
  check("a commit", committed);
  restore(box, checkpoint_of(box));
  check("a restore", box);

  // In an image's layer, a file of this name would delete the canary.
  output_of(box, "touch /data/.wh.canary");
  restore(box, checkpoint_of(box));
  output_of(box, "ls /data/canary /data/.wh.canary");
  CHECK(contains(thrown_by([&] { box.commit(name); }).what(), ".wh.canary"));
}

TEST_CASE("set-id files of an image's sandboxes are closed to the host's other users" *
          doctest::test_suite(kSlow)) {
  const TempDir state;
  REQUIRE(::fchmod(state.fd(), 0755) == 0);
  sandbox::Runtime runtime({state.path(), configuration(), {}});
  import_guest_image(runtime);
  auto box = runtime.claim(dump_json(on_root(Root::Image, {{"workspace", "kept"}})));
  output_of(box,
            "for place in / /workspace; do touch $place/lifted; chmod 4755 $place/lifted; chmod "
            "777 $place; done");
  restore(box, checkpoint_of(box));
  box.commit("127.0.0.1/committed:1");
  auto committed =
      runtime.claim(dump_json({{"image", "127.0.0.1/committed:1"}, {"pull", "never"}}));

  namespace fs = std::filesystem;
  std::size_t found = 0;
  for (const auto& entry : fs::recursive_directory_iterator(
           state.path(), fs::directory_options::skip_permission_denied)) {
    if ((entry.symlink_status().permissions() & fs::perms::set_uid) == fs::perms::none) continue;
    ++found;
    bool closed = false;
    for (fs::path above = entry.path().parent_path(); above != state.path();
         above = above.parent_path())
      closed |= fs::status(above).permissions() == fs::perms::owner_all;
    CHECK_MESSAGE(closed, entry.path().string());
  }
  CHECK(found >= 3);  // in the workspace, the checkpoint's layer and the new image's
}

// What overlayfs leaves in its upper directory, and which events it raises, differ between kernels.
TEST_CASE(
    "an image's renamed directory and written hard link survive checkpoint, fork and restore") {
  Bench bench(Root::Image);
  auto box = bench.claim();
  const std::string pristine = view_of(box);
  const std::string empty = checkpoint_of(box);
  output_of(box,
            "set -e; cd /data; mv folder renamed; echo more >>linked; rm canary; chown 7:8 "
            "renamed/inner");
  const std::string changed = view_of(box);
  const std::string first = checkpoint_of(box);
  CHECK(view_of(box) == changed);
  auto child = box.fork();
  CHECK(view_of(child) == changed);

  // A write to a file that is in the upper directory already.
  output_of(box, "echo again | tee -a /data/linked >>/data/renamed/inner");
  const std::string rewritten = view_of(box);
  const std::string second = checkpoint_of(box);
  for (const auto& [checkpoint, view] :
       {std::pair{empty, pristine}, {first, changed}, {second, rewritten}}) {
    restore(box, checkpoint);
    CHECK(view_of(box) == view);
  }
  CHECK(output_of(box, "cd /data; echo *; cat linked renamed/inner") ==
        "linked renamed twin\nwhole\nmore\nagain\nwhole\nagain\n");
}

}  // namespace sbx::test
