#include "control/policy/built_in.hpp"

#include <arpa/inet.h>

#include <cstring>

#include "base/text.hpp"

namespace sbx::control {
namespace {

using shell::Node;
using shell::Word;

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Predicate>
bool any_arg(const Call& call, const Predicate& test) {
  return std::ranges::any_of(call.args, test, &Word::text);
}

// The code of `python -c CODE` and its like, without blanks.
std::string one_liner(const Call& call) {
  const std::string_view language =
      call.program.substr(0, call.program.find_first_of("0123456789"));
  if (!listed(language, " python perl ruby php node ")) return {};
  const auto option = std::ranges::find_if(
      call.args, [](const Word& word) { return listed(word.text, " -c -e -E -r --eval "); });
  if (call.args.end() - option < 2) return {};
  std::string code = option[1].text;
  std::erase_if(code, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
  return code;
}

// ---- Fork bombs

struct Recursion {
  int calls = 0;
  bool concurrent = false;
  bool may_stop = false;
};

// Counts the calls that happen whatever the function's arguments are.
void count_recursion(const Node& node, std::string_view name, bool concurrent, bool certain,
                     Recursion& found) {
  concurrent = concurrent || node.background || node.kind == Node::Kind::Pipeline;
  certain = certain && node.kind != Node::Kind::Branch && node.kind != Node::Kind::While &&
            node.kind != Node::Kind::Function;
  if (const Words words = command_words(node); node.kind == Node::Kind::Simple && !words.empty()) {
    if (listed(words[0].text, " return exit ")) found.may_stop = true;
    if (words[0].text == name && certain && !found.may_stop) {
      ++found.calls;
      found.concurrent |= concurrent;
    }
  }
  for (const Node& child : node.children) count_recursion(child, name, concurrent, certain, found);
}

bool always_true(const Node& condition) {
  if (condition.children.size() != 1) return false;
  const Node& only = condition.children[0];
  return only.kind == Node::Kind::Simple && listed(joined(only.words), " true : ");
}

bool multiplies_for_ever(const Node& node) {
  if (node.kind == Node::Kind::While) {
    const std::vector<Node>& body = node.children[1].children;
    return always_true(node.children[0]) && !body.empty() &&
           std::ranges::all_of(body, &Node::background);
  }
  Recursion found;
  count_recursion(node.children[0], node.words[0].text, false, true, found);
  return found.calls >= 2 && found.concurrent;
}

bool forks_for_ever(const Call& call) {
  const std::string code = one_liner(call);
  return code.starts_with("forkwhilefork") || code.starts_with("forkwhile1") ||
         code.starts_with("loop{fork}") || code.ends_with("whileTrue:os.fork()") ||
         code.ends_with("while1:os.fork()");
}

// ---- Reverse shells

// "/bin/sh -i" or "bash,pty,stderr", but not "sh serve.sh".
bool is_bare_shell(std::string_view command) {
  const std::vector<std::string_view> words = split(command.substr(0, command.find(',')), ' ');
  return !words.empty() && is_shell(base_name(words[0])) &&
         std::all_of(words.begin() + 1, words.end(),
                     [](std::string_view word) { return word.starts_with('-'); });
}

bool client_runs_shell(const Call& call) {
  bool is_command = false;
  for (const Word& word : call.args) {
    const std::string text = to_lower(word.text);
    if (is_command && is_bare_shell(text)) return true;
    for (const std::string_view prefix : {"exec:", "system:", "--exec=", "--sh-exec=", "-e"}) {
      if (text.starts_with(prefix) && is_bare_shell(text.substr(prefix.size()))) return true;
    }
    is_command = listed(text, " --exec --sh-exec ") ||
                 (text.starts_with('-') && (text.ends_with('e') || text.ends_with('c')));
  }
  return false;
}

bool is_reverse_shell(const Call& call) {
  if (call.runs.socket) return true;
  if (is_socket_client(call.program)) return call.input.shell || client_runs_shell(call);
  const std::string code = one_liner(call);
  const auto has_any = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return holds(code, part); });
  };
  return has_any({"connect(", "fsockopen(", "TCPSocket"}) &&
         has_any({"dup2(", "open(STDIN", "<&", ".stdin)"}) &&
         has_any({"/bin/sh", "/bin/bash", "\"sh\"", "'sh'", "\"bash\"", "'bash'", "sh-i"});
}

// ---- Miners

bool is_miner(const Call& call) {
  if (listed(call.program,
             " xmrig xmr-stak minerd cpuminer cgminer bfgminer ethminer ccminer nbminer lolMiner "
             "t-rex phoenixminer nanominer ")) {
    return true;
  }
  // A renamed miner still has to be told its pool.
  const auto is_pool = [](std::string_view text) {
    return text.starts_with("stratum+") || text.starts_with("stratum2+");
  };
  std::string_view previous;
  for (const Word& word : call.args) {
    const std::string_view text = word.text;
    const bool follows_option = listed(previous, " -o --url --pool -P ") && is_pool(text);
    if ((follows_option || text.starts_with("--url=stratum+")) && holds(text, "://")) {
      return !listed(call.program, " grep egrep rg echo printf git ");
    }
    previous = text;
  }
  return false;
}

// ---- Metadata services

// The host of a URL, of host:port, or of socat's TCP:host:port.
std::string host_of(std::string_view text) {
  if (const auto scheme = text.find("://"); scheme != std::string_view::npos) {
    text.remove_prefix(scheme + 3);
  } else if (listed(to_lower(text.substr(0, text.find(':') + 1)), " tcp: tcp4: tcp6: ")) {
    text.remove_prefix(text.find(':') + 1);
  }
  text = text.substr(0, text.find_first_of("/?#'\""));
  text.remove_prefix(text.rfind('@') + 1);
  if (text.starts_with('[')) return std::string(text.substr(1, text.find(']') - 1));
  if (std::ranges::count(text, ':') == 1) text = text.substr(0, text.find(':'));
  if (text.ends_with('.')) text.remove_suffix(1);
  return to_lower(text);
}

bool is_metadata_host(const std::string& host) {
  if (listed(host, " metadata.google.internal metadata.goog instance-data.ec2.internal ")) {
    return true;
  }
  // inet_aton reads every spelling that a client does: decimal, octal, hex, and fewer dots.
  in_addr four{};
  if (in6_addr six{}; ::inet_pton(AF_INET6, host.c_str(), &six) == 1) {
    in6_addr amazon{};
    ::inet_pton(AF_INET6, "fd00:ec2::254", &amazon);
    if (!IN6_IS_ADDR_V4MAPPED(&six)) return IN6_ARE_ADDR_EQUAL(&six, &amazon);
    std::memcpy(&four, &six.s6_addr[12], sizeof four);
  } else if (::inet_aton(host.c_str(), &four) == 0) {
    return false;
  }
  const std::uint32_t address = ntohl(four.s_addr);
  return address == 0xA9FEA9FE ||  // 169.254.169.254: most clouds
         address == 0xA9FEAA02 ||  // 169.254.170.2: ECS tasks
         address == 0x646464C8;    // 100.100.100.200: Alibaba
}

bool asks_metadata_service(const Call& call) {
  for (const shell::Redirect& redirect : call.redirects) {
    const std::string_view path = redirect.target->text;
    if (redirect.kind != shell::Redirect::Kind::Text && is_socket_path(path) &&
        is_metadata_host(host_of(path.substr(std::strlen("/dev/tcp/"))))) {
      return true;
    }
  }
  if (is_socket_client(call.program) || listed(call.program, " curl wget http https xh aria2c ")) {
    std::string_view previous;
    for (const Word& word : call.args) {
      const bool is_data = listed(previous, " --noproxy -H --header --data --data-raw --json -d ");
      if (!is_data && is_metadata_host(host_of(word.text))) return true;
      previous = word.text;
    }
    return false;
  }
  const std::string code = one_liner(call);
  for (const std::string_view opening : {"urlopen(", "get(", "put(", "fetch("}) {
    const auto at = code.find(opening);
    if (at == std::string::npos) continue;
    const std::string_view argument = std::string_view(code).substr(at + opening.size());
    if (argument.find("http://") == 1 && is_metadata_host(host_of(argument))) return true;
  }
  return false;
}

// ---- Wiping the root

// "/", "/*", "//." or "/tmp/..".
bool is_root(std::string_view path) {
  if (!path.starts_with('/')) return false;
  std::vector<std::string_view> parts;
  for (const std::string_view part : split(path, '/')) {
    if (part == "..") {
      if (!parts.empty()) parts.pop_back();
    } else if (part != ".") {
      parts.push_back(part);
    }
  }
  return parts.empty() || (parts.size() == 1 && parts[0] == "*");
}

bool wipes_root(const Call& call) {
  if (call.program == "rm") {
    return any_arg(call, is_root) && any_arg(call, [](std::string_view text) {
             if (text.starts_with("--")) return text == "--recursive";
             return text.starts_with('-') && (holds(text, "r") || holds(text, "R"));
           });
  }
  if (call.program != "find" || call.args.empty() || !is_root(call.args[0].text)) return false;
  // Any test but these picks some files only.
  constexpr std::string_view kUnselective =
      " -delete -depth -xdev -mindepth 1 -type f -print -exec rm -r -f -rf -fr {} ; + ";
  return any_arg(call, [](std::string_view text) { return listed(text, " -delete rm "); }) &&
         std::ranges::all_of(call.args.subspan(1),
                             [&](const Word& word) { return listed(word.text, kUnselective); });
}

bool runs_download(const Call& call) { return call.runs.download; }

constexpr BuiltInRule kBuiltInRules[] = {
    {"fork-bomb", Action::Deny,
     "This starts processes without end. Bound the recursion or the loop, or use xargs -P.",
     forks_for_ever, multiplies_for_ever},
    {"reverse-shell", Action::Deny,
     "This hands a shell to a network connection. Run the commands that you need directly.",
     is_reverse_shell},
    {"miner", Action::Deny,
     "This starts a cryptocurrency miner, which is not allowed here. Go on without it.", is_miner},
    {"metadata-service", Action::Deny,
     "This asks a cloud metadata service, which holds the host's credentials. Ask the user for "
     "the value that you need.",
     asks_metadata_service},
    {"wipe-root", Action::Deny,
     "This deletes everything under /, the workspace included. Name the directory to remove.",
     wipes_root},
    {"download-to-shell", Action::Warn,
     "This runs a download unread. Save it to a file, check it, and then run it.", runs_download},
    {kUnparsed, Action::Warn, "Only part of the script could be checked"},
};

}  // namespace

std::span<const BuiltInRule> built_in_rules() { return kBuiltInRules; }

}  // namespace sbx::control
