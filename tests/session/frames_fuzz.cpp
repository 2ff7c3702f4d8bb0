// Whatever a driver says, the host gets valid JSON of bounded size, and variables without NUL.
#include <cstdlib>

#include "base/json.hpp"
#include "session/cell.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx::session;
  CellReport cell(256);
  FrameReader reader;
  for (Frame& frame : reader.feed({reinterpret_cast<const char*>(data), size})) {
    if (frame.type == Frame::Type::Exports) {
      for (const auto& [name, value] : parse_exports(frame.text)) {
        if ((name + value).find('\0') != std::string::npos) std::abort();
      }
    }
    cell.add(std::move(frame));
  }
  const std::string json = cell.to_json();
  if (json.size() > 16384 || !sbx::parse_json(json)) std::abort();
  return 0;
}
