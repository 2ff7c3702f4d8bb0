#include "net/tls_stream.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

namespace sbx::net {

Result<TlsStream> TlsStream::open(OpenSsl<SSL> session, Fd socket, std::string_view early) {
  TlsStream stream;
  if (SSL_set_fd(session.get(), socket.get()) != 1) return tls_error("start TLS");
  if (!early.empty()) {
    BIO* held = BIO_new(BIO_s_mem());
    if (held == nullptr) return tls_error("start TLS");
    SSL_set0_rbio(session.get(), held);
    if (BIO_write(held, early.data(), static_cast<int>(early.size())) <= 0)
      return tls_error("start TLS");
    stream.reads_early_ = true;
  }
  stream.socket_ = std::move(socket);
  stream.session_ = std::move(session);
  return stream;
}

bool TlsStream::must_wait(int returned) {
  const int error = SSL_get_error(session_.get(), returned);
  read_awaits_ = error == SSL_ERROR_WANT_WRITE ? loop::Watch::kWrite : loop::Watch::kRead;
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

Result<bool> TlsStream::shake_hands() {
  SSL* const session = session_.get();
  ERR_clear_error();
  const int returned = SSL_do_handshake(session);
  if (returned != 1 && !must_wait(returned)) {
    const long verdict = SSL_get_verify_result(session);
    if (verdict == X509_V_OK) return tls_error("TLS handshake");
    return Error{Code::Forbidden, std::string("the server's certificate is not trusted: ") +
                                      X509_verify_cert_error_string(verdict)};
  }
  if (reads_early_ && BIO_pending(SSL_get_rbio(session)) == 0) {
    reads_early_ = false;
    if (SSL_set_rfd(session, fd()) != 1) return tls_error("TLS handshake");
  }
  if (returned != 1) return false;
  read_awaits_ = loop::Watch::kRead;
  // Neither side can answer the other's greeting before it has heard it.
  if (reads_early_) return Error{Code::System, "TLS handshake: data came out of turn"};
  // A cipher without authentication, which the machine's settings might allow, shows none.
  if (SSL_is_server(session) == 0 && SSL_get0_peer_certificate(session) == nullptr)
    return Error{Code::Forbidden, "the server has no certificate"};
  return true;
}

// Each read has room for a whole record, so none is left half taken where no event would tell of
// it.
std::string_view TlsStream::read(std::span<char> room) {
  std::size_t size = 0;
  while (!ended() && room.size() - size >= SSL3_RT_MAX_PLAIN_LENGTH) {
    ERR_clear_error();
    const int got = SSL_read(session_.get(), room.data() + size, SSL3_RT_MAX_PLAIN_LENGTH);
    if (got > 0) {
      read_awaits_ = loop::Watch::kRead;
      size += static_cast<std::size_t>(got);
      // A short one is most likely the last for now, and asking again costs a system call.
      if (got < SSL3_RT_MAX_PLAIN_LENGTH / 4) break;
    } else if (must_wait(got)) {
      break;
    } else if (SSL_get_error(session_.get(), got) != SSL_ERROR_ZERO_RETURN) {
      input_ = Input::Failed;
    } else {
      input_ = BIO_eof(SSL_get_rbio(session_.get())) != 0 ? Input::Cut : Input::Notified;
    }
  }
  return {room.data(), size};
}

void TlsStream::flush() {
  std::size_t taken = 0;
  while (taken < backlog.size() && !broken_) {
    ERR_clear_error();
    std::size_t sent = 0;
    if (SSL_write_ex(session_.get(), backlog.data() + taken, backlog.size() - taken, &sent) != 1) {
      broken_ = SSL_get_error(session_.get(), 0) != SSL_ERROR_WANT_WRITE;
      break;
    }
    taken += sent;
  }
  written_ += taken;
  backlog.erase(0, broken_ ? backlog.size() : taken);
}

void TlsStream::finish(bool notify) {
  if (finished_ || !backlog.empty()) return;
  if (notify && !broken_ && input_ != Input::Failed) {
    ERR_clear_error();
    const int returned = SSL_shutdown(session_.get());
    notifying_ = returned < 0 && SSL_get_error(session_.get(), returned) == SSL_ERROR_WANT_WRITE;
    if (notifying_) return;
  }
  ::shutdown(fd(), SHUT_WR);
  finished_ = true;
}

int TlsStream::awaited(bool reading) const {
  const bool writing = !backlog.empty() || (notifying_ && !finished_);
  return (reading && !ended() ? read_awaits_ : 0) | (writing ? loop::Watch::kWrite : 0);
}

}  // namespace sbx::net
