// A diff of roots reports what the sandbox would see change, with the image filled in.
#include "store/root_rig.hpp"

namespace sbx::test {
namespace {

struct DiffRig : RootRig {
  static Paths spelt(const std::vector<Change>& changes, const char* signs = "+~-") {
    Paths lines;
    lines.reserve(changes.size());
    for (const auto& change : changes) {
      lines.push_back(signs[static_cast<int>(change.kind)] + change.path);
    }
    return lines;
  }
  // The live diff, which must be that of two checkpoints too, and its reverse's opposite.
  [[nodiscard]] Paths since(const store::Checkpoint& start) const {
    Paths live = spelt(must(store->diff(start.id, root())));
    const std::string now = save().id;
    CHECK(spelt(must(store->diff(start.id, now, {}, {image.dir.fd(), own_ids()}))) == live);
    CHECK(spelt(must(store->diff(now, start.id, {}, {image.dir.fd(), own_ids()})), "-~+") == live);
    return live;
  }
};

TEST_CASE_FIXTURE(DiffRig, "a copy-up is a change only if it differs from the image's file") {
  const Paths copied{"etc/same=i", "etc/mode=i", "etc/note=i", "etc/owner=i", "etc/empty="};
  image.add(copied);
  image.add({"etc/edited=i", "etc/longer=i", "etc/untouched=i"});
  const auto start = save();
  upper.add(copied);
  upper.add({"etc/edited=u", "etc/longer=uu", "etc/new=u"});
  REQUIRE(::chmod(upper.at("etc/mode").c_str(), 0600) == 0);
  upper.set("etc/note", "user.note", "x");
  upper.give("etc/owner", 33);
  Paths expected{"~/etc/edited", "~/etc/longer", "~/etc/mode", "+/etc/new", "~/etc/note"};
  if (own_ids().has_others()) expected.emplace_back("~/etc/owner");
  CHECK(since(start) == expected);
}

TEST_CASE_FIXTURE(DiffRig, "a deleted directory lists what the image and the root held in it") {
  image.add({"d/a=i", "d/sub/b=i", "d/earlier=i", "e/a=i", "f=i"});
  upper.add({"d/made=u", "-d/earlier"});
  const auto start = save();
  must(remove_tree(upper.dir.fd(), "d"));
  upper.add({"-d", "e=now a file", "f/!", "f/inner=u"});
  CHECK(since(start) == Paths{"-/d", "-/d/a", "-/d/made", "-/d/sub", "-/d/sub/b", "~/e", "-/e/a",
                              "~/f", "+/f/inner"});
}

TEST_CASE_FIXTURE(DiffRig, "a directory that is made anew differs by its entries alone") {
  image.add({"d/back=i", "d/gone=i", "d/sub/gone=i"});
  const auto start = save();
  upper.add({"d/!", "d/back=i", "d/sub/"});
  CHECK(since(start) == Paths{"-/d/gone", "-/d/sub/gone"});
}

TEST_CASE_FIXTURE(DiffRig, "files with different images are not compared") {
  const auto start = save();
  store::Files other = root();
  other.image = image_ref('b');
  const Rig plain;
  for (const store::Files& files : {other, plain.files}) {
    const std::string id = must(store->save(files, {})).id;
    for (const Error& error :
         {failure(store->diff(start.id, files)), failure(store->diff(id, root())),
          failure(store->diff(start.id, id, {}, {image.dir.fd()}))}) {
      CHECK(error.code == Code::InvalidArgument);
      CHECK(contains(error.message, "\"image:a\""));
    }
  }
}

}  // namespace
}  // namespace sbx::test
