// What the C++ tests share.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "base/fields.hpp"
#include "base/tree.hpp"

namespace sbx::test {

// A path in tests/. It is found from the program, since another user runs a copy of both.
inline std::string test_data(const std::string& path) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / SBX_TESTS_FOLDER / path;
}

// The value of a result that has to be good.
template <class T>
T must(Result<T> result) {  // NOLINT(performance-unnecessary-value-param): a Status has no value
  if (!result) FAIL(result.error().message);
  return result.take();
}

// The error of a result that has to be bad.
template <class T>
Error failure(const Result<T>& result) {
  REQUIRE_FALSE(static_cast<bool>(result));
  return result.error();
}

// For a test that this host cannot run. CI sets SBX_REQUIRE_TESTS, so that none passes there that
// way.
inline void skip(const std::string& why) {
  if (::secure_getenv("SBX_REQUIRE_TESTS") != nullptr) FAIL_CHECK("skipped: ", why);
  MESSAGE("skipped: ", why);
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Condition>
bool eventually(Condition condition) {
  for (const double deadline = monotonic_now() + 60; monotonic_now() < deadline; ::usleep(2000)) {
    if (condition()) return true;
  }
  return false;
}

inline std::vector<DirectoryEntry> own_descriptors() {
  return must(list_directory(must(open_at(AT_FDCWD, "/proc/self/fd", O_RDONLY)).get()));
}

// One section of a configuration, from its JSON.
template <class Section>
Result<Section> read_section(std::string_view text) {
  const Json json = must(parse_json(text));
  Fields fields(json);
  Section section;
  section.read(fields);
  SBX_TRY(fields.finish());
  return section;
}

class TempDir {
 public:
  TempDir() : path_(std::filesystem::temp_directory_path() / "sbx-test-XXXXXX") {
    REQUIRE(::mkdtemp(path_.data()) != nullptr);
    fd_ = must(open_at(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY));
  }
  ~TempDir() { (void)remove_tree(AT_FDCWD, path_); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  std::string path_;
  Fd fd_;
};

}  // namespace sbx::test
