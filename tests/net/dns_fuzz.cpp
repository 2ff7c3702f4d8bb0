#include <cstdlib>

#include "net/allowlist.hpp"
#include "net/dns.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sbx::net;
  const std::string_view packet(reinterpret_cast<const char*>(data), size);
  const auto query = parse_query(packet);
  if (!query) return 0;
  const std::string answer = make_answer(*query, Rcode::NoError, 1);
  const bool sound = answer.size() <= 512 && answer.starts_with(packet.substr(0, 2)) &&
                     packet.substr(12).starts_with(query->question) && !parse_query(answer) &&
                     canonical_name(query->name).value_or(query->name) == query->name;
  if (!sound) std::abort();
  return 0;
}
