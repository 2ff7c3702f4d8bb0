// A bash script as a tree: just enough of it to tell which programs it would start, and with what.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sbx::control::shell {

struct Node;

struct Word {
  // Without its quotes. A parameter stays as written, and a substitution becomes "$()".
  std::string text;
  bool quoted = false;
  bool assignment = false;  // NAME=value, before the program
  std::vector<Node> substitutions;
};

struct Redirect {
  enum class Kind : std::uint8_t {
    File,
    Descriptor,  // <& and >&, whose target may be a file after all
    Text,        // a heredoc or a here-string; the target is its body
  };
  Kind kind = Kind::File;
  // Shared with the parser, since a heredoc's body comes after the rest of its line.
  std::shared_ptr<Word> target;
};

struct Node {
  enum class Kind : std::uint8_t {
    Simple,    // `words` are its assignments, program and arguments
    List,      // each child runs: a script, { } or ( )
    Pipeline,  // two or more children
    Branch,    // some children run: if, case, for, [[ ]], && and ||; `words` are only expanded
    While,     // a condition and a body
    Function,  // its name as a word, and its body
  };
  Kind kind = Kind::List;
  bool background = false;
  std::vector<Word> words;
  std::vector<Redirect> redirects;
  std::vector<Node> children;
};

// What parsing may still spend. A script and the scripts inside it share one.
struct Budget {
  static constexpr std::size_t kBytes = std::size_t{16} << 20;
  static constexpr std::size_t kParts = 200'000;
  static constexpr int kDepth = 64;

  std::size_t bytes = kBytes;  // scanned, a second look included
  std::size_t parts = kParts;  // words and commands
};

struct Script {
  // After a fault, the commands before it, which bash too would have run.
  Node root;
  std::string fault;  // empty if all of it was understood
};

// `depth` is how deeply the text is already nested in another script.
Script parse(std::string_view text, Budget& budget, int depth);

}  // namespace sbx::control::shell
