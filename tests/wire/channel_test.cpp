#include "wire/channel.hpp"

#include <sys/socket.h>

#include "support/support.hpp"

namespace sbx::test {

TEST_CASE("a message decodes only when it is whole and exact") {
  const std::string bytes = wire::encode(wire::Failure{2, "open", "gone"});
  CHECK(wire::decode<wire::Failure>(bytes)->message == "gone");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK_FALSE(wire::decode<wire::Failure>(bytes.substr(0, size)));
  CHECK_FALSE(wire::decode<wire::Failure>(bytes + "x"));
  CHECK_FALSE(wire::decode<wire::Freeze>("\x02"));
  CHECK_FALSE(wire::decode<wire::Pin>("\xFF\xFF\xFF\xFF"));
}

TEST_CASE("a large message is taken from the host only") {
  const FdPair sockets = must(make_socket_pair(SOCK_SEQPACKET));
  const wire::Attach large{std::string(1 << 20, 'x')};
  must(wire::send(sockets.first.get(), 7, large));
  const auto packet = must(wire::receive(sockets.second.get(), wire::Sender::Host));
  CHECK(packet.id == 7);
  CHECK(packet.as<wire::Attach>()->changes == large.changes);

  must(wire::send(sockets.first.get(), 8, large));
  CHECK(must(wire::receive(sockets.second.get(), wire::Sender::Untrusted)).body.empty());
}

}  // namespace sbx::test
