#include "control/policy.hpp"

#include <re2/re2.h>

#include "base/fields.hpp"
#include "base/text.hpp"
#include "control/policy/built_in.hpp"
#include "control/tenant.hpp"

namespace sbx::control {

std::string_view name_of(Action action) {
  return action == Action::Deny ? "deny" : action == Action::Warn ? "warn" : "allow";
}

// Keeps the strictest match, and the first among equals.
class Policy::Judge : public CallVisitor {
 public:
  explicit Judge(const Policy& policy) : policy_(policy) {}

  void call(const Call& call) override {
    for (const Rule& rule : policy_.rules_) {
      if (rule.verdict.action > verdict.action && matches(rule, call)) verdict = rule.verdict;
    }
    for (const BuiltInRule& rule : built_in_rules()) {
      if (rule.matches_call != nullptr && applies(rule) && rule.matches_call(call)) adopt(rule);
    }
  }

  void structure(const shell::Node& node) override {
    for (const BuiltInRule& rule : built_in_rules()) {
      if (rule.matches_structure != nullptr && applies(rule) && rule.matches_structure(node)) {
        adopt(rule);
      }
    }
  }

  void fault(const std::string& problem) override {
    const BuiltInRule& rule = *std::ranges::find(built_in_rules(), kUnparsed, &BuiltInRule::name);
    if (!applies(rule)) return;
    adopt(rule);
    verdict.reason += ": " + problem + ".";
  }

  Verdict verdict;

 private:
  static bool matches(const Rule& rule, const Call& call) {
    if (call.program.empty() || (!rule.program.empty() && rule.program != call.program)) {
      return false;
    }
    return !rule.args || RE2::PartialMatch(joined(call.args), *rule.args);
  }

  [[nodiscard]] bool applies(const BuiltInRule& rule) const {
    return rule.action > verdict.action &&
           std::ranges::find(policy_.disabled_, rule.name) == policy_.disabled_.end();
  }

  void adopt(const BuiltInRule& rule) {
    verdict = {rule.action, std::string(rule.name), std::string(rule.reason)};
  }

  const Policy& policy_;
};

Verdict Policy::check_script(std::string_view script) const {
  Judge judge(*this);
  visit_script(script, judge);
  return std::move(judge.verdict);
}

Verdict Policy::check_argv(const std::vector<std::string>& argv) const {
  Judge judge(*this);
  visit_argv(argv, judge);
  return std::move(judge.verdict);
}

void Policy::read(Fields& section) {
  std::vector<std::string> built_in;
  for (const BuiltInRule& rule : built_in_rules()) built_in.emplace_back(rule.name);
  section.texts("disable", disabled_);
  for (const std::string& name : disabled_) {
    if (std::ranges::find(built_in, name) == built_in.end()) {
      section.fail("disable",
                   quote(name) + " is not a built-in rule; they are " + join(built_in, ", "));
    }
  }
  section.objects("rules", [this](Fields& fields) { read_rule(fields); });
}

void Policy::read_rule(Fields& fields) {
  Rule rule{.verdict = {.reason = "The operator's policy does not allow this. Find another way."}};
  std::string& name = rule.verdict.rule;
  fields.require("name");
  if (fields.text("name", name) && (name.empty() || name.size() > kLongestName)) {
    fields.fail("name", "must have 1 to " + std::to_string(kLongestName) + " characters");
  }
  const bool built_in =
      std::ranges::find(built_in_rules(), name, &BuiltInRule::name) != built_in_rules().end() &&
      std::ranges::find(disabled_, name) == disabled_.end();
  if (built_in ||
      std::ranges::any_of(rules_, [&](const Rule& other) { return other.verdict.rule == name; })) {
    fields.fail("name", "another rule is named " + quote(name));
  }

  // There is no "allow": the strictest match wins, so it could never have an effect.
  std::string action = "deny";
  fields.choice("action", action, {"deny", "warn"});
  rule.verdict.action = action == "deny" ? Action::Deny : Action::Warn;
  fields.text("reason", rule.verdict.reason);

  fields.text("program", rule.program);
  if (rule.program.find('/') != std::string::npos) {
    fields.fail("program", "must be a name without a directory; it matches in every directory");
  }
  if (std::string pattern; fields.text("args", pattern)) {
    RE2::Options options(RE2::Quiet);
    options.set_dot_nl(true);  // or a newline in one argument would hide the next
    rule.args = std::make_shared<const RE2>(pattern, options);
    if (!rule.args->ok())
      fields.fail("args", "is not an RE2 pattern: " + quote(rule.args->error()));
  }
  if (rule.program.empty() && !rule.args) fields.fail("program", "a rule needs program or args");
  rules_.push_back(std::move(rule));
}

}  // namespace sbx::control
