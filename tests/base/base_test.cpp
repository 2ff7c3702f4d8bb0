#include "base/fields.hpp"
#include "base/processes.hpp"
#include "base/text.hpp"
#include "support/support.hpp"

namespace sbx::test {

TEST_CASE("sizes read as people type them") {
  for (const char* text : {"512M", "512 MB", "512mib", " 0.5GiB ", "536870912", "524288k"}) {
    CHECK_MESSAGE(must(parse_size(text)) == 512 << 20, text);
  }
  for (const char* text :
       {"", "M", "0", "0M", "-1M", "1.5", "1,5G", "12 parsecs", "nan", "inf", "1e3", "9000000P"}) {
    CHECK_MESSAGE(failure(parse_size(text)).code == Code::InvalidArgument, text);
  }
  CHECK(format_size(1536 << 20) == "1.5 GiB");
}

TEST_CASE("invalid UTF-8 is replaced, and an unfinished character is recognised") {
  CHECK(to_utf8("plain é 😀") == "plain é 😀");
  CHECK(to_utf8("a\xFFz\xE2\x82") == "a\uFFFDz\uFFFD");
  for (const char* bytes : {"\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "eight by\x80"})
    CHECK_FALSE(is_utf8(bytes));
  CHECK(unfinished_utf8("a\xF0\x9F\x98") == 3);
  CHECK(unfinished_utf8("é") == 0);
  CHECK(unfinished_utf8("a\xFF") == 0);
}

TEST_CASE("base64 matches the standard's vectors") {
  for (const auto& pair : {std::pair{"f", "Zg=="}, {"fo", "Zm8="}, {"foobar", "Zm9vYmFy"}}) {
    CHECK(to_base64(pair.first) == pair.second);
    CHECK(from_base64(pair.second) == pair.first);
  }
  CHECK_FALSE(from_base64("Z!=="));
}

TEST_CASE("quoted text stays on one line") {
  CHECK(quote("a\n\"b\"\x1B") == R"("a\x0a\"b\"\x1b")");
}

TEST_CASE("a misspelt key is reported before what it makes look missing") {
  const Json json = must(parse_json(R"({"pool": {"memroy": 1}})"));
  const KeyLines lines{{"pool.memroy", 7}};
  Fields fields(json, &lines);
  fields.object("pool", [](Fields& inner) { inner.require("memory"); });
  CHECK(failure(fields.finish()).message ==
        R"(line 7: unknown key "memroy" in pool; the nearest valid key is "memory")");
}

TEST_CASE("deeply nested JSON is refused") {
  CHECK(contains(failure(parse_json(std::string(100'000, '['))).message, "deeper"));
  CHECK(parse_json(std::string(64, '[') + R"("[[\"[[")" + std::string(64, ']')));
  CHECK_FALSE(parse_json(std::string(65, '[') + R"("\\")" + std::string(65, ']')));
}

// At quadratic cost it would not end within the suite's time.
TEST_CASE("a long array of objects is parsed") {
  std::string text = "[{}";
  for (int more = 0; more < 300'000; ++more) text += ",{}";
  CHECK(must(parse_json(text + "]")).size() == 300'001);
}

TEST_CASE("a process cannot forge its fields through its name") {
  const auto process =
      parse_process_stat("9 (x) S 1 1 1 0) R 5 9 9 0 0 0 0 0 0 0 3 4 0 0 20 0 2 0 77 0 11 0");
  REQUIRE(process);
  CHECK(process->parent == 5);
  CHECK(process->cpu_ticks == 7);
  CHECK_FALSE(process->is_ours());
}

TEST_CASE("a tree is removed at any depth and mode, and its links are not followed") {
  const TempDir outside;
  must(write_file(outside.fd(), "kept", ""));
  const TempDir top;
  Fd dir = must(duplicate(top.fd()));
  for (int depth = 0; depth < 3000; ++depth) {
    must(make_directories(dir.get(), "d"));
    Fd below = must(open_at(dir.get(), "d", O_RDONLY));
    if (depth > 0) must(check(::fchmod(dir.get(), depth % 8 << 6), "chmod"));
    dir = std::move(below);
  }
  must(check(::symlinkat(outside.path().c_str(), dir.get(), "link"), "link"));
  must(remove_tree(top.fd(), "d"));
  CHECK(must(list_directory(top.fd())).empty());
  CHECK(must(list_directory(outside.fd())).size() == 1);
}

}  // namespace sbx::test
