#include "control/audit.hpp"

#include <thread>

#include "base/json.hpp"
#include "base/text.hpp"
#include "control/audit/format.hpp"
#include "support/support.hpp"

namespace sbx::control {
namespace {

using test::contains;
using test::must;

struct Log {
  test::TempDir dir;
  std::string path = dir.path() + "/audit";

  [[nodiscard]] std::unique_ptr<Audit> open(std::uint64_t cap = 1 << 20) const {
    return must(Audit::open(path, {.max_size = cap}));
  }
  void fill(int count, std::uint64_t cap = 1 << 20) const {
    const auto audit = open(cap);
    for (int n = 0; n < count; ++n) audit->record({"acme", "s1", "a.b"}, Detail().integer("n", n));
  }
  [[nodiscard]] std::vector<std::string> files() const {
    std::vector<std::string> found;
    const Fd directory = must(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
    for (const auto first : must(list_logs(directory.get()))) {
      found.push_back(path + "/" + log_name(first));
    }
    return found;
  }
  void edit(const std::function<void(std::string&)>& change) const {
    std::string text = must(read_file(AT_FDCWD, files().back()));
    change(text);
    must(write_file(AT_FDCWD, files().back(), text));
  }
  [[nodiscard]] std::string problems() const { return join(must(open()->verify()), "; "); }
  static Json events(Audit& audit, const AuditFilter& filter = {}) {
    return must(parse_json(must(audit.events(filter))));
  }
};

std::size_t line_start(const std::string& text, int seq) {
  return text.find(R"({"v":1,"seq":)" + std::to_string(seq) + ",");
}

TEST_CASE_FIXTURE(Log, "events are filtered by tenant, sandbox, action and time") {
  const auto audit = open();
  CHECK(events(*audit).empty());
  CHECK(must(audit->verify()).empty());
  audit->record({"acme", "s1", "sandbox.claim"});
  audit->record({"acme2", "s2", "sandbox.close"}, Detail().text("tenant", "acme"));
  audit->record({.action = "sandboxes"});
  CHECK(events(*audit).size() == 3);
  CHECK(events(*audit, {.tenant = "acme"}).size() == 1);
  CHECK(events(*audit, {.sandbox = "s2"})[0]["seq"] == 2);
  CHECK(events(*audit, {.action = "sandbox"}).size() == 2);
  CHECK(events(*audit, {.since = events(*audit)[2]["time"].get<double>() + 1}).empty());
  CHECK(events(*audit, {.since = events(*audit)[0]["time"].get<double>()}).size() == 3);
}

TEST_CASE_FIXTURE(Log, "users' text stays text, and holds no token") {
  const std::string forged = "\"}}\n{\"seq\":9}\\ \x1b[2J \xc2\x85 \xe2\x80\xa8 é";
  const std::string token = "sbx_" + std::string(64, 'a');
  const auto audit = open();
  audit->record({.action = "a"}, Detail()
                                     .text("forged", forged)
                                     .text("bytes", "\xff")
                                     .text("secret", "x=" + token + ";")
                                     .text("long", std::string(4050, 'x') + token));
  const Json detail = events(*audit).at(0)["detail"];
  CHECK(detail["forged"] == forged);
  CHECK(detail["bytes"] == "\uFFFD");
  CHECK(detail["secret"] == "x=[token];");
  CHECK(detail["long"] == std::string(4050, 'x') + "[token][cut]");
  const std::string text = must(read_file(AT_FDCWD, files()[0]));
  CHECK(text.find_first_of("\n\x1b\x85\xa8") == text.size() - 1);
}

TEST_CASE_FIXTURE(Log, "verify finds damage, and later events do not hide it") {
  fill(5);
  REQUIRE(problems() == "");
  std::string expected;
  SUBCASE("an edit") {
    edit([](std::string& text) { text.replace(text.find("\"n\":2"), 5, "\"n\":7"); });
    expected = "line 3: event 3 was changed";
  }
  SUBCASE("an edit with its hash made to fit") {
    edit([](std::string& text) {
      Link link;
      std::string line;
      append_line(line, R"("time":1)", link);
      text.replace(0, line_start(text, 2), line);
    });
    expected = "the event before event 2 was replaced";
  }
  SUBCASE("a removal") {
    edit([](std::string& text) {
      text.erase(line_start(text, 2), line_start(text, 4) - line_start(text, 2));
    });
    expected = "events 2 to 3 are missing";
  }
  SUBCASE("a removed start") {
    edit([](std::string& text) { text.erase(0, line_start(text, 2)); });
    expected = "event 1 is missing";
  }
  SUBCASE("a removed end") {
    edit([](std::string& text) { text.resize(line_start(text, 5)); });
    expected = "event 5 is missing";
  }
  SUBCASE("a torn end") {
    edit([](std::string& text) { text.resize(text.size() - 20); });
    CHECK(contains(problems(), "torn"));
    expected = "line 5: it is not a whole event";
  }
  SUBCASE("every file removed") {
    std::filesystem::remove(files()[0]);
    expected = "events 1 to 5 are missing";
  }
  CHECK_MESSAGE(contains(problems(), expected), problems());
  fill(1);
  CHECK_MESSAGE(contains(problems(), expected), problems());
  CHECK(events(*open()).back()["seq"] == 6);
}

TEST_CASE_FIXTURE(Log, "a writer that died before the head leaves a sound chain") {
  fill(2);
  const std::string head = must(read_file(AT_FDCWD, path + "/head"));
  fill(2);
  must(write_file(AT_FDCWD, path + "/head", head));
  fill(1);
  CHECK(problems() == "");
  CHECK(events(*open()).size() == 5);
}

TEST_CASE_FIXTURE(Log, "rotation keeps the chain and the cap") {
  constexpr std::uint64_t kCap = 64 << 10;
  fill(600, kCap);
  std::uint64_t total = 0;
  for (const std::string& file : files()) total += std::filesystem::file_size(file);
  CHECK(total <= kCap);
  CHECK(total > kCap / 2);
  CHECK(problems() == "");
  CHECK(events(*open()).back()["seq"] == 600);
  for (const std::size_t index : {3, 0}) std::filesystem::remove(files().at(index));
  CHECK(must(open()->verify()).size() == 2);
}

TEST_CASE_FIXTURE(Log, "runtimes that share a directory make one chain") {
  {
    std::vector<std::jthread> writers;
    writers.reserve(3);
    for (int writer = 0; writer < 3; ++writer) {
      writers.emplace_back([audit = open()] {
        for (int n = 0; n < 50; ++n) {
          audit->record({.action = "a"});
          if (n % 5 == 0) (void)audit->flush();
        }
      });
    }
  }
  CHECK(events(*open()).size() == 150);
  CHECK(problems() == "");
}

TEST_CASE_FIXTURE(Log, "events wait for a failing disk, and those that cannot are reported") {
  const auto audit = open(std::uint64_t{1} << 30);
  must(write_file(AT_FDCWD, path, "a file where the directory should be"));
  audit->record({.action = "first"});
  CHECK(contains(join(must(audit->verify()), ""), "cannot write"));
  CHECK_FALSE(audit->health().problem.empty());

  Detail large;
  for (int key = 0; key < 64; ++key) large.text(std::to_string(key), std::string(4000, 'x'));
  for (int n = 0; n < 200; ++n) audit->record({.action = "large"}, large);
  const std::uint64_t dropped = audit->health().dropped;
  REQUIRE(dropped > 0);

  std::filesystem::remove(path);
  CHECK(events(*audit, {.action = "first"}).size() == 1);
  CHECK(events(*audit, {.action = "audit.dropped"}).at(0)["detail"]["count"] == dropped);
  CHECK(audit->health().written == 202 - dropped);
  CHECK(contains(join(must(audit->verify()), ""), "dropped"));
}

TEST_CASE_FIXTURE(Log, "a newer log is refused untouched") {
  fill(1);
  must(write_file(AT_FDCWD, path + "/head", R"({"v":2})"));
  CHECK(test::failure(Audit::open(path, {})).code == Code::Unsupported);
  CHECK(must(read_file(AT_FDCWD, path + "/head")) == R"({"v":2})");
}

}  // namespace
}  // namespace sbx::control
