#include "control/shell/parser.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sbx::control::shell {

Script parse(std::string_view text, Budget& budget, int depth) {
  return Parser(text, budget, depth).script();
}

Script Parser::script() {
  spend(text_.size());
  Node root = list();
  if (!done()) fail("unexpected " + quote(rest().substr(0, 12)));
  return {std::move(root), std::move(fault_)};
}

Parser::Level::Level(Parser& parser) : parser_(parser) {
  if (++parser.depth_ > Budget::kDepth) parser.fail("it is nested too deeply");
  if (parser.budget_.parts == 0) {
    parser.fail("it has too many words");
  } else {
    --parser.budget_.parts;
  }
}

void Parser::spend(std::size_t bytes) {
  if (bytes > budget_.bytes) fail("it is too long");
  budget_.bytes -= std::min(bytes, budget_.bytes);
}

void Parser::fail(const std::string& problem) {
  if (fault_.empty()) {
    const std::string_view before = text_.substr(0, at_);
    fault_ = "line " + std::to_string(1 + std::ranges::count(before, '\n')) + ": " + problem;
  }
  at_ = text_.size();
}

bool Parser::at_word() const {
  if (peek() == '<' || peek() == '>') return peek(1) == '(';
  return !done() && !ends_word(peek());
}

bool Parser::at_keyword(std::string_view keyword) const {
  return peek() == keyword[0] && rest().starts_with(keyword) &&
         (rest().size() == keyword.size() || ends_word(peek(keyword.size())));
}

bool Parser::at_list_end() const {
  if (done() || peek() == ')' || rest().starts_with(";;") || rest().starts_with(";&")) return true;
  static constexpr std::string_view kClosers[] = {"then", "elif", "else", "fi",
                                                  "do",   "done", "esac", "}"};
  return std::ranges::any_of(kClosers, [&](std::string_view closer) { return at_keyword(closer); });
}

bool Parser::take(std::string_view token) {
  if (peek() != token[0] || !rest().starts_with(token)) return false;
  at_ += token.size();
  return true;
}

bool Parser::take_keyword(std::string_view keyword) {
  if (!at_keyword(keyword)) return false;
  at_ += keyword.size();
  skip_blanks();
  return true;
}

void Parser::expect(std::string_view token) {
  if (!take(token)) fail("expected " + quote(token));
}

void Parser::expect_keyword(std::string_view keyword) {
  if (!take_keyword(keyword)) fail("expected " + quote(keyword));
}

// Also a comment, up to its newline.
void Parser::skip_blanks() {
  while (take(" ") || take("\t") || take("\\\n")) {
  }
  if (peek() == '#') at_ = std::min(text_.find('\n', at_), text_.size());
}

void Parser::skip_lines() {
  for (skip_blanks(); take("\n"); skip_blanks()) read_heredocs();
}

void Parser::read_heredocs() {
  for (const Heredoc& heredoc : heredocs_) {
    std::string body = heredoc_body(heredoc);
    if (!heredoc.expands) {
      heredoc.body->text = std::move(body);
      continue;
    }
    Parser inner(body, budget_, depth_ + 1);
    inner.spend(body.size());
    inner.expanded_text(*heredoc.body, false);
    // Bash fails that one command and goes on, so the rest is still worth reading.
    if (fault_.empty() && !inner.fault_.empty()) fault_ = "in a heredoc, " + inner.fault_;
  }
  heredocs_.clear();
}

// As in bash, the end of the text also ends a heredoc.
std::string Parser::heredoc_body(const Heredoc& heredoc) {
  std::string body;
  while (!done()) {
    while (heredoc.strips_tabs && take("\t")) {
    }
    const std::string_view line = rest().substr(0, rest().find('\n'));
    at_ = std::min(at_ + line.size() + 1, text_.size());
    if (line == heredoc.delimiter) break;
    body.append(line).push_back('\n');
  }
  return body;
}

}  // namespace sbx::control::shell
