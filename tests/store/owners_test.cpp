// Owners and extended attributes, in a tree that is restored in place.
#include <linux/posix_acl.h>

#include "store/bytes.hpp"
#include "store/root_rig.hpp"

namespace sbx::test {
namespace {

// Gives one user, as the host knows it, all rights.
std::string access_list(uid_t user) {
  std::string list;
  store::put_fixed(list, 2, 4);
  for (const int tag : {ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ, ACL_MASK, ACL_OTHER}) {
    store::put_fixed(list, tag, 2);
    store::put_fixed(list, 7, 2);
    store::put_fixed(list, tag == ACL_USER ? user : UINT32_MAX, 4);
  }
  return list;
}

struct OwnersRig : RootRig {
  OwnersRig() {
    upper.add({"d/program=x", "d/plain=x", "listed=x"});
    REQUIRE(::symlink("d", upper.at("link").c_str()) == 0);
    for (const char* path : {"", "d", "d/program", "link"}) upper.give(path, 33);
    REQUIRE(::chmod(upper.at("d/program").c_str(), 06755) == 0);
    upper.set("d/program", "user.note", "kept");
    upper.set("d", "system.posix_acl_default", access_list(own_ids().outside(34)));
    upper.set("listed", "system.posix_acl_access", access_list(own_ids().outside(35)));
  }
  void check_owned(const Layer& layer) const {
    CHECK(difference(snapshot(layer.dir.fd()), before) == "");
    for (const char* path : {".", "d", "d/program", "link"}) {
      CHECK(layer.status(path).st_uid == own_ids().outside(33));
    }
    CHECK(own_ids().inside(layer.status("d/program").st_gid) == kept_id(33));
    CHECK(layer.status("d/plain").st_uid == own_ids().root);
    CHECK(layer.attributes("d/program") == Attributes{{"user.note", "kept"}});
    CHECK(layer.attributes("d/plain").empty());
    CHECK(layer.attributes("d") ==
          Attributes{{"system.posix_acl_default", access_list(kept_id(34))}});
    CHECK(layer.attributes("listed") ==
          Attributes{{"system.posix_acl_access", access_list(kept_id(35))}});
  }
  store::Checkpoint save_workspace() {
    before = snapshot(upper.dir.fd());
    return must(store->save(workspace, {}));
  }

  store::Files workspace = files_of(upper.dir.fd(), {.ids = own_ids()});
  Snapshot before;
};

TEST_CASE_FIXTURE(OwnersRig, "owners, attributes and set-id bits are restored by difference") {
  const auto checkpoint = save_workspace();
  for (const char* path : {"", "d", "d/program", "link"}) upper.give(path, 7);
  upper.set("d", "user.extra", "x");
  upper.set("listed", "user.extra", "x");
  // Written anew, it inherits the directory's default list, which it did not have.
  must(remove_tree(upper.dir.fd(), "d/plain"));
  const ino_t adjusted = upper.status("d/program").st_ino;
  must(store->restore(checkpoint.id, workspace, {}));
  check_owned(upper);
  CHECK(upper.status("d/program").st_ino == adjusted);
  CHECK(must(store->save(workspace, {})).digest == checkpoint.digest);
}

TEST_CASE_FIXTURE(OwnersRig, "a copy has the owners and attributes") {
  save_workspace();
  const Layer copy;
  must(store::copy_files(files_of(upper.dir.fd(), {.ids = own_ids()}),
                         files_of(copy.dir.fd(), {.ids = own_ids()}), {}));
  check_owned(copy);
}

TEST_CASE_FIXTURE(OwnersRig, "a tree without ids ignores stored owners and attributes") {
  const auto checkpoint = save_workspace();
  const Layer plain;
  const store::Files files = files_of(plain.dir.fd());
  must(store->restore(checkpoint.id, files, {}));
  CHECK(plain.status("d/program").st_uid == ::geteuid());
  CHECK(plain.attributes("d/program").empty());
  CHECK(must(store->diff(checkpoint.id, files)).empty());
  CHECK(must(store->save(files, {})).digest ==
        must(store->save(files_of(upper.dir.fd()), {})).digest);
}

TEST_CASE_FIXTURE(RootRig,
                  "attributes past the bound on memory are refused" * doctest::test_suite("huge")) {
  // 70,000 names for 3,800 bytes of attributes.
  for (int part = 0; part < 7; ++part) {
    const std::string dir = std::to_string(part) + "/";
    upper.add({dir + "0="});
    upper.set(dir + "0", "user.note", std::string(3800, 'x'));
    for (int name = 1; name < 10'000; ++name) upper.link(dir + "0", dir + std::to_string(name));
  }
  CHECK(contains(failure(store->save(root(), {})).message, "extended attributes"));
}

}  // namespace
}  // namespace sbx::test
