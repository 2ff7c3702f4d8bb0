#include "net/connections.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "net/dial.hpp"

namespace sbx::net {

// Its steps are: screen the client's first bytes, dial, relay. Each step's last act is to start
// the next or to call `close`, which destroys it.
class Connections::Connection {
 public:
  Connection(Connections& owner, Share::Lease lease, Fd client, Route route, int listener)
      : owner_(owner),
        context_(owner.context_),
        lease_(std::move(lease)),
        route_(std::move(route)),
        listener_(listener),
        client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    if (client_) reset_on_close(client_.get());
    if (relay_ || !failure_.empty()) loop::contain([this] { record(); });
  }

  void start() {
    note_visit();
    tune_stream(client_.get());
    if (route_.kind != Route::Kind::Allowed) return dial();
    const auto permits = [this](std::string_view name) {
      return context_.access.allow.permits(name, route_.port);
    };
    if (route_.port == kHttpPort) screen_ = make_http_screen(permits);
    if (route_.port == kTlsPort) screen_ = make_tls_screen(permits);
    if (!screen_) return dial();

    auto watch = loop::Watch::open(context_.loop, client_.get(), loop::Watch::kRead,
                                   [this](int) { read_opening(); });
    if (!watch) return fail(watch.error());
    watch_ = watch.take();
    deadline_.start(context_.loop, kOpeningSeconds, [this] { close(); });
  }

  [[nodiscard]] bool came_through(int listener) const {
    return route_.kind == Route::Kind::Exposed && listener_ == listener;
  }

 private:
  static constexpr double kOpeningSeconds = 60;
  static constexpr std::size_t kLeastQuantum = 16384;

  void note_visit() const {
    if (route_.kind == Route::Kind::Exposed) *context_.last_visit = monotonic_now();
  }

  void read_opening() {
    char* buffer = context_.buffers.buffer.data();
    const ssize_t size = ::recv(client_.get(), buffer, kLeastQuantum, 0);
    if (size < 0 && errno == EAGAIN) return;
    if (size <= 0) return close();
    const auto objection = screen_->inspect({buffer, static_cast<std::size_t>(size)}, opening_);
    if (objection) return refuse(*objection);
    if (opening_.empty()) return;
    watch_.reset();
    deadline_.stop();
    dial();
  }

  void dial() {
    dial_ = std::make_unique<Dial>(context_, route_, [this](Result<Dialled> dialled) {
      dial_.reset();
      if (dialled) return relay(dialled.take());
      if (dialled.error().code == Code::Forbidden) return refuse({dialled.error().message});
      fail(dialled.error());
    });
    dial_->start();
  }

  void relay(Dialled dialled) {
    relay_.emplace(
        context_.loop, context_.buffers,
        Relay::Options{
            .client = std::move(client_),
            .server = std::move(dialled.socket),
            .for_server = std::move(opening_),
            .for_client = std::move(dialled.early),
            .screen = screen_.get(),
            // More connections do not win a sandbox more of the loop's time or the host's memory.
            .quantum =
                [this] {
                  return std::max(RelayBuffers::kSize / owner_.live_.size(), kLeastQuantum);
                },
            .active = [this] { note_visit(); },
            .done = [this](const auto& objection) { objection ? refuse(*objection) : close(); },
        });
    if (const Status started = relay_->start(); !started) fail(started.error());
  }

  void refuse(const Objection& objection) {
    const std::string destination =
        with_port(objection.name.empty() ? route_.name : objection.name, route_.port);
    context_.refuse(destination, objection.reason);
    say_farewell(true, destination + ": " + objection.reason);
    close();
  }

  void fail(const Error& error) {
    failure_ = error.message;
    say_farewell(false, route_.text() + ": " + failure_);
    close();
  }

  // Not once the relay has the client: words of ours might then land inside a server's reply.
  void say_farewell(bool refused, const std::string& reason) {
    if (!screen_ || !client_) return;
    const std::string words = screen_->farewell(refused, reason);
    ::send(client_.get(), words.data(), words.size(), MSG_NOSIGNAL);
    // Closing with bytes unread would be a reset, which some clients report in place of the words.
    ::recv(client_.get(), context_.buffers.buffer.data(), RelayBuffers::kSize, MSG_TRUNC);
    watch_.reset();
    client_.reset();
  }

  void record() {
    const bool inbound = route_.kind == Route::Kind::Exposed;
    Event event{inbound ? Event::Kind::Inbound : Event::Kind::Outbound, route_.text(), failure_};
    if (relay_) {
      event.bytes_sent = inbound ? relay_->bytes_to_client() : relay_->bytes_to_server();
      event.bytes_received = inbound ? relay_->bytes_to_server() : relay_->bytes_to_client();
    }
    context_.events.record(std::move(event));
  }

  void close() { owner_.live_.erase(this); }

  Connections& owner_;
  Context& context_;
  Share::Lease lease_;
  Route route_;
  int listener_;
  Fd client_;
  loop::Watch watch_;
  loop::Timer deadline_;
  std::unique_ptr<Screen> screen_;
  std::string opening_;  // what the screen has passed, while there is no server to take it
  std::unique_ptr<Dial> dial_;
  std::optional<Relay> relay_;
  std::string failure_;
};

Connections::Connections(Context& context) : context_(context), share_(context.budget, 2 * kMost) {}

Connections::~Connections() = default;

Result<std::unique_ptr<PacedSocket>> Connections::serve(Fd listener, const Route& route,
                                                        loop::Task used) {
  const int number = listener.get();
  return PacedSocket::accepting(context_.loop, context_.pace, std::move(listener),
                                [this, route, number, used = std::move(used)](Fd client) {
                                  if (used) used();
                                  admit(std::move(client), route, number);
                                });
}

void Connections::admit(Fd client, const Route& route, int listener) {
  Share::Lease lease = share_.take(2);
  if (!lease) {
    context_.refuse(route.text(), "too many open connections");
    reset_on_close(client.get());
    return;
  }
  auto owned =
      std::make_unique<Connection>(*this, std::move(lease), std::move(client), route, listener);
  Connection* connection = owned.get();
  live_.emplace(connection, std::move(owned));
  connection->start();
}

void Connections::cut(const PacedSocket& listener) {
  std::erase_if(live_, [&](const auto& entry) { return entry.first->came_through(listener.fd()); });
}

}  // namespace sbx::net
