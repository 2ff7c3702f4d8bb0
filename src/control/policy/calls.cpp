#include "control/policy/calls.hpp"

#include "control/policy/wrappers.hpp"

namespace sbx::control {
namespace {

using shell::Node;
using shell::Redirect;

// What passes between commands.
struct Stream {
  Origin origin;
  // All of it, where the script spells it out: a heredoc, or what echo prints.
  std::shared_ptr<const std::string> text;
};

class Walker {
 public:
  explicit Walker(CallVisitor& visitor) : visitor_(visitor) {}

  Stream script(std::string_view text, const Stream& input, int depth) {
    const shell::Script parsed = shell::parse(text, budget_, depth);
    if (!parsed.fault.empty()) visitor_.fault(parsed.fault);
    return walk(parsed.root, input, depth);
  }

  // Each returns what the command writes. A list's text is put together only if it is `piped`.
  Stream walk(const Node& node, Stream input, int depth, bool piped = false) {
    Origin arguments;
    for (const shell::Word& word : node.words) arguments |= expand(word, depth);
    for (const Redirect& redirect : node.redirects) apply(redirect, input, depth);

    if (node.kind == Node::Kind::Simple) {
      return call(command_words(node), {node.redirects, arguments}, input, depth);
    }
    if (!node.redirects.empty()) visitor_.call({.redirects = node.redirects});
    if (node.kind == Node::Kind::Function || node.kind == Node::Kind::While) {
      visitor_.structure(node);
    }
    return node.kind == Node::Kind::Pipeline ? pipeline(node, std::move(input), depth, piped)
                                             : list(node, input, depth, piped);
  }

 private:
  // What a command and the ones that it wraps have in common.
  struct Setting {
    std::span<const Redirect> redirects;
    Origin arguments;  // of the substitutions among its words
  };

  Stream pipeline(const Node& node, Stream passing, int depth, bool piped) {
    Origin origin;
    for (const Node& child : node.children) {
      passing = walk(child, passing, depth + 1, piped || &child != &node.children.back());
      origin |= passing.origin;
    }
    return {origin, passing.text};
  }

  Stream list(const Node& node, const Stream& input, int depth, bool piped) {
    Origin origin;
    std::string text;
    for (const Node& child : node.children) {
      const Stream written = walk(child, input, depth + 1, piped);
      origin |= written.origin;
      if (!piped || !written.text) continue;
      if (written.text->size() > joinable_) {
        visitor_.fault("it pipes too much text");
      } else {
        joinable_ -= written.text->size();
        text += *written.text;
      }
    }
    if (text.empty()) return {origin};
    return {origin, std::make_shared<const std::string>(std::move(text))};
  }

  Origin expand(const shell::Word& word, int depth) {
    Origin origin;
    for (const Node& node : word.substitutions) origin |= walk(node, {}, depth + 1).origin;
    return origin;
  }

  void apply(const Redirect& redirect, Stream& input, int depth) {
    const std::string& target = redirect.target->text;
    input.origin |= expand(*redirect.target, depth);
    if (redirect.kind == Redirect::Kind::Text) {
      input.text = {redirect.target, &target};
    } else if (is_socket_path(target)) {
      input.origin.socket = opened_socket_ = true;
    } else if (redirect.kind == Redirect::Kind::Descriptor && !listed(target, " 0 1 2 - ")) {
      input.origin.socket |= opened_socket_;
    }
  }

  // Wrappers show the same words to the rules again, so those count against the budget too.
  bool affordable(Words words, int depth) {
    std::size_t bytes = 0;
    for (const shell::Word& word : words) bytes += word.text.size() + 16;
    if (depth <= shell::Budget::kDepth && bytes <= budget_.bytes) {
      budget_.bytes -= bytes;
      return true;
    }
    visitor_.fault("it wraps too many commands in one another");
    return false;
  }

  Stream call(Words words, const Setting& setting, const Stream& input, int depth) {
    if (words.empty()) {
      visitor_.call({.redirects = setting.redirects});
      return {};
    }
    const std::string_view program = base_name(words[0].text);
    const Words args = words.subspan(1);
    const Wrapped wrapped = unwrap(program, args);

    Origin runs = wrapped.obeys_input ? input.origin : Origin{};
    const Words code = wrapped.script.empty() ? wrapped.file : wrapped.script;
    if (!code.empty() && code[0].text.starts_with("$()")) runs |= setting.arguments;
    visitor_.call({program, args, setting.redirects, input.origin, runs});

    Stream output{input.origin, printed(program, args, input)};
    output.origin |= {.download = listed(program, " curl wget "),
                      .socket = is_socket_client(program),
                      .shell = wrapped.obeys_input && !input.text};
    for (const Words command : wrapped.commands) {
      if (!affordable(command, depth)) break;
      output.origin |= call(command, setting, input, depth + 1).origin;
    }
    if (!wrapped.script.empty()) {
      const std::string text = joined(wrapped.script).substr(wrapped.script_offset);
      output.origin |= script(text, input, depth + 1).origin;
    } else if (wrapped.obeys_input && input.text) {
      output.origin |= script(*input.text, {}, depth + 1).origin;
    }
    return output;
  }

  static std::shared_ptr<const std::string> printed(std::string_view program, Words args,
                                                    const Stream& input) {
    if (program == "tee" || (program == "cat" && args.empty())) return input.text;
    if (program != "echo" && program != "printf") return nullptr;
    const std::string_view first = args.empty() ? std::string_view() : args[0].text;
    if (listed(first, " -n -e -ne -en %s %s\\n ")) args = args.subspan(1);
    std::string text = joined(args);
    if (program == "echo" ? !listed(first, " -n -ne -en ") : first == "%s\\n") text += '\n';
    for (auto at = text.find("\\n"); at != std::string::npos; at = text.find("\\n", at)) {
      text.replace(at, 2, " \n");
    }
    return std::make_shared<const std::string>(std::move(text));
  }

  CallVisitor& visitor_;
  shell::Budget budget_;
  std::size_t joinable_ = shell::Budget::kBytes;  // `cat` can double a text at each turn
  bool opened_socket_ = false;
};

}  // namespace

void visit_script(std::string_view script, CallVisitor& visitor) {
  Walker(visitor).script(script, {}, 0);
}

void visit_argv(const std::vector<std::string>& argv, CallVisitor& visitor) {
  Node node{.kind = Node::Kind::Simple};
  node.words.reserve(argv.size());
  for (const std::string& argument : argv) node.words.push_back({.text = argument});
  Walker(visitor).walk(node, {}, 0);
}

std::string joined(Words words) {
  std::string text;
  for (const shell::Word& word : words) text.append(word.text).push_back(' ');
  if (!text.empty()) text.pop_back();
  return text;
}

Words command_words(const shell::Node& node) {
  return {std::ranges::find(node.words, false, &shell::Word::assignment), node.words.end()};
}

}  // namespace sbx::control
