#include "session/protocol.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace sbx::embedded {
std::string_view shell_driver();
std::string_view python_driver();
std::string_view javascript_driver();
}  // namespace sbx::embedded

namespace sbx::session {
namespace {

constexpr std::size_t kMostExports = 20'000;

void restore_nuls(std::string& text) {
  std::size_t kept = text.find("\xc0\x80");
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < text.size(); ++at) {
    const bool escaped = text[at] == '\xc0' && text[at + 1] == '\x80';
    text[kept++] = escaped ? '\0' : text[at];
    if (escaped) ++at;
  }
  text.resize(kept);
}

// The rest of a "..." word.
std::string take_double_quoted(std::string_view& text) {
  std::string value;
  std::size_t at = 0;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\' && at + 1 < text.size()) ++at;
    value += text[at];
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return value;
}

// The rest of a $'...' word.
std::string take_ansi_quoted(std::string_view& text) {
  constexpr std::string_view kLetters = "abEefnrtv";
  constexpr std::string_view kMeanings = "\a\b\x1b\x1b\f\n\r\t\v";
  std::string value;
  std::size_t at = 0;
  for (; at < text.size() && text[at] != '\''; ++at) {
    if (text[at] != '\\' || at + 1 == text.size()) {
      value += text[at];
    } else if (const auto octal = parse_integer<std::uint8_t>(text.substr(at + 1, 3), 8)) {
      if (*octal != 0) value += static_cast<char>(*octal);
      at += 3;
    } else {
      const std::size_t letter = kLetters.find(text[++at]);
      value += letter == std::string_view::npos ? text[at] : kMeanings[letter];
    }
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return value;
}

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

// Up to the next newline that is not in quotes.
void skip_declaration(std::string_view& text) {
  while (!text.empty() && !skip_prefix(text, "\n")) {
    if (skip_prefix(text, "\"")) {
      take_double_quoted(text);
    } else if (skip_prefix(text, "$'")) {
      take_ansi_quoted(text);
    } else {
      text.remove_prefix(1);
    }
  }
}

std::string slot_path(const StepRequest& request, Slot slot) {
  return "/proc/" + std::to_string(request.holder) + "/fd/" + std::to_string(slot);
}

std::string stream_paths(const StepRequest& request) {
  return (request.has_input ? slot_path(request, kInputSlot) : "/dev/null") + ' ' +
         slot_path(request, kOutSlot) + ' ' +
         slot_path(request, request.merge_stderr ? kOutSlot : kErrSlot);
}

constexpr const char* kCallRest = "\\__sbx_rest&&((1))\n";

std::string disk_line(StepRequest::Disk disk) {
  if (disk == StepRequest::Disk::Unchanged) return {};
  return disk == StepRequest::Disk::Full ? "\\__sbx_full&&((1))\n" : "\\__sbx_freed&&((1))\n";
}

// Of the three that drivers/shell.bash describes; an escaped newline leaves it open. A backslash
// keeps aliases away. The empty substring of $- makes the script's first line number 1. After
// `builtin`, && leaves `set -e` in force inside the script, and only stops its last status from
// ending the shell. The inner braces keep the streams in place for an EXIT trap.
std::string first_line(const StepRequest& request) {
  return R"({ { \builtin eval "\__sbx_begin )" + stream_paths(request) +
         (request.jobs_killed ? " 1" : "") + "${-:LINENO=0,0:0}\n$(<" +
         slot_path(request, kCodeSlot) +
         ")\";}<&40 >&40 2>&40&&((1));\\__sbx_end \"$?\"&&((1));} \\\n";
}

}  // namespace

Result<Kind> parse_kind(std::string_view name) {
  for (const Kind kind : {Kind::Shell, Kind::Python, Kind::JavaScript}) {
    if (name == name_of(kind)) return kind;
  }
  return invalid(quote(name) + R"( is not "python", "javascript" or "shell")");
}

const char* name_of(Kind kind) {
  if (kind == Kind::Shell) return "shell";
  return kind == Kind::Python ? "python" : "javascript";
}

std::vector<Frame> FrameReader::feed(std::string_view bytes) {
  std::vector<Frame> frames;
  while (!bytes.empty()) {
    if (!open_) {
      frame_ = {.type = static_cast<Frame::Type>(bytes.front())};
      open_ = bytes.front() != '\0';
      bytes.remove_prefix(1);
      continue;
    }
    const std::string_view piece = take_until(bytes, {"\0", 1});
    const std::uint64_t room = limit_ - std::min<std::uint64_t>(limit_, frame_.text.size());
    frame_.text += piece.substr(0, room);
    frame_.cut = frame_.cut || piece.size() > room;
    if (bytes.empty()) break;
    bytes.remove_prefix(1);
    open_ = false;
    frames.push_back(std::exchange(frame_, {}));
    // These two are bytes from bash, which hold no NUL and may hold anything else.
    Frame& whole = frames.back();
    if (whole.type != Frame::Type::Directory && whole.type != Frame::Type::Exports) {
      restore_nuls(whole.text);
    }
  }
  return frames;
}

std::string_view driver_source(Kind kind) {
  if (kind == Kind::Shell) return embedded::shell_driver();
  return kind == Kind::Python ? embedded::python_driver() : embedded::javascript_driver();
}

std::vector<std::string> driver_argv(Kind kind, const std::string& bash,
                                     const std::vector<std::string>& preload) {
  // Bash takes a socket on its stdin for a remote login, unless told not to.
  if (kind == Kind::Shell) return {bash, "--norc"};
  std::vector<std::string> argv;
  if (kind == Kind::Python) {
    argv = {"python3", "-c",
            "import sys\nsys.path[:]=filter(None,sys.path)\n"
            "with open(4,'rb') as f: c,*n=f.read().split(b'\\f')\n"
            "exec(compile(c,'<driver>','exec'),{'NOTEBOOK_SOURCES':n})"};
  } else {
    argv = {"node", "-e",
            "require('vm').runInThisContext(require('fs').readFileSync(4,'utf8'),'<driver>')"
            "(require,s=>import(s))",
            "--"};
  }
  argv.insert(argv.end(), preload.begin(), preload.end());
  return argv;
}

std::string encode_request(Kind kind, const StepRequest& request) {
  if (kind != Kind::Shell) {
    return (request.first ? "1 " : "0 ") + std::string{static_cast<char>(request.disk), ' '} +
           slot_path(request, kCodeSlot) + ' ' + stream_paths(request) + '\n';
  }
  return (request.first ? "" : kCallRest) + disk_line(request.disk) + first_line(request) +
         "\n\\__sbx_late&&((1))\n;\n";
}

std::map<std::string, std::string> parse_exports(std::string_view text) {
  std::map<std::string, std::string> entries;
  for (; !text.empty() && entries.size() < kMostExports; skip_declaration(text)) {
    if (!skip_prefix(text, "declare -")) continue;
    take_until(text, " \n");
    if (!skip_prefix(text, " ")) continue;
    const std::string name(take_until(text, "=\n"));
    if (name.empty()) continue;
    if (skip_prefix(text, "=\"")) {
      entries[name] = take_double_quoted(text);
    } else if (skip_prefix(text, "=$'")) {
      entries[name] = take_ansi_quoted(text);
    }
  }
  // Each bash works these out for itself.
  for (const char* name : {"SHLVL", "SHELLOPTS", "BASHOPTS", "_"}) entries.erase(name);
  return entries;
}

}  // namespace sbx::session
