#include "net/network.hpp"

#include <netinet/in.h>

#include <map>

#include "net/connections.hpp"
#include "net/context.hpp"
#include "net/dns_server.hpp"

namespace sbx::net {
namespace {

Error network_closed() { return {Code::Closed, "the sandbox is closed"}; }

}  // namespace

// The loop, and all that lives on it.
class Hub {
 public:
  // A Network's other half. Its members go in reverse, so every connection is still reported.
  struct Gateway {
    Gateway(Hub& hub, const SocketMakers& makers, Observer observer)
        : context{*hub.loop,
                  hub.settings,
                  hub.budget,
                  hub.buffers,
                  {},
                  std::make_shared<Denials>(),
                  EventReporter(*hub.loop, std::move(observer)),
                  SocketQueue(*hub.loop, hub.workers, makers.inside),
                  SocketQueue(*hub.loop, hub.workers, makers.beside),
                  Lookups(hub.loop, hub.resolve)} {}

    Context context;
    Connections connections{context};
    DnsServer names{context, connections};
    std::map<std::uint16_t, std::unique_ptr<PacedSocket>> exposed;  // by the host's port
  };

  Hub(Settings settings, Resolve resolve, RelayBuffers buffers, std::shared_ptr<loop::Loop> loop)
      : settings(std::move(settings)),
        resolve(std::move(resolve)),
        buffers(std::move(buffers)),
        loop(std::move(loop)) {}

  // Runs `task` on the loop, and waits for it.
  Status call(const std::function<Status()>& task) {
    Status status = network_closed();
    loop->call([&] {
      if (!stopped) status = task();
    });
    return status;
  }

  Status call(std::uint64_t id, const std::function<Status(Gateway&)>& task) {
    return call([&] { return gateways.contains(id) ? task(*gateways[id]) : network_closed(); });
  }

  // Blocks at first use, so not on the loop.
  Result<std::shared_ptr<const TlsSettings>> tls() {
    const std::lock_guard lock(tls_mutex);
    if (!tls_settings) tls_settings = SBX_TRY(TlsSettings::make(settings.ca_file));
    return tls_settings;
  }

  void stop() {
    loop->call([this] {
      stopped = true;
      gateways.clear();
    });
    workers.stop();
    loop->stop();
    buffers = {};
  }

  const Settings settings;
  const Resolve resolve;
  RelayBuffers buffers;
  const std::shared_ptr<loop::Loop> loop;  // a look-up's thread may hold it for longer
  loop::Workers workers{"sbx-net", 2};
  Budget budget;
  std::map<std::uint64_t, std::unique_ptr<Gateway>> gateways;
  std::uint64_t last_id = 0;
  bool stopped = false;
  std::mutex tls_mutex;
  std::shared_ptr<const TlsSettings> tls_settings;
};

Network::~Network() {
  // The hub outlives its loop's tasks: the service holds it until the loop has stopped.
  loop::contain([this] { hub_->loop->post([&hub = *hub_, id = id_] { hub.gateways.erase(id); }); });
}

std::vector<std::string> Network::denied_since(std::uint64_t mark) const {
  std::vector<std::string> denied = denials_->since(mark);
  // If this call read the tap first, nothing else would wake the loop to report what it saw.
  if (!denied.empty()) {
    hub_->loop->post([&hub = *hub_, id = id_] {
      if (hub.gateways.contains(id)) hub.gateways[id]->names.report_closed_ports();
    });
  }
  return denied;
}

Result<std::string> Network::certificate() {
  if (!authority_) authority_ = SBX_TRY(Authority::make(SBX_TRY(hub_->tls())));
  return authority_->certificate();
}

Status Network::set_access(Access access) {
  if (!access.secrets.empty()) SBX_TRY(certificate());
  std::optional<FirstSockets> first_sockets;
  if (!has_resolver_ && !access.empty())
    first_sockets = SBX_TRY(FirstSockets::make(makers_, hub_->settings.range, access));
  return hub_->call(id_, [&](Hub::Gateway& gateway) -> Status {
    if (first_sockets) {
      SBX_TRY(gateway.names.start(std::move(*first_sockets)));
      has_resolver_ = true;
    }
    gateway.context.authority = authority_;
    gateway.context.access = std::move(access);
    gateway.names.drop_outdated();
    gateway.connections.cut_outdated();
    return {};
  });
}

Result<Traffic> Network::traffic() const {
  Traffic total;
  SBX_TRY(hub_->call(id_, [&](const Hub::Gateway& gateway) {
    total = gateway.connections.traffic();
    return Status();
  }));
  return total;
}

Result<std::uint16_t> Network::expose(std::uint16_t port, std::uint16_t host_port) {
  auto made = make_listener(host_socket, Address::v4(INADDR_LOOPBACK), host_port);
  if (!made) return made.error().within("host port " + std::to_string(host_port));
  Fd listener = made.take();
  host_port = SBX_TRY(local_port(listener.get()));
  SBX_TRY(hub_->call(id_, [&](Hub::Gateway& gateway) -> Status {
    if (gateway.exposed.size() == kMostExposed) {
      return Error{Code::Busy, "a sandbox can expose at most " + std::to_string(kMostExposed) +
                                   " ports at once; close one first"};
    }
    const Route route{Route::Kind::Exposed, "localhost", port};
    auto socket = SBX_TRY(gateway.connections.serve(std::move(listener), route));
    gateway.exposed[host_port] = std::move(socket);
    return {};
  }));
  return host_port;
}

Status Network::unexpose(std::uint16_t host_port) {
  return hub_->call(id_, [&](Hub::Gateway& gateway) -> Status {
    const auto exposed = gateway.exposed.extract(host_port);
    if (!exposed) {
      return Error{Code::NotFound,
                   "host port " + std::to_string(host_port) + " does not lead to this sandbox"};
    }
    gateway.connections.cut(*exposed.mapped());
    return {};
  });
}

Status Network::connect(std::uint16_t port, std::function<void(Result<Fd>)> done) {
  const auto ends = std::make_shared<FdPair>(SBX_TRY(make_socket_pair(SOCK_STREAM)));
  SBX_TRY(set_nonblocking(ends->first.get()));
  const auto opened = [ends, done = std::move(done)](const Status& status) {
    done(status ? Result(std::move(ends->second)) : status.error());
  };
  return hub_->call(id_, [&](Hub::Gateway& gateway) {
    gateway.connections.serve_pair(std::move(ends->first),
                                   {Route::Kind::Exposed, "localhost", port}, opened);
    return Status();
  });
}

void Network::close() {
  hub_->loop->call([this] { hub_->gateways.erase(id_); });
}

Result<std::shared_ptr<Hub>> Service::hub() {
  const std::lock_guard lock(mutex_);
  if (stopped_) return runtime_closed();
  if (!hub_) {
    RelayBuffers buffers = SBX_TRY(RelayBuffers::make());
    std::shared_ptr<loop::Loop> loop = SBX_TRY(loop::Loop::start());
    hub_ = std::make_shared<Hub>(settings_, resolve_, std::move(buffers), std::move(loop));
  }
  return hub_;
}

Result<std::shared_ptr<Network>> Service::attach(const SocketMakers& makers, Observer observer) {
  const std::shared_ptr<Hub> shared = SBX_TRY(hub());
  std::shared_ptr<Network> network;
  SBX_TRY(shared->call([&]() -> Status {
    auto gateway = std::make_unique<Hub::Gateway>(*shared, makers, std::move(observer));
    network = std::make_shared<Network>(shared, ++shared->last_id, makers, gateway->context.denials,
                                        gateway->context.last_visit);
    shared->gateways[shared->last_id] = std::move(gateway);
    return {};
  }));
  return network;
}

void Service::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  if (hub_) std::exchange(hub_, nullptr)->stop();
}

}  // namespace sbx::net
