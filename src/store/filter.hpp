// The paths of a tree that are neither saved nor restored.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "store/path_set.hpp"

namespace sbx::store {

class Filter {
 public:
  // `patterns` are as in gitignore. `paths` are literal, and no pattern brings them back.
  static Result<Filter> make(const std::vector<std::string>& patterns,
                             const std::vector<std::string>& paths);
  // Of the text of a .gitignore, read as git reads it. A pattern that `make` would refuse is
  // passed over.
  static Filter of_ignore_file(std::string_view text);
  // Each of these excludes more, whatever the patterns say.
  void leave_out(const std::vector<std::string>& paths, const std::vector<std::string>& but);
  void keep_only(const std::vector<std::string>& paths) { only_ = PathSet(paths); }

  // Judges only the last name of `path`: the caller has judged the directories above it.
  [[nodiscard]] bool excludes(std::span<const std::string_view> path, bool directory) const;
  // The same by the patterns and paths of `make` alone; nothing if none of them matches.
  [[nodiscard]] std::optional<bool> verdict(std::span<const std::string_view> path,
                                            bool directory) const;
  // Empty unless `keep_only` was given some.
  [[nodiscard]] const PathSet& only() const { return only_; }
  [[nodiscard]] bool empty() const { return rules_.empty() && left_out_.empty() && only_.empty(); }
  bool operator==(const Filter&) const = default;

 private:
  struct Rule {
    std::vector<std::string> names;
    bool anchored = true;
    bool literal = false;
    bool negated = false;
    bool directories_only = false;
    bool operator==(const Rule&) const = default;
    [[nodiscard]] bool matches(std::span<const std::string_view> path) const;
  };
  Status add_pattern(std::string_view text);

  std::vector<Rule> rules_;
  PathSet left_out_;
  PathSet brought_back_;
  PathSet only_;
};

}  // namespace sbx::store
