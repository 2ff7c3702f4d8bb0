// The paths of a tree that are neither saved nor restored.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx::store {

class Filter {
 public:
  // `patterns` are as in gitignore. `paths` are literal, and no pattern brings them back.
  static Result<Filter> make(const std::vector<std::string>& patterns,
                             const std::vector<std::string>& paths);

  // Judges only the last name of `path`: the caller has judged the directories above it.
  [[nodiscard]] bool excludes(std::span<const std::string_view> path, bool directory) const;
  [[nodiscard]] bool empty() const { return rules_.empty(); }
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
  std::vector<Rule> rules_;
};

}  // namespace sbx::store
