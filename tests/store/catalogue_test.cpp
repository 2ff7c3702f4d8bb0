// A catalogue that is lost, damaged or out of date, and what a quota counts of one.
#include <filesystem>
#include <set>

#include "base/sqlite.hpp"
#include "store/rig.hpp"

namespace sbx::test {
namespace {

// Two checkpoints with a pack each, and a copy of the catalogue from between them.
struct TwoPacks : Rig {
  TwoPacks() {
    write("first", noise(200'000, 1));
    first = save();
    older = close_and_copy();
    store = must(open());
    write("second", noise(200'000, 2));
    second = save();
    newest = close_and_copy();
    REQUIRE(packs().size() == 2);
  }
  [[nodiscard]] Result<std::shared_ptr<store::Store>> open() const {
    return store::Store::open(state.path());
  }
  std::string close_and_copy() {
    store.reset();
    return must(read_file(state.fd(), "catalogue.db"));
  }
  void put(std::string_view catalogue) const {
    must(write_file(state.fd(), "catalogue.db", catalogue));
  }
  void edit(const char* statement) const {
    must(must(Database::open(state.path() + "/catalogue.db", 1, "")).run(statement));
  }
  [[nodiscard]] std::set<std::filesystem::path> packs() const {
    return {std::filesystem::directory_iterator(state.path() + "/packs"), {}};
  }
  static void check_cure(const Error& error) {
    CHECK(error.code == Code::Corrupt);
    CHECK_MESSAGE(contains(error.message, "put back its newest catalogue.db"), error.message);
  }
  static void check_refused(store::Store& opened) {
    check_cure(failure(opened.collect()));
    check_cure(failure(opened.verify()));
  }
  void check_cured() {
    store.reset();
    REQUIRE(packs().size() == 2);
    put(newest);
    store = must(open());
    CHECK(must(store->verify()).empty());
    CHECK(must(store->collect()) == 0);
    CHECK(must(store->list()).size() == 2);
  }

  store::Checkpoint first;
  store::Checkpoint second;
  std::string older;
  std::string newest;
};

TEST_CASE_FIXTURE(TwoPacks, "no pack is removed on the word of a lost or damaged catalogue") {
  SUBCASE("removed") { must(remove_tree(state.fd(), "catalogue.db")); }
  SUBCASE("emptied") { put(""); }
  SUBCASE("emptied, in a store with no witness") {
    put("");
    must(remove_tree(state.fd(), "witness"));
  }
  SUBCASE("cut to a byte") { put(newest.substr(0, 1)); }
  SUBCASE("cut to half") { put(newest.substr(0, newest.size() / 2)); }
  SUBCASE("overwritten") { put(noise(newest.size(), 3)); }
  SUBCASE("with a page of zeros") {
    put(std::string(newest).replace(2 * 4096UL, 4096, 4096, '\0'));
  }
  SUBCASE("older") { put(older); }
  SUBCASE("another store's") {
    const Rig other;
    for (int i = 0; i < 5; ++i) must(other.store->collect());
    put(must(read_file(other.state.fd(), "catalogue.db")));
  }
  SUBCASE("without its packs") { edit("DELETE FROM packs"); }
  SUBCASE("without a table") { edit("DROP TABLE checkpoints"); }
  SUBCASE("with objects in the wrong pack") { edit("UPDATE objects SET pack = 1"); }
  for (int time = 0; time < 2; ++time) {
    const auto opened = open();
    opened ? check_refused(**opened) : check_cure(opened.error());
  }
  check_cured();
}

TEST_CASE_FIXTURE(TwoPacks, "a catalogue that is lost while it is open is noticed") {
  store = must(open());
  REQUIRE(must(store->verify()).empty());
  SUBCASE("removed") { must(remove_tree(state.fd(), "catalogue.db")); }
  SUBCASE("emptied") { put(""); }
  SUBCASE("older") { put(older); }
  check_refused(*store);
  check_cure(failure(store->save(files, {})));
  check_cured();
}

TEST_CASE_FIXTURE(TwoPacks, "an older catalogue can be read, and never catches up") {
  put(older);
  store = must(open());
  check_cure(failure(store->save(files, {})));
  check_cure(failure(store->remove(first.id)));
  check_cure(failure(store->get(second.id)));
  check_cure(failure(store->image_ids()));
  restore(first);
  CHECK(sha256(read("first")) == sha256(noise(200'000, 1)));
  check_cured();
}

TEST_CASE_FIXTURE(TwoPacks, "gc removes nothing while the index has lost track of needed data") {
  SUBCASE("a pack's name") { edit("UPDATE packs SET name = 'x' || name WHERE id = 2"); }
  SUBCASE("a chunk's row") { edit("DELETE FROM objects WHERE pack = 2 AND size > 10000"); }
  store = must(open());
  CHECK(failure(store->collect()).code == Code::Corrupt);
  CHECK_FALSE(must(store->verify()).empty());
  check_cured();
}

TEST_CASE_FIXTURE(TwoPacks,
                  "a pack that was never recorded is collected, with or without a witness") {
  SUBCASE("whole") {}
  SUBCASE("torn") { must(write_file(state.fd(), "witness", "torn")); }
  must(write_file(state.fd(), "packs/" + std::string(32, '0') + ".pack", "litter"));
  CHECK(must(must(open())->collect()) == 6);
  CHECK(packs().size() == 2);
}

TEST_CASE_FIXTURE(TwoPacks, "a store of version 1 gains a witness, which knows its older copies") {
  must(empty_directory(state.fd()));
  std::filesystem::copy(test_data("store/fixtures/v1/state/tenants/default/store"), state.path(),
                        std::filesystem::copy_options::recursive);
  const std::string released = must(read_file(state.fd(), "catalogue.db"));
  store = must(open());
  CHECK(must(store->verify()).empty());
  save();
  CHECK(must(store->collect()) == 0);
  store.reset();
  put(released);
  check_refused(*must(open()));
  CHECK(packs().size() == 2);
}

TEST_CASE_FIXTURE(TwoPacks, "a deletion by a release that keeps no accounts is no damage") {
  edit("DELETE FROM checkpoints WHERE rowid = 2");
  CHECK(must(must(open())->collect()) > 200'000);
}

TEST_CASE_FIXTURE(Rig, "labels count against the quota, until their checkpoints are deleted") {
  const store::SaveOptions labelled{.label = std::string(4096, 'x'), .quota = 200'000};
  Result<store::Checkpoint> saved = store->save(files, labelled);
  for (int i = 0; i < 100 && saved; ++i) saved = store->save(files, labelled);
  CHECK(failure(saved).code == Code::QuotaExceeded);
  const auto kept = must(store->list());
  CHECK(kept.size() > 30);
  CHECK(kept.size() < 50);
  for (std::size_t i = 0; i < 3; ++i) must(store->remove(kept.at(i).id));
  must(store->save(files, labelled));
}

TEST_CASE_FIXTURE(Rig, "the index counts against the quota") {
  fill(2000);
  const std::uint64_t packed = Rig().store->save(files, {})->bytes_added;
  CHECK(failure(store->save(files_of(dir.fd()), {.quota = packed + 1000})).code ==
        Code::QuotaExceeded);
  CHECK(must(store->stored_bytes()) == 0);
  must(store->save(files_of(dir.fd()), {.quota = 2 * packed}));
}

}  // namespace
}  // namespace sbx::test
