// Whatever decodes must encode to the same bytes, and hold no name that could leave its directory.
#include <cstdlib>

#include "store/format.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx::store;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (const auto entries = decode_listing(bytes)) {
    std::string again;
    for (const Entry& entry : *entries) {
      if (entry.name == ".." || entry.name.find('/') != std::string::npos) std::abort();
      append_entry(again, entry);
    }
    if (again != bytes) std::abort();
  }
  if (const auto extents = decode_extents(bytes); extents && encode_extents(*extents) != bytes) {
    std::abort();
  }
  if (const auto manifest = decode_manifest(bytes);
      manifest && encode_manifest(*manifest) != bytes) {
    std::abort();
  }
  return 0;
}
