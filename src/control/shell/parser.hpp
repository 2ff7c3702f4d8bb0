// Recursive descent over bash's grammar: commands in grammar.cpp, words in words.cpp.
//
// A fault moves the position to the end, so every loop ends by itself and no caller has to check.
#pragma once

#include "control/shell/script.hpp"

namespace sbx::control::shell {

class Parser {
 public:
  Parser(std::string_view text, Budget& budget, int depth)
      : text_(text), budget_(budget), depth_(depth) {}
  Script script();

 private:
  // One level of recursion, and one part of the budget.
  class Level {
   public:
    explicit Level(Parser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  struct Heredoc {
    std::string delimiter;
    bool strips_tabs;
    bool expands;
    std::shared_ptr<Word> body;
  };

  Node list();
  Node and_or();
  Node pipeline();
  Node command();
  bool compound(Node& node);
  void if_clause(Node& node);
  void for_clause(Node& node);
  void case_clause(Node& node);
  void test_clause(Node& node);
  void coprocess(Node& node);
  void function_body(Node& node);
  Node loop_body();
  void simple(Node& node);
  bool redirect(Node& node);
  void read_heredocs();
  std::string heredoc_body(const Heredoc& heredoc);

  Word word(bool may_assign = false);
  Word required_word();
  bool assigned_name(Word& word);
  void word_part(Word& word);
  void array(Word& word);
  void single_quoted(Word& word);
  void ansi_quoted(Word& word);
  void expanded_text(Word& word, bool in_quotes);
  void dollar(Word& word, bool in_quotes);
  void bracketed(Word& word, char open, char close);
  bool arithmetic(Word& word);
  void substitution(Word& word);
  void backquoted(Word& word, bool in_quotes);

  [[nodiscard]] bool done() const { return at_ >= text_.size(); }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  [[nodiscard]] std::string_view rest() const { return text_.substr(at_); }
  [[nodiscard]] bool at_word() const;
  [[nodiscard]] bool at_keyword(std::string_view keyword) const;
  [[nodiscard]] bool at_list_end() const;
  bool take(std::string_view token);
  bool take_keyword(std::string_view keyword);
  void expect(std::string_view token);
  void expect_keyword(std::string_view keyword);
  void skip_blanks();
  void skip_lines();
  void spend(std::size_t bytes);
  void fail(const std::string& problem);

  std::string_view text_;
  std::size_t at_ = 0;
  Budget& budget_;
  int depth_;
  std::vector<Heredoc> heredocs_;
  std::string fault_;
};

inline bool ends_word(char c) {
  return c == ' ' || c == '\t' || c == '\n' || c == ';' || c == '&' || c == '|' || c == '(' ||
         c == ')' || c == '<' || c == '>';
}
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool in_name(char c) {
  return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace sbx::control::shell
