// Only checks its input: nothing here runs it.
#include <cstdint>
#include <cstdlib>

#include "base/json.hpp"
#include "base/text.hpp"
#include "control/audit.hpp"
#include "control/policy.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx::control;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::vector<std::string_view> words = sbx::split(text, ' ');
  const std::vector<std::string> argv(words.begin(), words.end());

  const Policy policy;
  for (const Verdict& verdict : {policy.check_script(text), policy.check_argv(argv)}) {
    const bool explained = !verdict.rule.empty() && !verdict.reason.empty();
    if (explained == (verdict.action == Action::Allow)) std::abort();
  }

  // The same text goes to the audit log, where it must stay inside one line's strings.
  const std::string line = "{" + Detail().text("script", text).texts("argv", argv).members() + "}";
  const auto parsed = sbx::parse_json(line);
  if (!parsed || parsed->size() != 2 || line.find('\n') != std::string::npos) std::abort();
  return 0;
}
