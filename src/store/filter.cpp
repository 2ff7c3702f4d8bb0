#include "store/filter.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>

#include "base/text.hpp"

namespace sbx::store {
namespace {

constexpr std::size_t kMostPatterns = 1024;
constexpr std::size_t kLongestPattern = 1024;

// By bytes, as git does: the host's locale must not change what a checkpoint holds.
bool name_matches(const std::string& pattern, std::string_view name) {
  static const auto kBytes = ::newlocale(LC_ALL_MASK, "C", nullptr);
  const auto before = ::uselocale(kBytes);
  const bool matched = ::fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
  ::uselocale(before);
  return matched;
}

}  // namespace

Status Filter::add_pattern(std::string_view text) {
  if (text.size() > kLongestPattern || text.find('\0') != std::string_view::npos) {
    return invalid("exclude pattern " + quote(text) + " holds NUL, or is longer than " +
                   std::to_string(kLongestPattern) + " bytes");
  }
  while (text.ends_with(' ') && !text.ends_with("\\ ")) text.remove_suffix(1);
  if (text.starts_with('#')) return {};
  Rule rule;
  rule.negated = text.starts_with('!');
  if (rule.negated) text.remove_prefix(1);
  rule.directories_only = text.ends_with('/');
  if (rule.directories_only) text.remove_suffix(1);
  rule.anchored = text.find('/') != std::string_view::npos;
  if (text.starts_with("./")) text.remove_prefix(2);
  for (const std::string_view name : split(text, '/')) rule.names.emplace_back(name);
  if (rule.names.empty()) return {};
  // "a/**" is all that is inside a, but not a itself.
  if (rule.anchored && rule.names.back() == "**") rule.names.emplace_back("*");
  rules_.push_back(std::move(rule));
  return {};
}

Result<Filter> Filter::make(const std::vector<std::string>& patterns,
                            const std::vector<std::string>& paths) {
  if (patterns.size() > kMostPatterns) {
    return invalid("exclude takes at most " + std::to_string(kMostPatterns) + " patterns");
  }
  Filter filter;
  for (const std::string& pattern : patterns) SBX_TRY(filter.add_pattern(pattern));
  for (const std::string& path : paths) {
    Rule& rule = filter.rules_.emplace_back();
    rule.literal = true;
    for (const std::string_view name : split(path, '/')) rule.names.emplace_back(name);
  }
  return filter;
}

Filter Filter::of_ignore_file(std::string_view text) {
  Filter filter;
  for (std::string_view line : split(without_bom(text), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    line = line.substr(0, line.find('\0'));
    // To git, a pattern that starts with "./" matches nothing.
    if (line.starts_with("./") || line.starts_with("!./")) continue;
    (void)filter.add_pattern(line);
  }
  return filter;
}

void Filter::leave_out(const std::vector<std::string>& paths, const std::vector<std::string>& but) {
  left_out_ = PathSet(paths);
  brought_back_ = PathSet(but);
}

bool Filter::Rule::matches(std::span<const std::string_view> path) const {
  if (literal) return std::ranges::equal(names, path);
  if (!anchored) return name_matches(names.front(), path.back());
  // Only the latest "**" is ever retried, which keeps the time polynomial.
  std::size_t name = 0;
  std::size_t at = 0;
  std::size_t retry_name = 0;
  std::size_t retry_at = 0;
  while (at < path.size()) {
    if (name < names.size() && names[name] == "**") {
      retry_name = ++name;
      retry_at = at;
    } else if (name < names.size() && name_matches(names[name], path[at])) {
      ++name;
      ++at;
    } else if (retry_name > 0) {
      name = retry_name;
      at = ++retry_at;
    } else {
      return false;
    }
  }
  return name == names.size();
}

std::optional<bool> Filter::verdict(std::span<const std::string_view> path, bool directory) const {
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((directory || !rule->directories_only) && rule->matches(path)) return !rule->negated;
  }
  return std::nullopt;
}

bool Filter::excludes(std::span<const std::string_view> path, bool directory) const {
  if (!only_.empty() && !only_.reaches(path, directory)) return true;
  if (left_out_.relate(path) == PathSet::Relation::Within &&
      !brought_back_.reaches(path, directory))
    return true;
  return verdict(path, directory).value_or(false);
}

}  // namespace sbx::store
