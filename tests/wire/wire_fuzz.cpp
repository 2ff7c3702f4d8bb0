// Every message that the host takes from a sandbox. What decodes must encode to the same bytes.
#include <cstdlib>

#include "base/text.hpp"
#include "wire/channel.hpp"

namespace {

template <class... Messages>
void decode_as_each(const sbx::wire::Packet& packet) {
  const auto round_trip = [&](const auto& message) {
    if (message && sbx::wire::encode(*message) != packet.body) std::abort();
  };
  (round_trip(packet.as<Messages>()), ...);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx::wire;
  const auto packet = parse_packet({reinterpret_cast<const char*>(data), size});
  if (!packet) return 0;
  decode_as_each<Failure, Done<0>, Usage, StatFile::Reply, Hello::Reply, Born, Started, Exited,
                 Start>(*packet);
  if (const auto failure = packet->as<Failure>()) {
    const std::string message = to_error(*failure).message;
    if (!sbx::is_utf8(message) || message.find('\n') != std::string::npos) std::abort();
  }
  return 0;
}
