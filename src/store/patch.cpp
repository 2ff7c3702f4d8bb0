#include "store/patch.hpp"

#include <git2.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "base/forks.hpp"
#include "base/library.hpp"
#include "base/text.hpp"

namespace sbx::store {
namespace {

// A comparison of lines cannot be cancelled, and hostile lines make it quadratic.
constexpr std::ptrdiff_t kMostLines = 100'000;
// Names are written three times, with escapes, so it can be far larger than its files.
constexpr std::size_t kLargestPatch = 256 << 20;

struct Libgit2 : Library {
  Libgit2() : Library("patches", "libgit2.so." LIBGIT2_SOVERSION, "libgit2-" LIBGIT2_SOVERSION) {}
  SBX_FUNCTION(git, libgit2_init);
  SBX_FUNCTION(git, error_last);
  SBX_FUNCTION(git, patch_from_buffers);
  SBX_FUNCTION(git, patch_to_buf);
  SBX_FUNCTION(git, patch_free);
  SBX_FUNCTION(git, buf_dispose);
  SBX_FUNCTION(git, odb_hash);
  SBX_FUNCTION(git, oid_tostr_s);
  bool started = check() && libgit2_init() > 0;
};

const Libgit2& git() {
  const DelayForks delay;
  static const Libgit2 kLoaded;
  return kLoaded;
}

Status check_git(int outcome) {
  if (outcome >= 0) return {};
  const git_error* error = git().error_last();
  return Error{Code::Internal,
               "libgit2: " + std::string(error != nullptr ? error->message : "it failed")};
}

bool reads_as_text(std::string_view content) {
  return content.find('\0') == std::string_view::npos &&
         std::ranges::count(content, '\n') <= kMostLines && is_utf8(content);
}

std::string octal(std::uint32_t number, std::size_t digits) {
  std::array<char, 12> buffer{};
  const std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, 8).ptr);
  return std::string(digits - std::min(digits, text.size()), '0') + text;
}

// As git writes a name: if any byte is unusual, it is a C string.
std::string name_in_patch(const std::string& name) {
  constexpr std::string_view kEscaped = "\a\b\t\n\v\f\r\"\\";
  constexpr std::string_view kLetters = "abtnvfr\"\\";
  std::string text;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if (const std::size_t known = kEscaped.find(c); known != std::string_view::npos) {
      text += {'\\', kLetters[known]};
    } else if (byte < ' ' || byte >= 0x7f) {
      text += "\\" + octal(byte, 3);
    } else {
      text += c;
    }
  }
  // Git leaves a space before a slash bare, and then cannot always read it back.
  return text == name && name.find(" /") == std::string::npos ? name : '"' + text + '"';
}

Result<std::string> blob_id(const FileVersion& file) {
  git_oid id{};
  SBX_TRY(
      check_git(git().odb_hash(&id, file.content.data(), file.content.size(), GIT_OBJECT_BLOB)));
  const std::string hex = git().oid_tostr_s(&id);
  return file.mode != 0 ? hex : std::string(hex.size(), '0');
}

// The hunks, or the binary form. libgit2's own header goes, since a buffer has no mode.
Result<std::string> patch_body(const FileVersion& before, const FileVersion& after, bool text) {
  git_diff_options options = GIT_DIFF_OPTIONS_INIT;
  options.flags = text ? GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC
                       : GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY;
  git_patch* made = nullptr;
  SBX_TRY(check_git(git().patch_from_buffers(&made, before.content.data(), before.content.size(),
                                             nullptr, after.content.data(), after.content.size(),
                                             nullptr, &options)));
  const std::unique_ptr<git_patch, decltype(git().patch_free)> patch(made, git().patch_free);
  git_buf buffer{};
  const std::unique_ptr<git_buf, decltype(git().buf_dispose)> disposal(&buffer, git().buf_dispose);
  SBX_TRY(check_git(git().patch_to_buf(&buffer, patch.get())));
  const std::string_view whole(buffer.ptr, buffer.size);
  const std::size_t start = whole.find(text ? "\n@@ " : "\nGIT binary patch\n");
  if (start == std::string_view::npos) return Error{Code::Internal, "libgit2 found no difference"};
  return std::string(whole.substr(start + 1));
}

Status append_section(std::string& out, const std::string& path, const FileVersion& before,
                      const FileVersion& after) {
  const std::string old_name = name_in_patch("a/" + path);
  const std::string new_name = name_in_patch("b/" + path);
  const auto mode = [](const FileVersion& file) { return octal(file.mode, 6) + "\n"; };
  out += "diff --git " + old_name + " " + new_name + "\n";
  if (before.mode == 0) {
    out += "new file mode " + mode(after);
  } else if (after.mode == 0) {
    out += "deleted file mode " + mode(before);
  } else {
    if (before.mode != after.mode) out += "old mode " + mode(before) + "new mode " + mode(after);
    if (before.content == after.content) return {};
  }
  out += "index " + SBX_TRY(blob_id(before)) + ".." + SBX_TRY(blob_id(after));
  out += before.mode == after.mode ? " " + mode(after) : "\n";
  if (before.content == after.content) return {};
  const bool text = reads_as_text(before.content) && reads_as_text(after.content);
  if (text) {
    // The tab tells where a name with a space ends.
    const std::string end = path.find(' ') != std::string::npos ? "\t\n" : "\n";
    out += "--- " + (before.mode != 0 ? old_name + end : "/dev/null\n");
    out += "+++ " + (after.mode != 0 ? new_name + end : "/dev/null\n");
  }
  out += SBX_TRY(patch_body(before, after, text));
  return {};
}

Status append_change(std::string& out, const FileChange& change) {
  const auto& [path, before, after] = change;
  if (before.mode == 0 || after.mode == 0 || S_ISLNK(before.mode) == S_ISLNK(after.mode)) {
    // Another program may have put a file of the host's back as it was.
    if (before.mode == after.mode && before.content == after.content) return {};
    return append_section(out, path, before, after);
  }
  SBX_TRY(append_section(out, path, before, {}));
  return append_section(out, path, {}, after);
}

}  // namespace

Status check_patches() {
  SBX_TRY(git().check());
  return check_git(git().started ? 0 : -1);
}

Result<std::string> write_patch(const std::vector<FileChange>& changes, const Job& job) {
  SBX_TRY(check_patches());
  const Meter meter(job);
  std::string patch;
  for (const FileChange& change : changes) {
    SBX_TRY(meter.proceed());
    if (const Status added = append_change(patch, change); !added)
      return added.error().within(quote(change.path));
    if (patch.size() > kLargestPatch) {
      return invalid("with " + quote(change.path) + ", the patch takes over " +
                     format_size(kLargestPatch) + ": leave some files out with `exclude`");
    }
  }
  return patch;
}

}  // namespace sbx::store
