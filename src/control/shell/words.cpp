#include <algorithm>
#include <charconv>
#include <utility>

#include "control/shell/parser.hpp"

namespace sbx::control::shell {
namespace {

bool among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

}  // namespace

Word Parser::required_word() {
  skip_blanks();
  if (!at_word()) fail("expected a word");
  Word found = word();
  skip_blanks();
  return found;
}

Word Parser::word(bool may_assign) {
  const Level level(*this);
  Word found;
  found.assignment = may_assign && assigned_name(found);
  while (!done()) {
    if (peek() == '(' && found.text.ends_with('=')) {
      array(found);
    } else if (among(peek(), "@?*+!") && peek(1) == '(' && peek(2) != ')') {
      found.text += text_[at_++];  // an extended pattern: !(a|b)
      bracketed(found, '(', ')');
    } else if (!at_word()) {
      break;
    } else if (take("<(") || take(">(")) {
      substitution(found);
    } else {
      word_part(found);
    }
  }
  return found;
}

// Takes NAME or NAME[index], and says whether = or += follows.
bool Parser::assigned_name(Word& found) {
  if (is_digit(peek())) return false;
  while (in_name(peek())) found.text += text_[at_++];
  if (found.text.empty()) return false;
  if (peek() == '[') bracketed(found, '[', ']');
  return peek() == '=' || (peek() == '+' && peek(1) == '=');
}

// One character, or all that it opens.
void Parser::word_part(Word& found) {
  const char c = text_[at_++];
  if (c == '\\' && !done()) {
    if (take("\n")) return;
    found.quoted = true;
    found.text += text_[at_++];
  } else if (c == '\'') {
    single_quoted(found);
  } else if (c == '"') {
    expanded_text(found, true);
  } else if (c == '$') {
    dollar(found, false);
  } else if (c == '`') {
    backquoted(found, false);
  } else {
    found.text += c;
  }
}

void Parser::array(Word& found) {
  expect("(");
  for (skip_lines(); at_word(); skip_lines()) {
    for (Node& node : word().substitutions) found.substitutions.push_back(std::move(node));
  }
  expect(")");
  found.text += "()";
}

void Parser::single_quoted(Word& found) {
  const std::size_t end = text_.find('\'', at_);
  if (end == std::string_view::npos) return fail("a ' is never closed");
  found.quoted = true;
  found.text += text_.substr(at_, end - at_);
  at_ = end + 1;
}

// $'...'. Only escapes that stand for ASCII can change which program is meant.
void Parser::ansi_quoted(Word& found) {
  static constexpr std::string_view kLetters = "abeEfnrtv\\'\"?";
  static constexpr std::string_view kMeanings = "\a\b\033\033\f\n\r\t\v\\'\"?";
  found.quoted = true;
  while (!done() && peek() != '\'') {
    if (!take("\\")) {
      found.text += text_[at_++];
    } else if (among(peek(), kLetters)) {
      found.text += kMeanings[kLetters.find(text_[at_++])];
    } else {
      const std::size_t width = take("x") ? 2 : take("u") ? 4 : take("U") ? 8 : 3;
      const std::string_view digits = rest().substr(0, width);
      unsigned code = '\\';
      const auto read = std::from_chars(digits.begin(), digits.end(), code, width == 3 ? 8 : 16);
      at_ += static_cast<std::size_t>(read.ptr - digits.begin());
      found.text += code < 0x80 ? static_cast<char>(code) : '?';
    }
  }
  expect("'");
}

// The inside of double quotes, or the body of a heredoc.
void Parser::expanded_text(Word& found, bool in_quotes) {
  found.quoted = true;
  while (!done()) {
    const char c = text_[at_++];
    if (c == '"' && in_quotes) return;
    if (c == '\\' && among(peek(), in_quotes ? "$`\\\n\"" : "$`\\\n")) {
      if (!take("\n")) found.text += text_[at_++];
    } else if (c == '$') {
      dollar(found, true);
    } else if (c == '`') {
      backquoted(found, in_quotes);
    } else {
      found.text += c;
    }
  }
  if (in_quotes) fail("a \" is never closed");
}

void Parser::dollar(Word& found, bool in_quotes) {
  if (arithmetic(found)) return;
  if (take("(")) return substitution(found);
  if (!in_quotes && take("'")) return ansi_quoted(found);
  if (!in_quotes && take("\"")) return expanded_text(found, true);
  found.text += '$';
  if (peek() == '{') {
    bracketed(found, '{', '}');
  } else if (peek() == '[') {
    bracketed(found, '[', ']');
  } else if (among(peek(), "$#?*@!")) {
    found.text += text_[at_++];
  }
}

// From `open` to its `close`, where blanks and operators are plain text.
void Parser::bracketed(Word& found, char open, char close) {
  const Level level(*this);
  if (done()) return;
  found.text += text_[at_++];
  for (std::size_t unclosed = 1; unclosed > 0; word_part(found)) {
    if (done()) return fail(std::string("a ") + open + " is never closed");
    // Bash ends ${x:-{} at the first brace.
    if (peek() == open && open != '{') ++unclosed;
    if (peek() == close) --unclosed;
  }
}

// ((1 + 2)) is arithmetic but ((a); b) is two subshells: only the closing pair tells them apart.
bool Parser::arithmetic(Word& found) {
  if (peek() != '(' || peek(1) != '(') return false;
  std::size_t ahead = 2;
  for (std::size_t unclosed = 1; unclosed > 0 && at_ + ahead < text_.size(); ++ahead) {
    if (peek(ahead) == '(') ++unclosed;
    if (peek(ahead) == ')') --unclosed;
  }
  const bool closed_twice = peek(ahead) == ')';
  spend(ahead);
  if (!closed_twice) return false;
  const std::size_t length = found.text.size();
  bracketed(found, '(', ')');
  found.text.resize(length);
  found.text += "$()";
  return true;
}

void Parser::substitution(Word& found) {
  // The heredocs of the line outside start after that line, not at a newline in here.
  std::vector<Heredoc> outside = std::exchange(heredocs_, {});
  found.substitutions.push_back(list());
  expect(")");
  for (Heredoc& unread : heredocs_) outside.push_back(std::move(unread));
  heredocs_ = std::move(outside);
  found.text += "$()";
}

void Parser::backquoted(Word& found, bool in_quotes) {
  std::string inside;
  while (!done() && peek() != '`') {
    if (peek() == '\\' && among(peek(1), in_quotes ? "$`\\\"" : "$`\\")) ++at_;
    inside += text_[at_++];
  }
  if (!take("`")) return fail("a ` is never closed");
  const Level level(*this);
  Script inner = parse(inside, budget_, depth_);
  // Bash reads this text only when it gets here, and goes on after an error in it.
  if (fault_.empty() && !inner.fault.empty()) fault_ = "between backquotes, " + inner.fault;
  found.substitutions.push_back(std::move(inner.root));
  found.text += "$()";
}

}  // namespace sbx::control::shell
