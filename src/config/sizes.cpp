#include "config/sizes.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx::config {
namespace {

// These are of the text as it was given, so they leave room for its spaces and escapes.
constexpr std::size_t kLargestMetadataText = 64 * kLargestMetadata;
constexpr std::size_t kLargestArgumentText = 16 << 20;

Status check_argument(std::string_view key, std::size_t size) {
  if (key == "metadata" && size > kLargestMetadataText)
    return invalid("metadata: is larger than " + format_size(kLargestMetadata));
  // The policy has its own verdict on a long script.
  if (key == "cmd" || size <= kLargestArgumentText) return {};
  return invalid(to_utf8(key.substr(0, 100)) + ": is larger than " +
                 format_size(kLargestArgumentText) + ", the most for any argument");
}

// Follows only quotes and brackets. What else is wrong with the text is for the parser to say.
Status check_arguments(std::string_view text) {
  std::ptrdiff_t depth = 0;
  bool quoted = false;
  std::size_t start = 0;  // of the current member
  std::string_view key;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') quoted = !quoted;
    if (quoted && letter == '\\') ++at;
    if (quoted) continue;
    if (letter == '[' || letter == '{') ++depth;
    if (depth == 1 && letter == ':') {
      key = trim(text.substr(start, at - start));
      if (key.size() >= 2) key = key.substr(1, key.size() - 2);
    } else if (depth == 1 && (letter == '{' || letter == ',' || letter == '}')) {
      SBX_TRY(check_argument(key, at - start));
      start = at + 1;
    }
    if (letter == ']' || letter == '}') --depth;
  }
  return {};
}

// As execve(2) has it. Commands inherit the host's limit on the stack.
std::size_t most_exec_bytes() {
  rlimit stack{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_STACK, &stack);
  return std::clamp<std::size_t>(stack.rlim_cur / 4, 128 << 10, 6 << 20);
}

}  // namespace

Result<Json> parse_arguments(std::string_view text) {
  if (text.size() > kLargestMetadataText) SBX_TRY(check_arguments(text));
  Result<Json> parsed = parse_json(text);
  if (parsed || text.find("secrets") == std::string_view::npos) return parsed;
  // The parser's message goes on to show the text that it stopped at.
  const std::string& message = parsed.error().message;
  return invalid(message.substr(0, message.find("; last read")));
}

Status check_exec_size(const std::vector<std::string>& argv,
                       const std::map<std::string, std::string>& env, std::size_t reserved) {
  const auto too_long = [](const std::string& what, std::size_t most, const char* of) {
    return Error{Code::System,
                 what + " is too long: the kernel takes " + format_size(most) + of +
                     "; put the data in a file",
                 E2BIG, "exec"};
  };
  static const auto longest = 32 * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  // Each string has a NUL, and a pointer to it.
  constexpr std::size_t kOverhead = 1 + sizeof(char*);
  std::size_t of_argv = 0;
  std::size_t of_env = 0;
  for (std::size_t at = 0; at < argv.size(); ++at) {
    if (argv[at].size() >= longest)
      return too_long("argv[" + std::to_string(at) + "]", longest, " for one argument");
    of_argv += argv[at].size() + kOverhead;
  }
  for (const auto& [name, value] : env) {
    const std::size_t size = name.size() + 1 + value.size();
    if (size >= longest) return too_long("env " + quote(name), longest, " for one variable");
    of_env += size + kOverhead;
  }
  // No limit on the stack makes the bound lower than this, so most calls need not ask.
  const std::size_t total = of_argv + of_env + reserved;
  if (total <= 128 << 10 || total <= most_exec_bytes()) return {};
  return too_long(of_argv > of_env ? "argv" : "env", most_exec_bytes(),
                  " for a command's arguments and environment together");
}

}  // namespace sbx::config
