// Version 2 of the format, and what it leaves of version 1.
#include "store/root_rig.hpp"

namespace sbx::test {
namespace {

std::string listing_of(const store::Entry& entry) {
  std::string bytes;
  store::append_entry(bytes, entry);
  return bytes;
}

TEST_CASE("an entry has one encoding, which is version 1's if that can hold it") {
  const std::string metadata = std::string("\7") + std::string(9, '\0');
  const auto fifo = [&](char type, const std::string& rest) {
    return std::string("\1n") + type + metadata + rest;
  };
  store::Entry entry{.name = "n", .type = store::Type::Fifo, .mode = 7};
  CHECK(listing_of(entry) == fifo('p', ""));
  entry.gid = 5;
  CHECK(listing_of(entry) == fifo('P', {0, 5, 0}));
  CHECK(must(store::decode_listing(listing_of(entry))).at(0) == entry);
  CHECK_FALSE(store::decode_listing(fifo('P', {0, 0, 0})));
  CHECK(listing_of({"n", store::Type::Deleted}) == "\1nx");
  CHECK(store::decode_listing("\1nx"));
  CHECK_FALSE(store::decode_listing("\1nX"));
}

TEST_CASE("a listing holds only the ids and attributes that a sandbox can have") {
  const auto decodes = [](const store::Entry& entry) {
    return static_cast<bool>(store::decode_listing(listing_of(entry)));
  };
  CHECK(decodes({.name = "n", .uid = 65535, .attributes = {{"user.a", ""}, {"user.b", "x"}}}));
  CHECK_FALSE(decodes({.name = "n", .uid = 65536}));
  CHECK_FALSE(decodes({.name = "n", .gid = 65536}));
  for (const std::string& name : Paths{"security.capability", "trusted.overlay.redirect",
                                       "user.overlay.opaque", "user." + std::string(251, 'n')}) {
    CHECK_FALSE(decodes({.name = "n", .attributes = {{name, "y"}}}));
  }
  CHECK_FALSE(decodes({.name = "n", .attributes = {{"user.a", std::string(65537, 'x')}}}));
  CHECK_FALSE(decodes({.name = "n", .type = store::Type::Fifo, .attributes = {{"user.a", ""}}}));
  std::string twice = listing_of({.name = "n", .attributes = {{"user.a", ""}, {"user.b", ""}}});
  twice[twice.find("user.b") + 5] = 'a';
  CHECK_FALSE(store::decode_listing(twice));
}

TEST_CASE("a manifest has version 2 only if it needs it") {
  const store::Manifest plain{{{store::kWorkspace, "/workspace"}}};
  CHECK(store::encode_manifest(plain)[0] == 1);
  std::vector<store::Manifest> newer(3, plain);
  newer[0].image = image_ref();
  newer[1].totals.extended = 1;
  newer[2].trees[0].top.uid = 1;
  for (const store::Manifest& manifest : newer) {
    const std::string bytes = store::encode_manifest(manifest);
    CHECK(bytes[0] == 2);
    CHECK(store::encode_manifest(must(store::decode_manifest(bytes))) == bytes);
  }
  std::string needless = store::encode_manifest(newer[1]);
  needless[6] = 0;
  CHECK(failure(store::decode_manifest(needless)).code == Code::Corrupt);
  CHECK(failure(store::decode_manifest("\3")).code == Code::Unsupported);
}

TEST_CASE_FIXTURE(RootRig, "the fixture of version 2 opens, as a store and as a bundle") {
  const std::string fixture = test_data("store/fixtures/v2");
  const TempDir copy;
  must(write_file(copy.fd(), "catalogue.db", must(read_file(AT_FDCWD, fixture + "/catalogue.db"))));
  const auto kept = must(store::Store::open(copy.path()));
  must(store->import_from(must(open_at(AT_FDCWD, fixture + "/root.bundle", O_RDONLY)).get(), {}));
  image.add({"etc/gone=i"});
  for (const auto& each : {kept, store}) {
    CHECK(must(each->verify()).empty());
    CHECK(must(each->image_ids()) == Paths{image_ref().id});
    const auto checkpoint = must(each->list()).at(0);
    CHECK(checkpoint.digest == "1faae6dbc2915e095ac7a536306ce6e836c7c8381f692ca85630f83c5410a17d");
    CHECK(must(each->outline(checkpoint.id)).image.name == "image:a");
    const Layer layer;
    must(each->restore(checkpoint.id, root(layer, {}), {}));
    CHECK(layer.entries() == Paths{"etc/", "-etc/gone", "etc/owned=text", "link=text"});
    CHECK(layer.status("link").st_ino == layer.status("etc/owned").st_ino);
    CHECK(layer.status("link").st_uid == own_ids().outside(33));
    CHECK((layer.status("link").st_mode & 07777) == 04750);
    CHECK(layer.attributes("link") == Attributes{{"user.note", "kept"}});
    const bool same = must(each->save(root(layer, {}), {})).digest == checkpoint.digest;
    CHECK(same == own_ids().has_others());
  }
}

}  // namespace
}  // namespace sbx::test
