#include "net/relay.hpp"

#include <sys/socket.h>

#include "net/sockets.hpp"

namespace sbx::net {

using loop::Watch;

Result<RelayBuffers> RelayBuffers::make() {
  RelayBuffers buffers{SBX_TRY(make_pipe()), std::vector<char>(kSize)};
  SBX_TRY(set_nonblocking(buffers.pipe.first.get()));
  // Where the host refuses a larger pipe, each turn only moves less.
  ::fcntl(buffers.pipe.first.get(), F_SETPIPE_SZ, kSize);
  return buffers;
}

Relay::Relay(loop::Loop& loop, RelayBuffers& buffers, Options options)
    : loop_(loop),
      buffers_(buffers),
      client_{std::move(options.client), std::move(options.for_client)},
      server_{std::move(options.server), std::move(options.for_server)},
      screen_(options.screen),
      paired_(options.paired),
      quantum_(std::move(options.quantum)),
      active_(std::move(options.active)),
      done_(std::move(options.done)) {}

Relay::~Relay() {
  if (client_.ended && server_.ended && !client_.broken && !server_.broken) return;
  reset_on_close(client_.socket.get());
  reset_on_close(server_.socket.get());
}

Status Relay::start() {
  client_.watch = SBX_TRY(Watch::open(loop_, client_.socket.get(), 0,
                                      [this](int events) { on_ready(client_, server_, events); }));
  server_.watch = SBX_TRY(Watch::open(loop_, server_.socket.get(), 0,
                                      [this](int events) { on_ready(server_, client_, events); }));
  if (screens(server_)) screen_->inspect_reply(std::exchange(client_.backlog, {}), client_.backlog);
  flush(server_);
  flush(client_);
  update();
  return {};
}

void Relay::on_ready(End& end, End& peer, int events) {
  if (active_) active_();
  if ((events & Watch::kWrite) != 0) flush(end);
  if ((events & Watch::kRead) != 0 && (screens(end) || !splice_across(end, peer))) {
    copy_across(end, peer);
  }
  // An end that broke may have answered first, so it is read to its end before the reset.
  const auto over = [](const End& one, const End& other) {
    return one.ended && (one.broken || other.ended);
  };
  if (failed_ || objection_ || over(client_, server_) || over(server_, client_)) {
    std::exchange(done_, nullptr)(std::optional(objection_));
    return;
  }
  update();
}

bool Relay::screens(const End& from) const {
  if (screen_ == nullptr) return false;
  return &from == &client_ ? screen_->wants_requests() : screen_->wants_replies();
}

// The usual way, in which bytes stay in the kernel. False leaves the turn to a plain read, which
// alone tells the end of the stream from urgent data.
bool Relay::splice_across(End& from, End& to) {
  if (to.broken) return false;
  const int pipe_out = buffers_.pipe.first.get();
  const ssize_t taken = ::splice(from.socket.get(), nullptr, buffers_.pipe.second.get(), nullptr,
                                 quantum_(), SPLICE_F_NONBLOCK);
  if (taken < 0 && errno != EAGAIN) failed_ = true;
  if (taken <= 0) return failed_;

  const ssize_t given = ::splice(pipe_out, nullptr, to.socket.get(), nullptr,
                                 static_cast<std::size_t>(taken), SPLICE_F_NONBLOCK);
  if (given < 0 && errno != EAGAIN) to.broken = true;
  if (given > 0) to.written += static_cast<std::uint64_t>(given);
  if (given == taken) return true;
  // The pipe's next user may be another sandbox, so empty it before anything that can throw.
  std::size_t left = 0;
  std::vector<char>& buffer = buffers_.buffer;
  for (ssize_t got = 0; (got = ::read(pipe_out, buffer.data() + left, buffer.size() - left)) > 0;) {
    left += static_cast<std::size_t>(got);
  }
  if (!to.broken) to.backlog.assign(buffer.data(), left);
  return true;
}

void Relay::copy_across(End& from, End& to) {
  const ssize_t size = ::recv(from.socket.get(), buffers_.buffer.data(), quantum_(), 0);
  if (size < 0) {
    failed_ = errno != EAGAIN;
    return;
  }
  if (size == 0) {
    from.ended = true;
    if (!from.broken) ::shutdown(to.socket.get(), SHUT_WR);
    if (client_has_left()) server_.ended = true;
    watch_for_loss();
    return;
  }
  const std::string_view bytes(buffers_.buffer.data(), static_cast<std::size_t>(size));
  if (screens(from) && &from == &client_) {
    objection_ = screen_->inspect(bytes, to.backlog);
  } else if (screens(from)) {
    screen_->inspect_reply(bytes, to.backlog);
  } else {
    to.backlog = bytes;
  }
  if (!objection_) flush(to);
}

void Relay::flush(End& end) {
  const std::string_view rest = std::string_view(end.backlog).substr(end.backlog_taken);
  if (!rest.empty() && !end.broken) {
    const ssize_t sent = ::send(end.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    end.broken = sent < 0 && errno != EAGAIN;
    const std::size_t taken = sent > 0 ? static_cast<std::size_t>(sent) : 0;
    end.written += taken;
    end.backlog_taken += taken;
    if (taken < rest.size() && !end.broken) return;
  }
  std::string().swap(end.backlog);
  end.backlog_taken = 0;
}

// A pair has no keep-alive probes, but unlike TCP it tells a close from a half-close.
bool Relay::client_has_left() const {
  return paired_ && client_.ended && has_hung_up(client_.socket.get());
}

// A socket that has ended is no longer watched. If its owner has gone for good, only the answer to
// a keep-alive probe shows it, and the other end might wait for ever.
void Relay::watch_for_loss() {
  loss_check_.start(loop_, 30, [this] {
    if (pending_error((client_.ended ? client_ : server_).socket.get()) == 0 &&
        !client_has_left()) {
      watch_for_loss();
    } else {
      std::exchange(done_, nullptr)(std::nullopt);
    }
  });
}

void Relay::update() {
  const auto want = [](End& end, const End& peer) {
    end.watch.want((!end.ended && peer.backlog.empty() ? Watch::kRead : 0) |
                   (end.backlog.empty() ? 0 : Watch::kWrite));
  };
  want(client_, server_);
  want(server_, client_);
}

}  // namespace sbx::net
