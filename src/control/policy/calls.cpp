#include "control/policy/calls.hpp"

#include "control/policy/wrappers.hpp"

namespace sbx::control {
namespace {

using shell::Node;
using shell::Redirect;

using Text = std::shared_ptr<const std::string>;

// What passes between commands.
struct Stream {
  Origin origin;
  // What its last writer writes, where the script spells that out: a heredoc, or what echo prints.
  Text text;
  // The same of the writers before, a line each. Apart, so that a guess here cannot hide `text`.
  Text earlier;
  bool diverted = false;  // `text` may go to a file instead
};

bool diverts(const Node& node) {
  return std::ranges::any_of(
      node.redirects, [](const Redirect& each) { return each.kind != Redirect::Kind::Text; });
}

class Walker {
 public:
  explicit Walker(CallVisitor& visitor) : visitor_(visitor) {}

  Stream script(std::string_view text, const Stream& input, int depth) {
    const shell::Script parsed = shell::parse(text, budget_, depth);
    if (!parsed.fault.empty()) visitor_.fault(parsed.fault);
    return walk(parsed.root, input, depth);
  }

  // Each returns what the command writes. Its `earlier` is gathered only if it is `piped`.
  Stream walk(const Node& node, Stream input, int depth, bool piped = false) {
    Origin arguments;
    for (const shell::Word& word : node.words) arguments |= expand(word, depth);
    for (const Redirect& redirect : node.redirects) apply(redirect, input, depth);

    Stream output = node.kind == Node::Kind::Simple
                        ? call(command_words(node), {node.redirects, arguments}, input, depth)
                        : compound(node, std::move(input), depth, piped);
    if (diverts(node)) return {output.origin, output.text, nullptr, true};
    return output;
  }

 private:
  // What a command and the ones that it wraps have in common.
  struct Setting {
    std::span<const Redirect> redirects;
    Origin arguments;  // of the substitutions among its words
  };

  Stream compound(const Node& node, Stream input, int depth, bool piped) {
    if (!node.redirects.empty()) visitor_.call({.redirects = node.redirects});
    if (node.kind == Node::Kind::Function || node.kind == Node::Kind::While) {
      visitor_.structure(node);
    }
    return node.kind == Node::Kind::Pipeline ? pipeline(node, std::move(input), depth, piped)
                                             : list(node, input, depth, piped);
  }

  Stream pipeline(const Node& node, Stream passing, int depth, bool piped) {
    Origin origin;
    for (const Node& child : node.children) {
      passing = walk(child, passing, depth + 1, piped || &child != &node.children.back());
      origin |= passing.origin;
    }
    passing.origin = origin;
    return passing;
  }

  Stream list(const Node& node, const Stream& input, int depth, bool piped) {
    Origin origin;
    Stream last;
    std::string earlier;
    for (const Node& child : node.children) {
      if (piped && !last.diverted) gather(last.text, earlier);
      last = walk(child, input, depth + 1, piped);
      origin |= last.origin;
      gather(last.earlier, earlier);
    }
    last.origin = origin;
    last.earlier = earlier.empty() ? nullptr : std::make_shared<std::string>(std::move(earlier));
    return last;
  }

  void gather(const Text& text, std::string& into) {
    if (!text) return;
    if (text->size() >= gatherable_) return visitor_.fault("it pipes too much text");
    gatherable_ -= text->size() + 1;
    into.append(*text).push_back('\n');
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
      input.earlier = nullptr;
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

    const bool copies = program == "tee" || (program == "cat" && args.empty());
    Stream output = copies ? input : Stream{input.origin, printed(program, args)};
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
    } else if (wrapped.obeys_input) {
      for (const Text& text : {input.text, input.earlier}) {
        if (text) output.origin |= script(*text, {}, depth + 1).origin;
      }
    }
    return output;
  }

  static Text printed(std::string_view program, Words args) {
    if (program != "echo" && program != "printf") return nullptr;
    if (!args.empty() && listed(args[0].text, " -n -e -ne -en %s %s\\n ")) args = args.subspan(1);
    std::string text = joined(args);
    for (auto at = text.find("\\n"); at != std::string::npos; at = text.find("\\n", at)) {
      text.replace(at, 2, " \n");
    }
    return std::make_shared<const std::string>(std::move(text));
  }

  CallVisitor& visitor_;
  shell::Budget budget_;
  std::size_t gatherable_ = shell::Budget::kBytes;  // `cat` can double a text at each turn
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
