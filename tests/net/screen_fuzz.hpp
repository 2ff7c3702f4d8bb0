// What must hold of a screen, whatever it is fed.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "net/screen.hpp"

namespace sbx::test {

template <class Make>
void fuzz_screen(Make make, const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const auto feed = [&](std::size_t step, bool permissive) {
    const auto screen = make([=](std::string_view) { return permissive; });
    std::string passed;
    for (std::size_t at = 0; at < size; at += step) {
      if (screen->inspect(bytes.substr(at, step), passed)) break;
    }
    return passed;
  };
  const std::string passed = feed(size, true);
  // It alters nothing, does not care how the stream is cut, and passes nothing without a name.
  if (!bytes.starts_with(passed) || feed(3, true) != passed || !feed(size, false).empty()) {
    std::abort();
  }
}

}  // namespace sbx::test
