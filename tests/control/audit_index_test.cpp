// Queries of an audit log that has many blocks and files, against a plain filter of its events.
#include <algorithm>

#include "base/text.hpp"
#include "control/audit.hpp"
#include "control/audit/chain.hpp"
#include "control/audit/reader.hpp"
#include "support/support.hpp"

namespace sbx::control {
namespace {

using test::must;

// Its files hold 512 KiB, which is four blocks.
struct TimedLog {
  using Seqs = std::vector<std::uint64_t>;
  static constexpr std::uint64_t kCap = 4 << 20;
  static constexpr int kEventsInFile = 120;

  test::TempDir dir;
  std::vector<int> times;  // of each event, by its seq less one

  // As another process would: each batch has a writer of its own.
  void write(int first_time, int count) {
    std::string batch;
    for (int n = 0; n < count; ++n) {
      times.push_back(first_time + n);
      batch += R"("time":)" + std::to_string(times.back()) + R"(.5,"action":"a","detail":")" +
               std::string(4150, 'x') + "\"\n";
    }
    std::string_view left = batch;
    must(Chain(dir.path(), kCap).append(left));
  }

  [[nodiscard]] Seqs found(const AuditFilter& filter) const {
    Seqs seqs;
    for (const Json& event : must(parse_json(must(read_events(dir.path(), filter)))))
      seqs.push_back(event["seq"].get<std::uint64_t>());
    return seqs;
  }

  [[nodiscard]] Seqs expected(const AuditFilter& filter) const {
    Seqs seqs;
    for (std::uint64_t seq = filter.after + 1; seq <= times.size(); ++seq) {
      if (times[seq - 1] + 0.5 >= filter.since.value_or(0) && filter.limit != seqs.size())
        seqs.push_back(seq);
    }
    return seqs;
  }

  [[nodiscard]] std::vector<std::string> named(std::string_view prefix) const {
    std::vector<std::string> names;
    for (const DirectoryEntry& entry : must(list_directory(dir.fd()))) {
      if (entry.name.starts_with(prefix)) names.push_back(entry.name);
    }
    return names;
  }

  // The kernel's count, or nothing where it keeps none.
  [[nodiscard]] std::optional<std::uint64_t> bytes_read_for(const AuditFilter& filter) const {
    const auto before = read_file(AT_FDCWD, "/proc/thread-self/io");
    (void)found(filter);
    if (!before) return std::nullopt;
    return number_after(must(read_file(AT_FDCWD, "/proc/thread-self/io")), "rchar:") -
           number_after(*before, "rchar:");
  }
};

TEST_CASE_FIXTURE(TimedLog, "since finds every event, however late or early its clock was") {
  write(1000, 100);
  write(9000, 1);  // a clock that was far ahead for a moment
  write(1100, 100);
  write(500, 100);  // one that stepped back
  write(1195, 10);  // a process that wrote its batch late
  write(600, 50);
  REQUIRE(named("index-").size() >= 3);
  SUBCASE("with the writers' indexes") {}
  SUBCASE("with none, as the first release left it") {
    for (const std::string& name : named("index-")) ::unlinkat(dir.fd(), name.c_str(), 0);
  }
  SUBCASE("with indexes that a crash cut short") {
    for (const std::string& name : named("index-"))
      must(write_file(dir.fd(), name, must(read_file(dir.fd(), name, 55)) + std::string(99, '\0')));
  }
  SUBCASE("with the indexes of another log") {
    TimedLog other;
    other.write(100, static_cast<int>(times.size()));
    for (const std::string& name : other.named("index-"))
      must(write_file(dir.fd(), name, must(read_file(other.dir.fd(), name))));
  }
  for (const double since : {1199.5, 1199.6, 5000.0, 9000.6}) {
    CHECK(found({.since = since}) == expected({.since = since}));
  }
  const AuditFilter all_three{.since = 640, .after = 195, .limit = 20};
  CHECK(found(all_three) == expected(all_three));
}

TEST_CASE_FIXTURE(TimedLog, "after and limit page through the files, with no gap and no repeat") {
  write(1000, 2 * kEventsInFile + 9);
  Seqs all;
  for (Seqs page = found({.limit = 40}); !page.empty();
       page = found({.after = all.back(), .limit = 40})) {
    REQUIRE(page.size() <= 40);
    all.insert(all.end(), page.begin(), page.end());
  }
  CHECK(all == expected({}));
  for (const std::uint64_t first : must(list_logs(dir.fd()))) {
    for (const std::uint64_t after : {first - 2, first - 1, first})
      if (first > 1) CHECK(found({.after = after, .limit = 1}) == Seqs{after + 1});
  }
}

TEST_CASE_FIXTURE(TimedLog,
                  "a query reads little more than its answer, and indexes go with files") {
  write(1000, 10 * kEventsInFile);
  CHECK(named("index-").size() <= named("audit-").size());
  CHECK(::faccessat(dir.fd(), "index-1", F_OK, 0) != 0);
  for (const AuditFilter& filter :
       {AuditFilter{.since = times.back()}, {.after = times.size() - 1}, {.limit = 1}}) {
    CHECK(found(filter).size() == 1);
    const auto bytes = bytes_read_for(filter);
    if (!bytes) return test::skip("this kernel does not count the bytes that are read");
    CHECK(*bytes < kCap / 10);
  }
  CHECK(bytes_read_for({.action = "b"}) > kCap / 2);
}

}  // namespace
}  // namespace sbx::control
