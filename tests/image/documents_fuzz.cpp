// No name, challenge, index, manifest or configuration may make its parser throw.
#include <cstdlib>

#include "image/registry.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx::image;
  const std::string text(reinterpret_cast<const char*>(data), size);
  if (const auto name = Reference::parse(text)) {
    const auto again = Reference::parse(name->familiar());
    if (!again || *again != *name) std::abort();
  }
  Challenge::parse(text);
  const auto manifest = resolve_manifest(text, [](const Descriptor&) { return std::string("{}"); });
  (void)Contents::parse(manifest ? *manifest : Manifest(), text);
  return 0;
}
