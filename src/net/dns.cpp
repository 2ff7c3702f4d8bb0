#include "net/dns.hpp"

#include "base/text.hpp"
#include "net/reader.hpp"

namespace sbx::net {
namespace {

constexpr std::size_t kDnsHeaderSize = 12;
constexpr std::uint32_t kIsResponse = 0x8000;
constexpr std::uint32_t kOpcode = 0x7800;
constexpr std::uint32_t kRecursionDesired = 0x0100;
constexpr std::uint32_t kRecursionAvailable = 0x0080;
constexpr std::uint32_t kTypeAClassIn = 0x00010001;

void append_label(std::string& name, std::string_view label) {
  if (!name.empty()) name += '.';
  for (const char letter : to_lower(label)) {
    const bool plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                       letter == '-' || letter == '_';
    if (plain) {
      name += letter;
    } else {
      name += "\\x" + to_hex({&letter, 1});
    }
  }
}

void append_number(std::string& packet, std::uint32_t value, int width) {
  while (width-- > 0) packet += static_cast<char>(value >> (8 * width));
}

}  // namespace

std::optional<Query> parse_query(std::string_view packet) {
  Reader reader(packet);
  Query query;
  query.id = static_cast<std::uint16_t>(reader.number(2));
  const std::uint32_t flags = reader.number(2);
  if ((flags & (kIsResponse | kOpcode)) != 0 || reader.number(2) != 1) return std::nullopt;
  query.recursion_desired = (flags & kRecursionDesired) != 0;
  reader.bytes(6);  // the counts of sections that are not read

  std::size_t size = 1;
  for (std::string_view label; !(label = reader.counted(1)).empty();) {
    // A longer label is a compression pointer, which has nothing to point at in a first name.
    size += 1 + label.size();
    if (label.size() > 63 || size > 255) return std::nullopt;
    append_label(query.name, label);
  }
  query.wants_address = reader.number(4) == kTypeAClassIn;
  if (reader.overran()) return std::nullopt;
  query.question = packet.substr(kDnsHeaderSize, size + 4);
  return query;
}

std::string make_answer(const Query& query, Rcode code, std::optional<std::uint32_t> address) {
  const bool answered = address && query.wants_address;
  std::string packet;
  append_number(packet, query.id, 2);
  append_number(packet,
                kIsResponse | kRecursionAvailable | static_cast<std::uint32_t>(code) |
                    (query.recursion_desired ? kRecursionDesired : 0),
                2);
  append_number(packet, 1, 2);
  append_number(packet, answered ? 1 : 0, 2);
  append_number(packet, 0, 4);
  packet += query.question;
  if (answered) {
    append_number(packet, 0xc000 | kDnsHeaderSize, 2);  // points at the question's name
    append_number(packet, kTypeAClassIn, 4);
    append_number(packet, kAnswerSeconds, 4);
    append_number(packet, 4, 2);
    append_number(packet, *address, 4);
  }
  return packet;
}

}  // namespace sbx::net
