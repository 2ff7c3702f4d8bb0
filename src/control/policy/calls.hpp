// The programs that a script would start, seen through quotes, wrappers and nested shells.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "control/shell/script.hpp"

namespace sbx::control {

using Words = std::span<const shell::Word>;

// Where text comes from, as far as the rules care.
struct Origin {
  bool download = false;  // curl, wget
  bool socket = false;    // nc, telnet, /dev/tcp
  bool shell = false;     // a shell that takes its commands from its input

  Origin& operator|=(const Origin& other) {
    download |= other.download;
    socket |= other.socket;
    shell |= other.shell;
    return *this;
  }
};

struct Call {
  std::string_view program;  // without its directory
  Words args;
  std::span<const shell::Redirect> redirects;
  Origin input;  // of its stdin
  Origin runs;   // of text that it runs as shell code
};

class CallVisitor {
 public:
  virtual ~CallVisitor() = default;
  // For `sudo rm x`, both sudo and rm.
  virtual void call(const Call& call) = 0;
  // A function's definition, or a while loop.
  virtual void structure(const shell::Node& node) = 0;
  virtual void fault(const std::string& problem) = 0;
};

void visit_script(std::string_view script, CallVisitor& visitor);
void visit_argv(const std::vector<std::string>& argv, CallVisitor& visitor);

// Whether `word` is in `list`, whose entries each have a space on both sides: " a b c ".
inline bool listed(std::string_view word, std::string_view list) {
  if (word.empty() || word.size() >= list.size()) return false;
  for (auto at = list.find(word, 1); at != std::string_view::npos; at = list.find(word, at + 1)) {
    if (list[at - 1] == ' ' && list.find(' ', at) == at + word.size()) return true;
  }
  return false;
}

inline bool is_shell(std::string_view program) {
  return listed(program, " sh bash dash ash ksh mksh zsh rbash ");
}
inline bool is_socket_client(std::string_view program) {
  return listed(program, " nc ncat netcat nc.traditional nc.openbsd socat telnet ");
}
inline bool is_socket_path(std::string_view path) {
  return path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/");
}
inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// The words' texts, with a space between.
std::string joined(Words words);
// A simple command's words, less its leading assignments.
Words command_words(const shell::Node& node);

}  // namespace sbx::control
