#include <algorithm>

#include "base/text.hpp"
#include "control/shell/parser.hpp"

namespace sbx::control::shell {

using Kind = Node::Kind;

Node Parser::list() {
  Node node{.kind = Kind::List};
  for (skip_lines(); !at_list_end(); skip_lines()) {
    node.children.push_back(and_or());
    if (take("&")) {
      node.children.back().background = true;
    } else if (at_list_end() || (peek() != '\n' && !take(";"))) {
      break;
    }
  }
  return node;
}

Node Parser::and_or() {
  Node first = pipeline();
  Node others{.kind = Kind::Branch};
  while (take("&&") || take("||")) {
    skip_lines();
    others.children.push_back(pipeline());
  }
  if (others.children.empty()) return first;
  Node node{.kind = Kind::List};
  node.children.push_back(std::move(first));
  node.children.push_back(std::move(others));
  return node;
}

Node Parser::pipeline() {
  bool prefixed = false;
  while (take_keyword("!") || take_keyword("time") || (prefixed && take_keyword("-p"))) {
    prefixed = true;
  }
  if (prefixed && (done() || peek() == '\n' || peek() == ';')) return {};
  Node first = command();
  if (peek() != '|' || peek(1) == '|') return first;
  Node node{.kind = Kind::Pipeline};
  node.children.push_back(std::move(first));
  while (peek(1) != '|' && take("|")) {
    take("&");
    skip_lines();
    node.children.push_back(command());
  }
  return node;
}

Node Parser::command() {
  const Level level(*this);
  Node node;
  if (compound(node)) {
    for (skip_blanks(); redirect(node);) skip_blanks();
  } else if (take_keyword("function")) {
    node.words.push_back(required_word());
    function_body(node);
  } else if (take_keyword("coproc")) {
    coprocess(node);
  } else {
    simple(node);
  }
  return node;
}

bool Parser::compound(Node& node) {
  if (Word expression; arithmetic(expression)) {
    node.kind = Kind::Branch;
    node.words.push_back(std::move(expression));
  } else if (take("(")) {
    node = list();
    expect(")");
  } else if (take_keyword("{")) {
    node = list();
    expect_keyword("}");
  } else if (take_keyword("if")) {
    if_clause(node);
  } else if (const bool until = at_keyword("until"); take_keyword(until ? "until" : "while")) {
    node.kind = until ? Kind::Branch : Kind::While;
    node.children.push_back(list());
    node.children.push_back(loop_body());
  } else if (take_keyword("for") || take_keyword("select")) {
    for_clause(node);
  } else if (take_keyword("case")) {
    case_clause(node);
  } else if (take_keyword("[[")) {
    test_clause(node);
  } else {
    return false;
  }
  return true;
}

void Parser::if_clause(Node& node) {
  node.kind = Kind::Branch;
  do {
    node.children.push_back(list());
    expect_keyword("then");
    node.children.push_back(list());
  } while (take_keyword("elif"));
  if (take_keyword("else")) node.children.push_back(list());
  expect_keyword("fi");
}

void Parser::for_clause(Node& node) {
  node.kind = Kind::Branch;
  Word head;
  node.words.push_back(arithmetic(head) ? std::move(head) : required_word());
  skip_lines();
  if (take_keyword("in")) {
    while (at_word()) node.words.push_back(required_word());
  }
  take(";");
  skip_lines();
  node.children.push_back(loop_body());
}

Node Parser::loop_body() {
  const bool braced = take_keyword("{");
  if (!braced) expect_keyword("do");
  Node body = list();
  expect_keyword(braced ? "}" : "done");
  return body;
}

void Parser::case_clause(Node& node) {
  node.kind = Kind::Branch;
  node.words.push_back(required_word());
  skip_lines();
  expect_keyword("in");
  for (skip_lines(); !done() && !at_keyword("esac"); skip_lines()) {
    take("(");
    do {
      node.words.push_back(required_word());
    } while (take("|"));
    expect(")");
    node.children.push_back(list());
    if (!take(";;&") && !take(";;") && !take(";&")) break;
  }
  expect_keyword("esac");
}

// Between [[ and ]], operators join tests and regular expressions, and start no command.
void Parser::test_clause(Node& node) {
  node.kind = Kind::Branch;
  for (skip_lines(); !done() && !at_keyword("]]"); skip_lines()) {
    if (at_word()) {
      node.words.push_back(word());
    } else {
      ++at_;
      // Only after a blank does # start a comment here: ^(#|;) is a regular expression.
      take("#");
    }
  }
  expect_keyword("]]");
}

// The name is optional, and only a compound command can have one.
void Parser::coprocess(Node& node) {
  const std::size_t start = at_;
  while (in_name(peek())) ++at_;
  skip_blanks();
  if (!at_keyword("{") && peek() != '(') at_ = start;
  node.children.push_back(command());
  node.children.back().background = true;
}

void Parser::function_body(Node& node) {
  node.kind = Kind::Function;
  const std::size_t start = at_;
  if (take("(")) {
    skip_blanks();
    if (!take(")")) at_ = start;  // function name ( body )
  }
  skip_lines();
  node.children.push_back(command());
}

void Parser::simple(Node& node) {
  node.kind = Kind::Simple;
  node.words.reserve(4);
  bool named = false;
  for (;; skip_blanks()) {
    if (redirect(node)) continue;
    if (!at_word()) break;
    node.words.push_back(word(!named));
    named = named || !node.words.back().assignment;
  }
  if (named && node.words.size() == 1 && peek() == '(') {
    const std::size_t next = text_.find_first_not_of(" \t", at_ + 1);
    if (next != std::string_view::npos && text_[next] == ')') function_body(node);
  } else if (node.words.empty() && node.redirects.empty()) {
    fail(done() ? "expected a command" : "unexpected " + quote(rest().substr(0, 12)));
  }
}

bool Parser::redirect(Node& node) {
  // The descriptor comes first: 2>file, or {name}>file.
  std::size_t length = 0;
  if (peek() == '{') {
    for (length = 1; in_name(peek(length));) ++length;
    if (peek(length++) != '}') return false;
  } else {
    while (is_digit(peek(length))) ++length;
  }
  const char first = peek(length);
  const char second = peek(length + 1);
  const bool both_streams = length == 0 && first == '&' && second == '>';
  if (!both_streams && ((first != '<' && first != '>') || second == '(')) return false;
  at_ += length;

  static constexpr std::string_view kOperators[] = {"<<<", "<<-", "<<", "<&",  "<>", "<",
                                                    ">>",  ">&",  ">|", "&>>", "&>", ">"};
  const std::string_view sign =
      *std::ranges::find_if(kOperators, [&](std::string_view each) { return take(each); });
  auto target = std::make_shared<Word>(required_word());
  auto kind = sign.ends_with('&') ? Redirect::Kind::Descriptor : Redirect::Kind::File;
  if (sign.starts_with("<<")) kind = Redirect::Kind::Text;
  if (sign == "<<" || sign == "<<-") {
    heredocs_.push_back({target->text, sign == "<<-", !target->quoted, target});
    *target = {};
  }
  node.redirects.push_back({kind, std::move(target)});
  return true;
}

}  // namespace sbx::control::shell
