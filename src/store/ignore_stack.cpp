#include "store/ignore_stack.hpp"

#include "base/clock.hpp"
#include "base/text.hpp"

namespace sbx::store {
namespace {

constexpr std::uint64_t kMostIgnoreBytes = 1 << 20;
// The rules' bytes times the path's bound the work for one path, which cannot be cancelled. This
// much takes about a second at the worst.
constexpr std::uint64_t kMostMatchWork = 1 << 28;
constexpr double kLongestMatching = 60;

}  // namespace

bool IgnoreStack::match(Names path, bool directory) const {
  for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
    if (level->ignored) return true;
    if (const auto verdict = level->rules.verdict(path.subspan(level->depth), directory))
      return *verdict;
  }
  return false;
}

Result<bool> IgnoreStack::ignores(Names path, bool directory) {
  while (!levels_.empty() && levels_.back().depth >= path.size()) levels_.pop_back();
  std::uint64_t length = 0;
  for (const std::string_view name : path) length += name.size() + 1;
  const std::uint64_t rules = levels_.empty() ? 0 : levels_.back().bytes;
  if (rules * length > kMostMatchWork || seconds_ > kLongestMatching)
    return invalid("the .gitignore files take too long to match: shorten them");
  const double began = monotonic_now();
  const bool ignored = match(path, directory);
  seconds_ += monotonic_now() - began;
  return ignored;
}

Status IgnoreStack::enter(const Item& directory, Names path, bool ignored) {
  if (ignored) {
    levels_.push_back({path.size(), true, 0});
    return {};
  }
  const auto file = SBX_TRY(tree_.find(directory, path, ".gitignore"));
  // Git follows no link here either.
  if (!file || file->entry.type != Type::File) return {};
  const std::uint64_t above = levels_.empty() ? 0 : levels_.back().bytes;
  if (file->entry.size > kMostIgnoreBytes - above) {
    return invalid("its .gitignore takes, with those above it, over " +
                   format_size(kMostIgnoreBytes));
  }
  const double began = monotonic_now();
  levels_.push_back({path.size(), false, above + file->entry.size,
                     Filter::of_ignore_file(SBX_TRY(tree_.read(*file, path)))});
  seconds_ += monotonic_now() - began;
  return {};
}

}  // namespace sbx::store
