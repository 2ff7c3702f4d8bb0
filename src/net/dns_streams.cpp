#include "net/dns_streams.hpp"

#include "net/reader.hpp"

namespace sbx::net {
namespace {

constexpr double kStreamIdleSeconds = 10;
// For the answers that a client that has stopped sending may still wait for.
constexpr double kStreamLingerSeconds = 1;
constexpr std::size_t kLongestStreamQuery = 4096;

}  // namespace

Result<std::unique_ptr<PacedSocket>> DnsStreams::accept_from(Fd listener) {
  return PacedSocket::accepting(context_.loop, context_.pace, std::move(listener),
                                [this](Fd client) { admit(std::move(client)); });
}

// The oldest makes way, so clients that leave theirs open cannot shut the others out.
void DnsStreams::admit(Fd client) {
  Share::Lease lease = share_.take(1);
  for (; !lease && !streams_.empty(); lease = share_.take(1)) streams_.pop_front();
  const auto stream = std::make_shared<Stream>(Stream{std::move(lease)});
  tune_stream(client.get());
  auto socket =
      PacedSocket::open(context_.loop, context_.pace, std::move(client),
                        [this, weak = std::weak_ptr(stream)](int) { return take(weak.lock()); });
  if (!socket) return;
  stream->socket = socket.take();
  end_in(*streams_.emplace_back(stream), kStreamIdleSeconds);
}

// Never past one query, so that each is paced.
bool DnsStreams::take(const std::shared_ptr<Stream>& stream) {
  std::string& held = stream->held;
  const auto wanted = [&] { return held.size() < 2 ? 2 : 2 + std::size_t{Reader(held).number(2)}; };
  std::string more(std::min(wanted(), kLongestStreamQuery) - held.size(), '\0');
  const ssize_t size = ::recv(stream->socket->fd(), more.data(), more.size(), 0);
  if (size < 0 && errno == EAGAIN) return false;
  if (size <= 0 || wanted() > kLongestStreamQuery) {
    stream->socket->stop();
    end_in(*stream, kStreamLingerSeconds);
    return true;
  }
  held.append(more, 0, static_cast<std::size_t>(size));
  if (held.size() < wanted()) return true;
  end_in(*stream, kStreamIdleSeconds);
  serve_(
      std::exchange(held, {}).substr(2), [weak = std::weak_ptr(stream)](const std::string& packet) {
        const auto open = weak.lock();
        if (!open) return;
        const std::string framed =
            std::string{static_cast<char>(packet.size() >> 8), static_cast<char>(packet.size())} +
            packet;
        // Only a client that reads no answers can have no room for one.
        if (::send(open->socket->fd(), framed.data(), framed.size(), MSG_NOSIGNAL) !=
            std::ssize(framed))
          ::shutdown(open->socket->fd(), SHUT_RDWR);
      });
  return true;
}

void DnsStreams::end_in(Stream& stream, double seconds) {
  stream.end.start(context_.loop, seconds, [this, &stream] {
    streams_.remove_if([&](const auto& each) { return each.get() == &stream; });
  });
}

}  // namespace sbx::net
