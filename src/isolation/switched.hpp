// Whether a test has turned a layer off. It is apart from recipe.hpp, so that nearly all of a build
// with switches is the same as one without, and a compiler cache can serve both.
#pragma once

#include "isolation/recipe.hpp"

namespace sbx::isolation {

constexpr bool switched([[maybe_unused]] std::uint8_t switches, [[maybe_unused]] Switch which) {
#ifdef SBX_TEST_SWITCHES
  return (switches & which) != 0;
#else
  return false;
#endif
}

}  // namespace sbx::isolation
