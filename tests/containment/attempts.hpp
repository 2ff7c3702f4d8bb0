// Runs guest_attempt, which exits 0 if its attempt worked and else with the errno.
#pragma once

#include "support/sandboxes.hpp"

namespace sbx::test {

inline int inside(sandbox::Sandbox& box, const std::string& name,
                  const std::string& argument = "") {
  const int status = box.run(Command::program({"/attempt", name, argument})).exit_code();
  REQUIRE_MESSAGE(status != 255, "no such attempt: ", name);
  return status;
}

inline int outside(const std::string& name, const std::string& argument = "") {
  return run_on_host({built("guest_attempt"), name, argument}).status;
}

// Only a build with SBX_TEST_SWITCHES accepts this table.
inline Json switches(std::initializer_list<const char*> names) {
  Json table = Json::object();
  for (const char* name : names) table[name] = true;
  return {{"test", table}};
}

}  // namespace sbx::test
