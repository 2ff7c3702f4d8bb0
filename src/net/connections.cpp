#include "net/connections.hpp"

#include <algorithm>

#include "net/dial.hpp"

namespace sbx::net {

// Its steps are: screen the client's first bytes, dial, relay. Each step's last act is to start
// the next or to call `close`, which destroys it.
class Connections::Connection {
 public:
  Connection(Connections& owner, Share::Lease lease, Fd client, Route route, int listener)
      : owner_(owner),
        site_(owner.site_),
        lease_(std::move(lease)),
        route_(std::move(route)),
        listener_(listener),
        client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    if (client_) reset_on_close(client_.get());
    if (relay_ || !failure_.empty()) link::contain([this] { record(); });
  }

  void start() {
    tune_stream(client_.get());
    if (route_.kind != Route::Kind::Allowed) return dial();
    const auto permits = [this](std::string_view name) {
      return site_.access.allow.permits(name, route_.port);
    };
    if (route_.port == kHttpPort) screen_ = make_http_screen(permits);
    if (route_.port == kTlsPort) screen_ = make_tls_screen(permits);
    if (!screen_) return dial();

    auto watch = link::Watch::open(site_.loop, client_.get(), link::Watch::kRead,
                                   [this](int) { read_opening(); });
    if (!watch) return fail(watch.error());
    watch_ = watch.take();
    deadline_.start(site_.loop, kOpeningSeconds, [this] { close(); });
  }

  [[nodiscard]] bool came_through(int listener) const {
    return route_.kind == Route::Kind::Exposed && listener_ == listener;
  }

 private:
  static constexpr double kOpeningSeconds = 60;
  static constexpr std::size_t kLeastQuantum = 16384;

  void read_opening() {
    char* buffer = site_.conduit.buffer.data();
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
    dial_ = std::make_unique<Dial>(site_, route_, [this](Result<Dialled> dialled) {
      dial_.reset();
      if (dialled) return relay(dialled.take());
      if (dialled.error().code == Code::Forbidden) return refuse({dialled.error().message});
      fail(dialled.error());
    });
    dial_->start();
  }

  void relay(Dialled dialled) {
    relay_.emplace(
        site_.loop, site_.conduit,
        Relay::Options{
            .client = std::move(client_),
            .server = std::move(dialled.socket),
            .for_server = std::move(opening_),
            .for_client = std::move(dialled.early),
            .screen = screen_.get(),
            // More connections do not win a sandbox more of the loop's time or the host's memory.
            .quantum =
                [this] { return std::max(Conduit::kSize / owner_.live_.size(), kLeastQuantum); },
            .done = [this](const auto& objection) { objection ? refuse(*objection) : close(); },
        });
    if (const Status started = relay_->start(); !started) fail(started.error());
  }

  void refuse(const Objection& objection) {
    const std::string destination =
        with_port(objection.name.empty() ? route_.name : objection.name, route_.port);
    site_.refuse(destination, objection.reason);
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
    ::recv(client_.get(), site_.conduit.buffer.data(), Conduit::kSize, MSG_TRUNC);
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
    site_.ledger.record(std::move(event));
  }

  void close() { owner_.live_.erase(this); }

  Connections& owner_;
  Site& site_;
  Share::Lease lease_;
  Route route_;
  int listener_;
  Fd client_;
  link::Watch watch_;
  link::Timer deadline_;
  std::unique_ptr<Screen> screen_;
  std::string opening_;  // what the screen has passed, while there is no server to take it
  std::unique_ptr<Dial> dial_;
  std::optional<Relay> relay_;
  std::string failure_;
};

Connections::Connections(Site& site) : site_(site), share_(site.budget, 2 * kMost) {}

Connections::~Connections() = default;

Result<std::unique_ptr<Intake>> Connections::serve(Fd listener, const Route& route,
                                                   link::Task used) {
  const int number = listener.get();
  return Intake::accepting(site_.loop, site_.pace, std::move(listener),
                           [this, route, number, used = std::move(used)](Fd client) {
                             if (used) used();
                             admit(std::move(client), route, number);
                           });
}

void Connections::admit(Fd client, const Route& route, int listener) {
  Share::Lease lease = share_.take(2);
  if (!lease) {
    site_.refuse(route.text(), "too many open connections");
    reset_on_close(client.get());
    return;
  }
  auto owned =
      std::make_unique<Connection>(*this, std::move(lease), std::move(client), route, listener);
  Connection* connection = owned.get();
  live_.emplace(connection, std::move(owned));
  connection->start();
}

void Connections::cut(const Intake& listener) {
  std::erase_if(live_, [&](const auto& entry) { return entry.first->came_through(listener.fd()); });
}

}  // namespace sbx::net
