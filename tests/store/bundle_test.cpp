#include "store/bundle.hpp"

#include "store/root_rig.hpp"

namespace sbx::test {
namespace {

// Builds bundles that no export would.
struct Forger {
  Digest add(store::Kind kind, const std::string& bytes) {
    const Digest address = store::address_of(kind, bytes);
    records += store::make_record(kind, address, bytes);
    return address;
  }
  Digest listing(const std::vector<store::Entry>& entries) {
    std::string bytes;
    for (const auto& entry : entries) store::append_entry(bytes, entry);
    return add(store::Kind::Listing, bytes);
  }
  // `levels` directories, each of which holds the next under every one of `names`.
  Digest tower(int levels, const std::vector<std::string>& names,
               const std::vector<store::Entry>& bottom = {}) {
    Digest address = listing(bottom);
    for (; levels > 0; --levels) {
      std::vector<store::Entry> entries;
      entries.reserve(names.size());
      for (const auto& name : names) entries.push_back({.name = name, .address = address});
      address = listing(entries);
    }
    return address;
  }
  Result<store::Checkpoint> import(const Rig& rig, const Digest& top, store::Totals totals,
                                   store::LinkGroups links = {}) {
    return import(
        rig, {{{store::kWorkspace, "/workspace", {.address = top}, std::move(links)}}, totals});
  }
  Result<store::Checkpoint> import(const Rig& rig, const store::Manifest& manifest) {
    const std::string rest = std::exchange(records, {});
    add(store::Kind::Manifest, store::encode_manifest(manifest));
    const Fd file =
        must(make_memory_file("bundle", store::encode_bundle_header({}) + records + rest));
    records.clear();
    return rig.store->import_from(file.get(), {});
  }
  std::string records;
};

std::string exported(const Rig& rig, const std::string& id) {
  const Fd file = must(open_at(rig.state.fd(), "bundle", O_WRONLY | O_CREAT | O_TRUNC, 0600));
  must(rig.store->export_to(id, file.get()));
  return must(read_file(rig.state.fd(), "bundle"));
}

Result<store::Checkpoint> imported(const Rig& rig, std::string_view bundle) {
  return rig.store->import_from(must(make_memory_file("bundle", bundle)).get(), {});
}

TEST_CASE_FIXTURE(Rig, "a bundle carries a checkpoint to another store") {
  write("d/large", noise(900'000, 1) + std::string(100'000, '\0') + "end");
  write("same/a", "x");
  write("empty", "");
  REQUIRE(::linkat(dir.fd(), "same/a", dir.fd(), "hard", 0) == 0);
  const auto original = must(store->save(files, {.label = "the label"}));
  const Rig other;
  const auto copy = must(imported(other, exported(*this, original.id)));
  CHECK(copy.digest == original.digest);
  CHECK(copy.label == "the label");
  other.restore(copy);
  CHECK(difference(snapshot(other.dir.fd()), snapshot(dir.fd())) == "");
}

TEST_CASE_FIXTURE(Rig, "a bundle may include only paths of the home's cache") {
  const auto accepted = [&](const char* tree, const std::vector<std::string>& include) {
    Forger forger;
    const store::SavedTree saved{tree, "/t", {.address = forger.listing({})}, {}, {}, include};
    return static_cast<bool>(forger.import(*this, {{saved}}));
  };
  CHECK(accepted(store::kHome, {".cache", ".cache/go"}));
  CHECK_FALSE(accepted("/opt", {".cache"}));
  for (const std::string& path :
       {std::string(), std::string(".bashrc"), ".cache/" + std::string(5000, 'a')})
    CHECK_FALSE(accepted(store::kHome, {path}));
  CHECK_FALSE(accepted(store::kHome, std::vector<std::string>(1025, ".cache")));
}

TEST_CASE_FIXTURE(Rig, "a bundle with any byte changed, or cut anywhere, is refused") {
  write("d/file", "content");
  const std::string bundle = exported(*this, save().id);
  const Rig other;
  for (std::size_t at = 0; at < bundle.size(); ++at) {
    std::string changed = bundle;
    changed[at] ^= 2;
    const bool in_version = at >= 8 && at < 12;
    CHECK(failure(imported(other, changed)).code ==
          (in_version ? Code::Unsupported : Code::Corrupt));
    CHECK(failure(imported(other, bundle.substr(0, at))).code == Code::Corrupt);
  }
  CHECK(must(other.store->stored_bytes()) == 0);
}

TEST_CASE_FIXTURE(Rig, "no entry of a bundle can land outside its tree") {
  Forger forger;
  const auto file = [](std::string name) {
    return store::Entry{std::move(name), store::Type::File};
  };
  const store::Entry link{.name = "a", .type = store::Type::Symlink, .target = "/"};
  CHECK(forger.import(*this, forger.listing({file("fine")}), {1, 1, 0, 0, 1}));
  for (const auto& name :
       std::vector<std::string>{"..", ".", "", "../x", "/x", "a/b", {"a\0b", 3}}) {
    CHECK(failure(forger.import(*this, forger.listing({file(name)}), {1, 1, 0, 0, 1})).code ==
          Code::Corrupt);
  }
  CHECK_FALSE(forger.import(*this, forger.listing({link, file("a")}), {2, 2, 0, 0, 1}));
  for (const char* path : {"../x", "/x", "a/x", "absent"}) {
    CHECK_FALSE(
        forger.import(*this, forger.listing({link, file("z")}), {2, 2, 0, 0, 1}, {{path, "z"}}));
  }
}

TEST_CASE_FIXTURE(Rig, "a bundle cannot refer to what only the store holds") {
  write("secret", "guess");
  save();
  Forger forger;
  const store::Entry file{.name = "f",
                          .type = store::Type::File,
                          .size = 5,
                          .data = 5,
                          .address = store::address_of(store::Kind::Chunk, "guess")};
  CHECK(contains(failure(forger.import(*this, forger.listing({file}), {1, 1, 5, 5, 1})).message,
                 "lacks"));
}

TEST_CASE_FIXTURE(Rig, "a bundle past the limits is refused, whatever its manifest states") {
  Forger forger;
  const auto refusal = [&](const Digest& top, store::Totals totals) {
    return failure(forger.import(*this, top, totals)).message;
  };
  CHECK(contains(refusal(forger.tower(60, {"a", "b"}), {.entries = 1000}), "expands"));
  CHECK(contains(refusal(forger.tower(9000, {"a"}), {.entries = 9000}), "levels deep"));
  CHECK(contains(refusal(forger.listing({}), {.entries = 6'000'000}), "at most 5000000 entries"));
  CHECK(contains(refusal(forger.listing({}), {.data = std::uint64_t{1} << 40}), "expands"));
  forger.add(store::Kind::Chunk, std::string(1 << 20, 'x'));
  CHECK(contains(refusal(forger.listing({}), {}), "more than its manifest states"));
  const Fd huge = must(open_at(dir.fd(), "huge", O_RDWR | O_CREAT, 0600));
  REQUIRE(::ftruncate(huge.get(), off_t{1} << 39) == 0);
  CHECK(contains(failure(store->import_from(huge.get(), {})).message, "at most 256"));
  CHECK(must(store->list()).empty());
}

TEST_CASE_FIXTURE(Rig, "a bundle whose links' targets multiply past the bound is refused") {
  Forger forger;
  const store::Entry link{
      .name = "l", .type = store::Type::Symlink, .target = std::string(4000, 't')};
  const auto doubled = [&](int times) {
    const std::uint64_t links = std::uint64_t{1} << times;
    const store::Totals totals{.entries = 3 * links - 2, .files = links, .depth = times + 1U};
    return forger.import(*this, forger.tower(times, {"a", "b"}, {link}), totals);
  };
  CHECK(doubled(16));  // 250 MiB
  CHECK(contains(failure(doubled(17)).message, "its links expand"));
}

TEST_CASE_FIXTURE(Rig, "a bundle whose attributes multiply past the bound is refused") {
  Forger forger;
  const store::Entry file{
      .name = "f", .type = store::Type::File, .attributes = {{"user.a", std::string(60'000, 'x')}}};
  const auto doubled = [&](int times) {
    const std::uint64_t count = std::uint64_t{1} << times;
    return forger.import(*this, forger.tower(times, {"a", "b"}, {file}),
                         {3 * count - 2, count, 0, 0, times + 1U, count});
  };
  CHECK(doubled(12));  // 235 MiB
  CHECK(contains(failure(doubled(13)).message, "its attributes"));
}

TEST_CASE_FIXTURE(Rig, "a bundle's manifest of version 1 cannot reach entries of version 2") {
  Forger forger;
  const store::Entry owned{.name = "f", .type = store::Type::File, .uid = 33};
  CHECK(forger.import(*this, forger.tower(1, {"d"}, {owned}), {2, 1, 0, 0, 2, 1}));
  CHECK(failure(forger.import(*this, forger.tower(1, {"d"}, {owned}), {2, 1, 0, 0, 2})).code ==
        Code::Corrupt);
}

TEST_CASE_FIXTURE(Rig, "only a bundle's root holds deletions, and it names its image soundly") {
  Forger forger;
  const auto import = [&](const char* tree, const char* path, const store::ImageRef& image,
                          const store::LinkGroups& links = {}) {
    const Digest top =
        forger.tower(1, {"d"}, {{"x", store::Type::Deleted}, {"y", store::Type::Deleted}});
    return forger.import(*this,
                         {{{tree, path, {.address = top}, links}}, {3, 0, 0, 0, 2, 2}, image});
  };
  CHECK(import(store::kRoot, "/", image_ref()));
  CHECK(contains(failure(import(store::kWorkspace, "/w", {})).message, "deletions outside"));
  CHECK(contains(failure(import(store::kWorkspace, "/", image_ref())).message, "no root"));
  CHECK(contains(failure(import(store::kRoot, "/etc", image_ref())).message, "no root"));
  CHECK(contains(failure(import(store::kRoot, "/", image_ref(), {{"d/x", "d/y"}})).message,
                 "hard link"));
  for (const store::ImageRef& image :
       {store::ImageRef(), {"../../x", "name"}, image_ref('/'), {image_ref().id, "two\nlines"}}) {
    CHECK(contains(failure(import(store::kRoot, "/", image)).message, "name its image"));
  }
}

TEST_CASE_FIXTURE(Rig,
                  "the names of a bundle's hard link have one owner, and the same attributes") {
  Forger forger;
  const store::Entry first{.name = "a", .type = store::Type::File, .uid = 33};
  std::vector<store::Entry> seconds(4, first);
  seconds[1].uid = 34;
  seconds[2].gid = 34;
  seconds[3].attributes = {{"user.a", ""}};
  for (store::Entry& second : seconds) {
    second.name = "b";
    const auto outcome =
        forger.import(*this, forger.listing({first, second}), {2, 2, 0, 0, 1, 2}, {{"a", "b"}});
    CHECK(static_cast<bool>(outcome) == (&second == seconds.data()));
  }
}

TEST_CASE_FIXTURE(Rig, "a diff whose answer would pass the bound is refused") {
  Forger forger;
  const auto empty = save();
  // Each level is a change, with a path as long as all above it: 275 MiB.
  const auto deep = must(forger.import(*this, forger.tower(1500, {std::string(255, 'd')}),
                                       {.entries = 1500, .depth = 1500}));
  CHECK(contains(failure(store->diff(empty.id, deep.id)).message, "paths take more than 256"));
}

TEST_CASE_FIXTURE(Rig, "a diff is refused once the paths yet to compare pass the bound") {
  Forger forger;
  // 1,100 paths of 250 KiB in one directory. A new mtime is no change, so the answer stays empty.
  const auto stamped = [&](std::int64_t time) {
    std::vector<store::Entry> bottom;
    for (int name = 1000; name < 2100; ++name) {
      bottom.push_back({.name = std::to_string(name), .type = store::Type::File, .mtime = {time}});
    }
    const Digest top = forger.tower(1000, {std::string(255, 'd')}, bottom);
    return must(forger.import(*this, top, {.entries = 2100, .files = 1100, .depth = 1001})).id;
  };
  CHECK(contains(failure(store->diff(stamped(1), stamped(2))).message, "paths take more than 256"));
}

}  // namespace
}  // namespace sbx::test
