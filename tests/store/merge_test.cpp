// What is saved, copied and visited of a root that lies in layers.
#include <thread>

#include "store/root_rig.hpp"

namespace sbx::test {
namespace {

TEST_CASE_FIXTURE(RootRig, "a root holds a deletion for just the hidden names of the image") {
  image.add({"etc/gone=i", "etc/stays=i", "dir/x=i", "socket=i"});
  stack({"etc/made=1", "new/made=1", "new/kept=1"});
  upper.add({"-etc/gone", "-etc/made", "-new/made", "-dir", "-never"});
  for (const char* name : {"socket", "other-socket"}) {
    REQUIRE(::mknodat(upper.dir.fd(), name, S_IFSOCK, 0) == 0);
  }
  CHECK(saved() == Paths{"-dir", "etc/", "-etc/gone", "new/", "new/kept=1", "-socket"});
  CHECK(save().files == 1);
}

TEST_CASE_FIXTURE(RootRig,
                  "a directory that hides the image's is saved as deletions, at any depth") {
  image.add({"d/a=i", "d/same=i", "d/sub/b=i", "d/sub/deep/c=i", "d/z=i", "e/a=i", "f/a=i"});
  stack({"d/lower=1", "-e", "f=a file"});
  upper.add({"d/!", "d/same=u", "d/sub/deep/new=u", "e/", "f/", "fresh/!", "fresh/x=u"});
  CHECK(saved() == Paths{"d/", "-d/a", "d/same=u", "d/sub/", "-d/sub/b", "d/sub/deep/",
                         "-d/sub/deep/c", "d/sub/deep/new=u", "-d/z", "e/", "-e/a", "f/", "-f/a",
                         "fresh/", "fresh/x=u"});
}

TEST_CASE_FIXTURE(RootRig, "no link in the image is followed to find what is hidden") {
  image.add({"usr/bin/sh=i"});
  REQUIRE(::symlink("usr", image.at("link").c_str()) == 0);
  upper.add({"link/!", "link/bin/new=u"});
  CHECK(saved() == Paths{"link/", "link/bin/", "link/bin/new=u"});
}

TEST_CASE_FIXTURE(RootRig, "a root's digest does not depend on how its layers divide it") {
  image.add({"d/a=i", "d/b=i", "gone=i"});
  stack({"d/!", "d/b=old", "x/one=1", "temporary/t=1"}).level_times();
  stack({"x/two=2", "-gone"}).level_times();
  upper.add({"d/b=new", "-temporary"});
  upper.level_times();
  const Layer single;
  single.add({"-d/a", "d/b=new", "-gone", "x/one=1", "x/two=2"});
  single.level_times();
  const auto layered = save();
  CHECK(must(store->save(root(single, {}), {})).digest == layered.digest);

  store::Files other = root();
  other.image.name = "another name";
  CHECK(must(store->save(other, {})).digest == layered.digest);
  other.image = image_ref('b');
  CHECK(must(store->save(other, {})).digest != layered.digest);
}

TEST_CASE_FIXTURE(RootRig, "a layer is copied with its marks, or flattened without them") {
  image.add({"d/a=i", "gone=i", "e/a=i"});
  const Layer& lower = stack({"made=1", "kept=1", "e/socket=1"});
  upper.add({"d/!", "d/new=u", "-d/a", "-gone", "-made", "e/"});
  upper.set("d/new", "user.overlay.origin", "a file handle");
  for (const char* name : {"e/socket", "e/other-socket"}) {
    REQUIRE(::mknodat(upper.dir.fd(), name, S_IFSOCK, 0) == 0);
  }
  const store::Files files = root();
  const Layer own(true);
  const Layer flat(true);
  must(store::copy_layer(files, files.places[0], *own.tree, false));
  must(store::copy_layer(files, files.places[0], *flat.tree, true));
  CHECK(own.entries() == Paths{"d/!", "d/new=u", "e/", "-e/socket", "-gone", "-made"});
  CHECK(::listxattr(own.at("d/new").c_str(), nullptr, 0) ==
        ::listxattr(image.at("gone").c_str(), nullptr, 0));
  CHECK(flat.entries() == Paths{"d/", "-d/a", "d/new=u", "e/", "-gone", "kept=1"});
  const Layer empty;
  CHECK(must(store->save(root(empty, {&lower, &own}), {})).digest == save().digest);
  CHECK(must(store->save(root(empty, {&flat}), {})).digest == save().digest);
  CHECK_FALSE(store::copy_layer(files, files.places[0], *flat.tree, true));
}

TEST_CASE_FIXTURE(RootRig, "a layer's outline is its checkpoint's, and moves with its top") {
  stack({"replaced=12345", "kept=123"});
  upper.add({"replaced=1", "d/hole="});
  REQUIRE(::truncate(upper.at("d/hole").c_str(), 1 << 20) == 0);
  const store::Files files = root();
  const auto outline = must(store::outline_layer(files, files.places[0]));
  CHECK(outline.own.data == 1);
  CHECK(outline.data == 4);
  CHECK(outline.content == must(store->outline(save().id)).contents.at(store::kRoot));
  upper.set("", "user.note", "x");
  CHECK(must(store::outline_layer(files, files.places[0])).content != outline.content);
}

TEST_CASE_FIXTURE(RootRig, "a name that a higher layer hides leaves its group of hard links") {
  image.add({"w1=i", "w2=i"});
  const Layer& lower = stack({"a/1=x"});
  for (const char* name : {"a/2", "a.3", "replaced", "deleted"}) lower.link("a/1", name);
  upper.add({"replaced=x", "-deleted", "-w1"});
  upper.link("w1", "w2");
  const store::Files files = root();
  Paths visited;
  must(store::visit_changes(files, files.places[0], [&](const store::ChangedEntry& changed) {
    visited.push_back(changed.path + " " + static_cast<char>(changed.entry.type) + " " +
                      (changed.content < 0 ? changed.same_as : must(read_all(changed.content))));
    return Status();
  }));
  CHECK(visited == Paths{" d ", "a d ", "a/1 f x", "a/2 f a/1", "a.3 f a/1", "replaced f x",
                         "w1 x ", "w2 x "});
  const Layer restored;
  must(store->restore(save().id, root(restored, {}), {}));
  CHECK(restored.status("a.3").st_nlink == 3);
  CHECK(restored.status("replaced").st_nlink == 1);
}

TEST_CASE_FIXTURE(RootRig, "a save stores what shows of lower layers, again after a gc") {
  stack({"d/shown=" + noise(200'000, 1), "d/hidden=" + noise(200'000, 2), "whole/f=1"});
  upper.add({"-d/hidden"});
  const auto first = save();
  CHECK(first.bytes_added < 210'000);
  must(store->remove(first.id));
  must(store->collect());
  CHECK(save().bytes_added > 200'000);
  CHECK(must(store->verify()).empty());
}

TEST_CASE_FIXTURE(RootRig, "a checkpoint reads nothing of a layer that a restore has written") {
  upper.add({"d/large=" + noise(300'000, 1)});
  upper.link("d/large", "link");
  const auto start = save();
  const Layer shared(true);
  must(store->restore(start.id, root(shared, {}), {}));
  const Layer edits;
  edits.add({"d/edit=12345"});
  std::uint64_t read = 0;
  const store::Job job{[&](std::uint64_t, std::uint64_t total) { read = total; }};
  const auto next = must(store->save(root(edits, {&shared}), {}, job));
  CHECK(read == 5);
  const Layer again;
  must(store->restore(next.id, root(again, {}), {}));
  CHECK(again.status("link").st_nlink == 2);
  CHECK(again.status("link").st_size == 300'000);
}

TEST_CASE_FIXTURE(RootRig, "a mount point is left out of the upper layer only") {
  stack({"mnt/under=1"});
  upper.add({"mnt/over=u", "other=u"});
  upper.tree->set_access(
      {.untouched = {"mnt"}, .ids = own_ids(), .marks = store::Access::Marks::User});
  CHECK(saved() == Paths{"mnt/", "mnt/under=1", "other=u"});
}

TEST_CASE_FIXTURE(RootRig, "a watched upper layer shows new marks, owners and attributes") {
  image.add({"d/a=i", "gone=i"});
  upper.add({"d/"});
  for (int i = 0; i < 150; ++i) upper.add({"bulk/" + std::to_string(i) + "=x"});
  const std::vector<std::function<void()>> edits = {
      [&] { upper.add({"d/!"}); }, [&] { upper.add({"-gone"}); },
      [&] { upper.set("bulk/7", "user.note", "x"); }, [&] { upper.set("bulk", "user.note", "x"); },
      [&] { upper.give("bulk/8", 33), upper.set("bulk/7", "user.note", "y"); }};
  std::string last = save().digest;
  for (const auto& edit : edits) {
    ::usleep(11000);
    upper.tree->follow();
    REQUIRE(upper.tree->followed());
    edit();
    store::Files unwatched = root();
    unwatched.places[0].tree = std::make_shared<store::Tree>(
        must(duplicate(upper.dir.fd())),
        store::Access{.ids = own_ids(), .marks = store::Access::Marks::User});
    const std::string digest = save().digest;
    CHECK(digest == must(store->save(unwatched, {})).digest);
    CHECK(digest != std::exchange(last, digest));
  }
}

TEST_CASE_FIXTURE(RootRig, "layers are merged at depths that no one path can name") {
  const auto dig = [](const Layer& layer, const char* file) {
    Fd dir = must(duplicate(layer.dir.fd()));
    for (int level = 0; level < 1000; ++level) {
      ::mkdirat(dir.get(), "deep", 0755);
      dir = must(open_at(dir.get(), "deep", O_RDONLY));
    }
    must(write_file(dir.get(), file, "x"));
  };
  const auto start = save();
  dig(stack(), "lower");
  dig(upper, "upper");
  CHECK(save().files == 2);
  CHECK(must(store->diff(start.id, root())).size() == 1002);
}

TEST_CASE_FIXTURE(RootRig, "roots that stack the same layers in any order are saved at once") {
  const Layer& one = stack({"f=1"});
  const Layer& two = stack({"f=2"});
  const Layer other;
  std::atomic<int> done = 0;
  const auto outline = [&](const store::Files& files) {
    for (int i = 0; i < 200; ++i) done += store::outline_layer(files, files.places[0]) ? 1 : 0;
  };
  std::thread beside(outline, root(other, {&two, &one}));
  outline(root());
  beside.join();
  CHECK(done == 400);
}

TEST_CASE_FIXTURE(RootRig, "a root is restored only into a new layer over its own image") {
  upper.add({"f=1"});
  const auto checkpoint = save();
  CHECK(contains(failure(store->restore(checkpoint.id, root(), {})).message, "new, empty layer"));
  const Layer empty;
  store::Files other = root(empty, {});
  other.image = image_ref('b');
  CHECK(contains(failure(store->restore(checkpoint.id, other, {})).message, "image:b"));
  const Rig plain;
  CHECK(contains(failure(store->restore(checkpoint.id, plain.files, {})).message, "has no image"));
  const auto without = must(store->save(plain.files, {}));
  CHECK(contains(failure(store->restore(without.id, root(empty, {}), {})).message,
                 "made without an image"));
}

TEST_CASE_FIXTURE(RootRig, "each tree of a checkpoint can be restored alone") {
  const Rig workspace;
  workspace.write("w", "before");
  upper.add({"r=1"});
  store::Files both = root();
  both.places.push_back(workspace.files.places[0]);
  const auto checkpoint = must(store->save(both, {}));
  workspace.write("w", "after");
  const Layer layer;
  CHECK(contains(failure(store->restore(checkpoint.id, root(layer, {}), {})).message,
                 "a directory or a workspace"));
  must(store->restore(checkpoint.id, root(layer, {}), {.only = {store::kRoot}}));
  CHECK(layer.entries() == Paths{"r=1"});
  must(store->restore(checkpoint.id, both, {.only = {store::kWorkspace}}));
  CHECK(workspace.read("w") == "before");
}

TEST_CASE_FIXTURE(RootRig, "a store lists the images that its checkpoints name") {
  CHECK(must(store->image_ids()).empty());
  store::Files other = root();
  other.image = image_ref('b');
  const auto only_b = must(store->save(other, {}));
  const auto first_a = save();
  save();
  CHECK(must(store->image_ids()) == Paths{image_ref('a').id, image_ref('b').id});
  must(store->remove(only_b.id));
  must(store->remove(first_a.id));
  CHECK(must(store->image_ids()) == Paths{image_ref('a').id});
}

}  // namespace
}  // namespace sbx::test
