// Runs guest_attempt, which exits 0 if its attempt worked and else with the errno.
#pragma once

#include "support/sandboxes.hpp"

namespace sbx::test {

inline int inside(sandbox::Sandbox& box, const std::string& name, const std::string& argument = "",
                  const std::string& user = "") {
  const int status =
      box.run(as_user(user, Command::program({"/attempt", name, argument}))).exit_code();
  REQUIRE_MESSAGE(status != 255, "no such attempt: ", name);
  return status;
}

inline int outside(const std::string& name, const std::string& argument = "") {
  return run_on_host({built("guest_attempt"), name, argument}).status;
}

// Runs `check` on a sandbox of each origin whose root is put together by other code.
template <class Check>
void for_each_origin(Bench& bench, const Json& options, Check check) {
  const auto check_one = [&](const std::string& origin, sandbox::Sandbox& box) {
    INFO("a sandbox that is ", origin);
    check(box);
  };
  auto box = bench.claim(options);
  const std::string checkpoint = checkpoint_of(box);
  check_one("new", box);
  restore(box, checkpoint);
  check_one("restored", box);
  box.close();
  auto warm = bench.claim_warm(options);
  check_one("from a pool", warm);
}

// Only a build with SBX_TEST_SWITCHES accepts this table.
inline Json switches(std::initializer_list<const char*> names) {
  Json table = Json::object();
  for (const char* name : names) table[name] = true;
  return {{"test", table}};
}

}  // namespace sbx::test
