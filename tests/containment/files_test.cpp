// Links and races, set by a sandbox against the file API.
#include "containment/attempts.hpp"

namespace sbx::test {
namespace {

struct Canary {
  Canary() { must(write_file(host.fd(), "canary", "secret")); }
  [[nodiscard]] bool untouched() const {
    return must(read_file(host.fd(), "canary")) == "secret" &&
           must(list_directory(host.fd())).size() == 1;
  }
  TempDir host;
  std::string path = host.path() + "/canary";
};

}  // namespace

TEST_BOTH_ROOTS("the file API follows links only within the sandbox", kSlow) {
  const Canary canary;
  const TempDir shared;
  Bench bench(root);
  auto box = bench.claim({{"directory", shared.path()}});
  const std::string climb = std::filesystem::relative("/", shared.path());
  output_of(box, "ln -s " + canary.path + " absolute; ln -s " + climb + canary.path +
                     " relative; ln -s " + canary.host.path() +
                     " directory; ln -s /proc/1/fd daemon; ln -s /proc/self/maps maps; echo own "
                     ">own; ln -s own honest");
  // The control: a host that opened these itself would be led to the canary.
  for (const char* link : {"absolute", "relative", "directory/canary"}) {
    INFO(link);
    CHECK(must(read_file(shared.fd(), link)) == "secret");
    CHECK(thrown_by([&] { box.files().read(link); }).number() == ENOENT);
  }
  CHECK(thrown_by([&] { box.files().list("directory"); }).number() == ENOENT);
  CHECK(thrown_by([&] { box.files().remove("directory/canary"); }).number() == ENOENT);
  for (const char* path : {"daemon/3", "daemon", "maps", "/proc/1/mem", "/proc/self/exe"}) {
    CHECK(thrown_by([&] { box.files().read(path); }).number() == EACCES);
  }
  CHECK(box.files().read("honest") == "own\n");
  box.files().remove("directory", true);
  try {
    box.files().write("absolute", "overwritten");  // lands in the sandbox's own /tmp, if anywhere
  } catch (const sandbox::Error& error) {
    CHECK(error.code() == SBX_SYSTEM);
  }
  CHECK(canary.untouched());
}

TEST_BOTH_ROOTS("a download never writes through a link that an earlier one planted", kSlow) {
  const Canary canary;
  const TempDir target;
  Bench bench(root);
  auto box = bench.claim();
  output_of(box, "mkdir tree; ln -s " + canary.path + " tree/file; ln -s " + canary.host.path() +
                     " tree/directory");
  box.files().download("tree", target.path());
  CHECK(must(read_file(target.fd(), "file")) == "secret");
  CHECK(must(read_file(target.fd(), "directory/canary")) == "secret");

  output_of(
      box,
      "rm -r tree; mkdir -p tree/directory; echo new | tee tree/file tree/directory/{canary,more}");
  CHECK(thrown_by([&] {
          box.files().download("tree/directory", target.path() + "/directory");
        }).code() == SBX_INVALID_ARGUMENT);
  box.files().download("tree", target.path());
  CHECK(must(read_file(target.fd(), "directory/canary")) == "new\n");
  CHECK(canary.untouched());
}

TEST_BOTH_ROOTS("a directory that turns into a link mid-transfer leaks and harms nothing", kSlow) {
  const Canary canary;
  const TempDir shared;
  Bench bench(root);
  auto box = bench.claim({{"directory", shared.path()}});
  auto other = bench.claim();
  output_of(box, "mkdir -p tree/swapped; echo own >tree/swapped/canary");
  auto swapper = box.spawn(Command::program({"/attempt", "swap-with-link", canary.host.path()}));
  swapper.expect("ready", 60);
  // The control: a plain read by path loses this race.
  CHECK(eventually([&] {
    const auto text = read_file(shared.fd(), "tree/swapped/canary");
    return text && *text == "secret";
  }));

  const auto losing_is_fine = [](const auto& transfer) {
    try {
      transfer();
    } catch (const sandbox::Error& error) {
      CHECK(error.code() == SBX_SYSTEM);
    }
  };
  const TempDir copies;
  for (int round = 0; round < (root == Root::Host ? 60 : 20); ++round) {
    const std::string name = std::to_string(round);
    losing_is_fine([&] { box.files().download("tree", copies.path() + "/" + name); });
    losing_is_fine([&] { other.files().upload(shared.path() + "/tree", name); });
    // Into the tree that is being swapped, from a sandbox that has a file of the canary's name.
    losing_is_fine([&] { other.files().download(name, shared.path() + "/tree"); });
  }
  CHECK(output_of(other, "grep -rl secret .; true").empty());
  CHECK(run_on_host({"/bin/grep", "-rl", "secret", copies.path()}).status == 1);
  CHECK(canary.untouched());
}

TEST_BOTH_ROOTS("a download is bounded, however a small tree is linked", kSlow) {
  const TempDir target;
  Bench bench(root);
  auto box = bench.claim({{"disk", "4M"}});
  output_of(
      box,
      "mkdir tree; head -c 1M /dev/zero >tree/0; for i in $(seq 20); do ln tree/0 tree/$i; done");
  CHECK(thrown_by([&] { box.files().download("tree", target.path()); }).number() == ENOSPC);
  CHECK(must(list_directory(target.fd())).size() <= 4);
}

}  // namespace sbx::test
