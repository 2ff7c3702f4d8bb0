#include "net/connections.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "net/dial.hpp"
#include "net/tls_relay.hpp"

namespace sbx::net {

constexpr int kNoListener = -1;

// Its steps are: screen the client's first bytes, dial, relay. Each step's last act is to start
// the next or to call `close`, which destroys it.
class Connections::Connection {
 public:
  Connection(Connections& owner, Share::Lease lease, Fd client, Route route, int listener,
             Opened opened)
      : owner_(owner),
        context_(owner.context_),
        lease_(std::move(lease)),
        route_(std::move(route)),
        listener_(listener),
        opened_(std::move(opened)),
        client_(std::move(client)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    if (client_) reset_on_close(client_.get());
    if (relay_ || tls_relay_ || !failure_.empty()) loop::contain([this] { record(); });
  }

  void start() {
    note_visit();
    tune_stream(client_.get());
    if (route_.kind != Route::Kind::Allowed) return dial();
    const auto permits = [this](std::string_view name) {
      if (name == route_.name) return true;
      if (decrypted_ || !context_.access.allow.permits(name, route_.port)) return false;
      if (other_names_.size() <= kMostOtherNames) other_names_.emplace(name);
      return true;
    };
    decrypted_ = context_.access.secrets.any_for(route_.name, route_.port);
    if (decrypted_) context_.pace.charge(kCostOfHandshakes);
    if (route_.port == kHttpPort) screen_ = make_http_screen(permits);
    if (route_.port == kTlsPort || decrypted_) screen_ = make_tls_screen(permits);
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

  [[nodiscard]] bool is_outdated() const {
    if (route_.kind != Route::Kind::Allowed) return false;
    const auto is_allowed = [this](const std::string& name) {
      return context_.access.allow.permits(name, route_.port);
    };
    return !is_allowed(route_.name) || other_names_.size() > kMostOtherNames ||
           !std::ranges::all_of(other_names_, is_allowed) ||
           decrypted_ != context_.access.secrets.any_for(route_.name, route_.port) ||
           (tls_relay_ && tls_relay_->exchange().has_carried_a_withdrawn_secret());
  }

  [[nodiscard]] Traffic traffic() const {
    if (tls_relay_) return {tls_relay_->bytes_to_server(), tls_relay_->bytes_to_client()};
    if (!relay_) return {};
    const Traffic outbound{relay_->bytes_to_server(), relay_->bytes_to_client()};
    return route_.kind == Route::Kind::Exposed ? Traffic{outbound.received, outbound.sent}
                                               : outbound;
  }

 private:
  static constexpr double kOpeningSeconds = 60;
  static constexpr std::size_t kMostOtherNames = 16;
  // In plain connections.
  static constexpr int kCostOfHandshakes = 31;
  static constexpr std::size_t kLeastQuantum = 16384;

  void note_visit() const {
    if (route_.kind == Route::Kind::Exposed) *context_.last_visit = monotonic_now();
  }

  void read_opening() {
    char* buffer = context_.buffers.buffer.data();
    const ssize_t size = ::recv(client_.get(), buffer, kLeastQuantum, 0);
    if (size < 0 && errno == EAGAIN) return;
    if (size <= 0) return close();
    const std::string_view bytes(buffer, static_cast<std::size_t>(size));
    if (route_.port == kHttpPort && context_.settings.upstream_proxy) as_sent_ += bytes;
    const auto objection = screen_->inspect(bytes, opening_);
    if (objection) return refuse(*objection);
    if (opening_.empty()) return;
    watch_.reset();
    deadline_.stop();
    dial();
  }

  void dial() {
    dial_ =
        std::make_unique<Dial>(context_, route_, owner_.races_, [this](Result<Dialled> dialled) {
          dial_.reset();
          if (!dialled) return fail(dialled.error());
          decrypted_ ? decrypt(dialled.take()) : relay(dialled.take());
        });
    dial_->start();
  }

  // More connections do not win a sandbox more of the loop's time or the host's memory.
  [[nodiscard]] std::size_t quantum() const {
    return std::max(RelayBuffers::kSize / owner_.live_.size(), kLeastQuantum);
  }

  void decrypt(Dialled dialled) {
    if (!dialled.early.empty()) return fail({Code::System, "the server does not speak TLS"});
    const auto done = [this](const Result<Verdict>& ending) {
      if (!ending) return fail(ending.error());
      const Verdict& objection = *ending;
      objection ? refuse(*objection) : close();
    };
    tls_relay_ = std::make_unique<TlsRelay>(
        context_, route_,
        TlsRelay::Options{client_, std::move(opening_), std::move(dialled.socket),
                          [this] { return quantum(); }, done});
    tls_relay_->start();
  }

  void relay(Dialled dialled) {
    const std::string as_sent = std::exchange(as_sent_, {});
    if (dialled.is_proxy) {
      screen_ = make_proxy_screen(route_.name, context_.settings.upstream_proxy->credentials);
      opening_.clear();
      if (const Verdict objection = screen_->inspect(as_sent, opening_)) return refuse(*objection);
    }
    relay_.emplace(
        context_.loop, context_.buffers,
        Relay::Options{
            .client = std::move(client_),
            .server = std::move(dialled.socket),
            .for_server = std::move(opening_),
            .for_client = std::move(dialled.early),
            .screen = screen_.get(),
            .paired = listener_ == kNoListener,
            .quantum = [this] { return quantum(); },
            .active = [this] { note_visit(); },
            .done = [this](const auto& objection) { objection ? refuse(*objection) : close(); },
        });
    if (const Status started = relay_->start(); !started) return fail(started.error());
    if (opened_) std::exchange(opened_, nullptr)({});
  }

  void refuse(const Objection& objection) {
    const std::string destination =
        with_port(objection.name.empty() ? route_.name : objection.name, route_.port);
    context_.refuse(destination, objection.reason);
    const std::string reason = destination + ": " + objection.reason;
    if (tls_relay_) tls_relay_->say_farewell(reason);
    say_farewell(true, reason);
    close();
  }

  void fail(const Error& error) {
    if (opened_) std::exchange(opened_, nullptr)(error.within(route_.text()));
    if (error.code == Code::Forbidden) return refuse({error.message});
    failure_ = error.message;
    say_farewell(false, route_.text() + ": " + failure_);
    close();
  }

  // Not once the relay has the client: words of ours might then land inside a server's reply.
  void say_farewell(bool refused, const std::string& reason) {
    if (!screen_ || !client_) return;
    const std::string words = screen_->farewell(refused, reason);
    ::send(client_.get(), words.data(), words.size(), MSG_NOSIGNAL);
    discard_input(client_.get());
    watch_.reset();
    client_.reset();
  }

  void record() {
    const bool inbound = route_.kind == Route::Kind::Exposed;
    const Traffic carried = traffic();
    owner_.ended_.add(carried);
    context_.events.record({inbound ? Event::Kind::Inbound : Event::Kind::Outbound, route_.text(),
                            failure_, carried.sent, carried.received});
  }

  void close() { owner_.live_.erase(this); }

  Connections& owner_;
  Context& context_;
  Share::Lease lease_;
  Route route_;
  int listener_;  // or kNoListener
  Opened opened_;
  Fd client_;
  loop::Watch watch_;
  loop::Timer deadline_;
  std::unique_ptr<Screen> screen_;
  std::string opening_;  // what the screen has passed, while there is no server to take it
  std::string as_sent_;  // all that it was given meanwhile, in case another has to start over
  std::unique_ptr<Dial> dial_;
  std::optional<Relay> relay_;
  bool decrypted_ = false;
  std::unique_ptr<TlsRelay> tls_relay_;
  std::set<std::string, std::less<>> other_names_;  // that the client has asked the server for
  std::string failure_;
};

Connections::Connections(Context& context)
    : context_(context), share_(context.budget, 2 * kMost), races_(context.budget, kMost) {}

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

void Connections::serve_pair(Fd client, const Route& route, Opened opened) {
  admit(std::move(client), route, kNoListener, std::move(opened));
}

void Connections::admit(Fd client, const Route& route, int listener, Opened opened) {
  Share::Lease lease = share_.take(2);
  if (!lease) {
    context_.refuse(route.text(), "too many open connections");
    reset_on_close(client.get());
    if (opened) {
      opened(Error{Code::Busy, route.text() + ": too many open connections. A sandbox can have " +
                                   std::to_string(kMost) +
                                   ", or fewer if the host is short of descriptors"});
    }
    return;
  }
  auto owned = std::make_unique<Connection>(*this, std::move(lease), std::move(client), route,
                                            listener, std::move(opened));
  Connection* connection = owned.get();
  live_.emplace(connection, std::move(owned));
  connection->start();
}

void Connections::cut(const PacedSocket& listener) {
  std::erase_if(live_, [&](const auto& entry) { return entry.first->came_through(listener.fd()); });
}

void Connections::cut_outdated() {
  std::erase_if(live_, [](const auto& entry) { return entry.first->is_outdated(); });
}

Traffic Connections::traffic() const {
  Traffic total = ended_;
  for (const auto& entry : live_) total.add(entry.first->traffic());
  return total;
}

}  // namespace sbx::net
