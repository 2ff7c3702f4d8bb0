#include "image/unpack.hpp"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <clocale>
#include <set>

#include "image/tar_writer.hpp"
#include "support/support.hpp"

namespace sbx::image {

using test::contains;
using test::failure;
using test::must;

namespace {

namespace fs = std::filesystem;
using Kind = TarEntry::Type;
using Names = std::set<std::string>;

// It holds its own path.
TarEntry file(const std::string& path) { return {.path = path, .size = path.size()}; }
TarEntry folder(const std::string& path) { return {path, Kind::Directory, 0755}; }
TarEntry soft(const std::string& path, const std::string& to) {
  return {path, Kind::Symlink, 0777, 0, to};
}
TarEntry hard(const std::string& path, const std::string& to) {
  return {path, Kind::HardLink, 0644, 0, to};
}

std::string tar_of(const std::vector<TarEntry>& entries) {
  std::string bytes;
  TarWriter tar([&](std::string_view data) {
    bytes += data;
    return Status();
  });
  for (const TarEntry& entry : entries) {
    must(tar.add(entry, entry.size == entry.path.size() ? entry.path : ""));
  }
  must(tar.finish());
  return bytes;
}

// A root, and beside it a file that no layer may touch.
struct Root {
  test::TempDir top;
  std::string path = top.path() + "/root";
  std::string outside = top.path() + "/outside";
  Host host{.scratch = top.path(), .ids = {::geteuid(), ::geteuid() == 0 ? 100'001U : 0}};

  Root() {
    must(make_directories(AT_FDCWD, path));
    must(make_directories(AT_FDCWD, outside));
    must(write_file(AT_FDCWD, outside + "/kept", "kept"));
  }
  Root(const Root&) = delete;
  ~Root() {
    CHECK(names(outside) == Names{"kept"});
    CHECK(must(read_file(AT_FDCWD, outside + "/kept")) == "kept");
    CHECK(fs::hard_link_count(outside + "/kept") == 1);
    CHECK(must(list_directory(top.fd())).size() == 2);
  }

  [[nodiscard]] Status apply_bytes(const std::string& tar, const std::string& diff_id = {},
                                   Expansion expansion = {}) const {
    return apply_blob(host, must(make_memory_file("layer", tar)).get(), diff_id,
                      must(open_at(AT_FDCWD, path, O_PATH)).get(), expansion,
                      [](std::uint64_t) { return Status(); });
  }
  [[nodiscard]] Status apply(const std::vector<TarEntry>& entries) const {
    return apply_bytes(tar_of(entries));
  }
  static Names names(const std::string& beneath) {
    Names found;
    for (const auto& entry : fs::recursive_directory_iterator(beneath)) {
      found.insert(entry.path().string().substr(beneath.size() + 1));
    }
    return found;
  }
  [[nodiscard]] Names names() const { return names(path); }
  [[nodiscard]] struct stat status(const std::string& name) const {
    struct stat found{};
    REQUIRE(::lstat((path + "/" + name).c_str(), &found) == 0);
    return found;
  }
  [[nodiscard]] Attributes attributes(const std::string& name) const {
    return must(
        read_attributes(must(open_at(AT_FDCWD, path + "/" + name, O_RDONLY)).get(), host.ids));
  }
};

}  // namespace

TEST_CASE("links are followed as if the layer were the root") {
  const Root root;
  must(root.apply({folder("/" + root.outside), soft("absolute", root.outside), file("absolute/a"),
                   soft("up", "../../.."), file("up/b"), soft("kept", root.outside + "/kept"),
                   file("kept"), file("/c"), file("./d//./e")}));
  for (const std::string& name : Names{root.outside + "/a", "b", "kept", "c", "d/e"}) {
    CHECK(S_ISREG(root.status(name).st_mode));
  }
}

TEST_CASE("an entry that would leave the layer is refused by name") {
  const std::vector<std::pair<std::vector<TarEntry>, const char*>> cases{
      {{file("../outside/new")}, "\"..\""},
      {{file("a/../../outside/new")}, "\"..\""},
      {{file("../outside/.wh.kept")}, "\"..\""},
      {{hard("a", "../outside/kept")}, "\"..\""},
      {{hard("a", "/etc/passwd")}, "not in the image"},
      {{soft("out", "../outside"), hard("a", "out/kept")}, "not in the image"},
      {{soft("out", "../outside"), file("out/new")}, "link to nothing"},
      {{soft(".", "../outside")}, "root must be a directory"},
      {{file(".wh...")}, "must name an entry"},
      {{file("a/.wh..")}, "must name an entry"},
      {{file("a/.wh.")}, "must name an entry"},
      {{file(".wh.a/b")}, "cannot be a directory"},
      {{file(std::string(5000, 'a'))}, "longer than"}};
  for (const auto& [entries, expected] : cases) {
    const Error error = failure(Root().apply(entries));
    INFO(error.message);
    CHECK(error.code == Code::InvalidArgument);
    CHECK(contains(error.message, expected));
    CHECK(contains(error.message, entries.back().path.substr(0, 100)));
  }
}

TEST_CASE("a whiteout deletes only what the layers below hold") {
  const Root root;
  must(root.apply({file("gone/deep/a"), file("file"), file("opaque/old"), file("opaque/sub/old"),
                   file("again/old"), file("target/a"), soft("link", "target"),
                   soft("out", root.outside), file("turned/a")}));
  must(root.apply({file(".wh.gone"), file(".wh.file"), file(".wh.never"), file("nowhere/.wh.a"),
                   file("opaque/sub/early"), file("opaque/.wh..wh..opq"), file("opaque/late"),
                   file("own"), file(".wh.own"), file("again/new"), file(".wh.again"),
                   file("link/.wh.a"), file("out/.wh.kept"), file("out/.wh..wh..opq"),
                   file("turned"), file("turned/.wh.a"), file(".wh..wh.plnk/1")}));
  CHECK(root.names() == Names{"opaque", "opaque/sub", "opaque/sub/early", "opaque/late", "own",
                              "again", "again/new", "target", "target/a", "link", "out", "turned"});
  must(root.apply({file("first"), file(".wh..wh..opq")}));
  CHECK(root.names() == Names{"first"});
}

TEST_CASE("an entry replaces one of another type, and devices are left out") {
  const Root root;
  must(root.apply(
      {file("a/deep/x"), file("b"), soft("c", root.outside), file("d"), hard("e", "d")}));
  must(root.apply({file("a"),
                   folder("b"),
                   folder("c"),
                   file("./d"),
                   hard("d", "./d"),
                   hard("f", "d"),
                   {"pipe", Kind::Fifo},
                   {"null", Kind::Device},
                   hard("null2", "null")}));
  CHECK(root.names() == Names{"a", "b", "c", "d", "e", "f", "pipe"});
  CHECK(S_ISDIR(root.status("b").st_mode));
  CHECK(S_ISDIR(root.status("c").st_mode));
  CHECK(S_ISFIFO(root.status("pipe").st_mode));
  CHECK(root.status("f").st_ino == root.status("d").st_ino);
  CHECK(must(read_file(AT_FDCWD, root.path + "/e")) == "d");
}

TEST_CASE("owners, set-id bits and times are the tar's") {
  const Root root;
  const IdMap& ids = root.host.ids;
  must(root.apply(
      {{.path = "./", .type = Kind::Directory, .mode = 0750, .mtime = {5, 0}},
       {.path = "d", .type = Kind::Directory, .mode = 02775, .gid = 50, .mtime = {7, 8}},
       {.path = "d/su", .mode = 06755, .uid = 33, .gid = 34, .mtime = {-9, 0}},
       {.path = "d/far", .mode = 06755, .uid = 70'000},
       {.path = "d/link", .type = Kind::Symlink, .target = "su", .uid = 3, .mtime = {4, 0}},
       file("d/implied/a")}));
  must(root.apply({file("d/later"), file("later")}));
  CHECK(root.status("").st_mode == (S_IFDIR | 0750));
  CHECK(root.status("").st_mtim.tv_sec == 5);
  CHECK(root.status("d").st_mtim.tv_sec == 7);
  CHECK(root.status("d").st_mtim.tv_nsec == 8);
  CHECK(root.status("d/su").st_mode == (S_IFREG | 06755));
  CHECK(root.status("d/su").st_uid == ids.outside(33));
  CHECK(root.status("d/su").st_gid == ids.outside(34));
  CHECK(root.status("d/su").st_mtim.tv_sec == -9);
  CHECK(root.status("d/far").st_mode == (S_IFREG | 0755));
  CHECK(root.status("d/far").st_uid == ids.outside(IdMap::kNobody));
  CHECK(root.status("d/link").st_uid == ids.outside(3));
  CHECK(root.status("d/link").st_mtim.tv_sec == 4);
  CHECK(root.status("d/implied").st_mode == (S_IFDIR | 0755));
  CHECK(root.status("d/implied").st_gid == ids.outside(0));
}

TEST_CASE("only kept attributes are written, and none is inherited") {
  const Root root;
  const auto none = static_cast<std::uint32_t>(ACL_UNDEFINED_ID);
  const struct {
    posix_acl_xattr_header header;
    posix_acl_xattr_entry entries[5];
  } acl{{POSIX_ACL_XATTR_VERSION},
        {{ACL_USER_OBJ, 7, none},
         {ACL_USER, 7, 0},
         {ACL_GROUP_OBJ, 5, none},
         {ACL_MASK, 7, none},
         {ACL_OTHER, 5, none}}};
  const Attributes kept{
      {"user.a=b", std::string("\0\n", 2)},
      {"user.empty", ""},
      {"system.posix_acl_default", {reinterpret_cast<const char*>(&acl), sizeof acl}}};
  TarEntry top = folder("d");
  top.attributes = kept;
  const auto dropped = {"user.overlay.opaque", "trusted.overlay.redirect", "security.capability"};
  for (const char* name : dropped) top.attributes[name] = "y";
  must(root.apply({top, file("d/file"), folder("d/folder")}));
  CHECK(root.attributes("d") == kept);
  for (const char* name : dropped)
    CHECK(::getxattr((root.path + "/d").c_str(), name, nullptr, 0) < 0);
  CHECK(root.attributes("d/file").empty());
  CHECK(root.attributes("d/folder").empty());
  must(root.apply({folder("d")}));
  CHECK(root.attributes("d").empty());
}

TEST_CASE("names keep their bytes in any locale") {
  // Decomposed, composed, and not UTF-8; in a header's own field, and in a pax record.
  Names names;
  for (const char* name : {"e\xcc\x81", "\xc3\xa9", "\xff\xfe"}) {
    names.insert({name, std::string(120, 'x') + name});
  }
  std::vector<TarEntry> entries;
  for (const std::string& name : names) entries.push_back(soft(name, name));
  for (const char* name : {"C", "C.UTF-8"}) {
    const Root root;
    const locale_t locale = ::newlocale(LC_ALL_MASK, name, nullptr);
    REQUIRE(locale != nullptr);
    const locale_t before = ::uselocale(locale);
    const Status applied = root.apply(entries);
    ::freelocale(::uselocale(before));
    must(applied);
    REQUIRE(root.names() == names);
    for (const std::string& link : names)
      CHECK(must(read_link(AT_FDCWD, root.path + "/" + link)) == link);
  }
}

TEST_CASE("each limit is refused by name, before the data is read") {
  Root root;
  root.host.settings.max_layer_entries = 3;
  must(root.apply({file("a"), file("b"), file("c")}));
  CHECK(contains(failure(root.apply({file("d/e/f/g")})).message, "max_layer_entries"));
  CHECK(contains(failure(root.apply({{.path = "huge", .size = 2ULL << 30}})).message, "expansion"));
  root.host.settings.max_layer_size = 1 << 20;
  CHECK(contains(failure(root.apply({{.path = "large", .size = 2 << 20}})).message,
                 "max_layer_size"));
  CHECK(contains(failure(root.apply_bytes(std::string(2 << 20, '\0'))).message, "max_layer_size"));
  root.host.disk_floor = std::uint64_t{1} << 60;
  CHECK(contains(failure(root.apply({file("a")})).message, "disk_floor"));
}

TEST_CASE("entries and padding count towards an image's expansion") {
  const Root root;
  const std::uint64_t nearly = (1 << 30) - 10'000;
  must(root.apply_bytes(tar_of({folder("a"), folder("b")}), {}, {0, nearly, nearly}));
  const std::string three = tar_of({folder("a"), folder("b"), folder("c")});
  for (const std::string& tar : {three, std::string(20'480, '\0')}) {
    CHECK(contains(failure(root.apply_bytes(tar, {}, {0, nearly, nearly})).message, "expansion"));
    must(root.apply_bytes(tar, {}, {1000, nearly, nearly}));
  }
}

TEST_CASE("a tar may lack its padding, but none of its data") {
  const Root root;
  const std::string tar = tar_of({file("name")});
  must(root.apply_bytes(""));
  must(root.apply_bytes(tar.substr(0, kTarBlock + 4)));
  CHECK(must(read_file(AT_FDCWD, root.path + "/name")) == "name");
  for (const std::string& bad :
       {tar.substr(0, kTarBlock + 3), tar.substr(0, 400), std::string(600, 'x')}) {
    CHECK(failure(root.apply_bytes(bad)).code == Code::Corrupt);
  }
  CHECK(contains(failure(root.apply_bytes(tar, "sha256:0")).message, "diff id"));
}

}  // namespace sbx::image
