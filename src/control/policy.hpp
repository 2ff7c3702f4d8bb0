// Command policy: advice for well-meaning callers, and a record of the others. It reads a command
// before it runs, so it cannot know what variables or files hold; the kernel is the boundary.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}
namespace sbx {
class Fields;
}

namespace sbx::control {

enum class Action : std::uint8_t { Allow, Warn, Deny };  // from lenient to strict
std::string_view name_of(Action action);

struct Verdict {
  Action action = Action::Allow;
  std::string rule;  // both empty for Allow
  std::string reason;
};

// Unchanging once read, so any thread may check.
class Policy {
 public:
  // The [policy] section. Without one, the built-in rules apply.
  void read(Fields& section);

  [[nodiscard]] Verdict check_script(std::string_view script) const;
  [[nodiscard]] Verdict check_argv(const std::vector<std::string>& argv) const;

 private:
  struct Rule {
    Verdict verdict;
    std::string program;                   // empty for any
    std::shared_ptr<const re2::RE2> args;  // null for any
  };
  class Judge;

  void read_rule(Fields& fields);

  std::vector<Rule> rules_;
  std::vector<std::string> disabled_;
};

}  // namespace sbx::control
