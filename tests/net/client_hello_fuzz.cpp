#include "screen_fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sbx::test::fuzz_screen(sbx::net::make_tls_screen, data, size);
  return 0;
}
