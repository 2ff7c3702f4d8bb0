#include <atomic>
#include <deque>
#include <future>

#include "net/dns_server.hpp"
#include "net/guest.hpp"

namespace sbx::test {
namespace {

constexpr std::uint32_t kServerFailure = 2;
constexpr std::uint32_t kNoSuchName = 3;

TEST_CASE("a name that is not allowed is refused, and never looked up") {
  std::atomic<int> lookups = 0;
  net::Service service({}, [&](const std::string& name) {
    ++lookups;
    return resolve_nothing(name);
  });
  Guest guest(service, {"a.test:22"});
  CHECK(guest.ask("Secret.b.test").code == kNoSuchName);
  CHECK(guest.ask("host.internal").code == kNoSuchName);
  CHECK(guest.ask("1.0.0.127.in-addr.arpa", 12).code == kNoSuchName);
  CHECK(guest.denied() == "secret.b.test host.internal");
  CHECK(guest.first_event().reason == "the name is not allowed");

  const std::uint64_t mark = guest.network->mark();
  const Answer six = guest.ask("a.test", 28);
  CHECK((six.code == 0 && !six.address));
  CHECK(guest.ask("a.test").address == guest.ask("A.test").address);
  CHECK(lookups == 0);
  // Only a connection makes the host look a name up.
  const auto client = guest.dial("a.test", 22);
  CHECK(eventually([&] { return lookups == 1; }));
  CHECK(guest.network->denied_since(mark).empty());
}

TEST_CASE("another port of an allowed name is refused, and reported") {
  net::Service service(pinned(), resolve_nothing);
  Guest guest(service, {"origin.test"});
  CHECK(failure(connect_to(guest.inside, loopback(), 22)).number == ECONNREFUSED);
  CHECK(failure(guest.dial("origin.test", 22)).number == ECONNREFUSED);
  CHECK(guest.denied() == "origin.test:22");
  CHECK(guest.first_event().reason == "the port is not allowed");
}

TEST_CASE("a name that resolves to loopback is refused") {
  net::Service service({});
  const Server server;
  Guest guest(service, {net::with_port("localhost", server.port)});
  const auto client = guest.dial("localhost", server.port);
  CHECK(guest.first_event().reason == "the name resolves to a loopback address");
  CHECK(guest.denied() == net::with_port("localhost", server.port));
  CHECK_FALSE(is_readable(server.listener));
}

TEST_CASE("a wrong Host is told why") {
  net::Service service({}, resolve_nothing);
  const Guest guest(service, {"a.test"});
  const Fd client = must(guest.dial("a.test", 80));
  say(client, "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n");
  const std::string reply = must(read_all(client.get()));
  CHECK(reply.starts_with("HTTP/1.1 403"));
  CHECK(reply.ends_with("b.test:80: the HTTP request's host is not allowed\n"));
  CHECK(guest.denied() == "b.test:80");
}

TEST_CASE("a server inside that has the port on every address is named as the obstacle") {
  net::Service service({}, resolve_nothing);
  Guest guest(service, {"a.test:8000"});
  Server server(guest.inside, net::Address::v4(INADDR_ANY), 8000);
  CHECK(guest.ask("a.test").code == kServerFailure);
  CHECK(contains(guest.first_event().reason, "a server in the sandbox"));
  server.listener.reset();
  CHECK(guest.ask("a.test").address);
}

TEST_CASE("look-ups that hang hold up neither another sandbox nor closing") {
  std::promise<void> release;
  const auto hanging = std::make_shared<std::atomic<std::size_t>>(0);
  net::Service service({}, [hanging, released = release.get_future().share()](const auto& name) {
    if (name.ends_with(".slow.test")) {
      ++*hanging;
      released.wait_for(std::chrono::seconds(2 * kPatienceSeconds));
      --*hanging;
    }
    return resolve_nothing(name);
  });
  const Guest slow(service, {"*.slow.test:22"});
  Guest other(service, {"quick.test:22"});
  std::deque<Fd> clients;
  for (std::size_t i = 0; i < 3 * net::Lookups::kMostAtOnce; ++i) {
    clients.push_back(must(slow.dial("n" + std::to_string(i) + ".slow.test", 22)));
  }
  REQUIRE(eventually([&] { return *hanging == net::Lookups::kMostAtOnce; }));
  const auto client = other.dial("quick.test", 22);
  CHECK(other.first_event().reason == "no such name");
  service.stop();
  CHECK(*hanging == net::Lookups::kMostAtOnce);
  release.set_value();
  CHECK(eventually([&] { return *hanging == 0; }));
}

TEST_CASE("a flood of refusals makes few reports, with exact totals") {
  constexpr std::uint64_t kQueries = 3000;
  net::Service service({}, resolve_nothing);
  Guest guest(service, {"a.test"});
  const Fd socket = guest.resolver();
  const double start = monotonic_now();
  for (std::uint64_t i = 0; i < kQueries; ++i) {
    say(socket, dns_query("n" + std::to_string(i) + ".test"));
    if (hear(socket, 512).empty()) FAIL("no answer");
  }
  guest.network->close();
  const double each_second = net::EventReporter::kPerSecond + net::EventReporter::kMostMerged + 1;
  CHECK(guest.events().size() <=
        net::EventReporter::kBurst + (monotonic_now() - start + 1) * each_second);
  std::uint64_t total = 0;
  for (const net::Event& event : guest.events()) total += event.count;
  CHECK(total == kQueries);
  CHECK(guest.network->denied_since(0).size() == net::Denials::kMostKept);
}

TEST_CASE("names past the cap take the place of unused ones, at new addresses") {
  net::Service service({}, resolve_nothing);
  Guest guest(service, {"*.test:22"});
  const std::size_t before = own_descriptors().size();
  std::set<std::uint32_t> addresses;
  for (std::size_t i = 0; i < net::DnsServer::kMost + 20; ++i) {
    Answer answer;
    const std::string name = "n" + std::to_string(i) + ".test";
    REQUIRE(eventually([&] { return (answer = guest.ask(name)).address.has_value(); }));
    addresses.insert(answer.address->number());
  }
  CHECK(addresses.size() == net::DnsServer::kMost + 20);
  CHECK(own_descriptors().size() <= before + net::DnsServer::kMost);
}

TEST_CASE("connections past the cap are refused, and another sandbox is still served") {
  net::Service service(pinned(), resolve_nothing);
  const Server server;
  Guest greedy(service, {"a.test:443"});
  const Guest other(service, {net::with_port("origin.test", server.port)});
  const net::Address address = *greedy.ask("a.test").address;
  std::deque<Result<Fd>> held;
  for (std::size_t i = 0; i <= net::Connections::kMost; ++i) {
    held.push_back(connect_to(greedy.inside, address, 443));
  }
  CHECK(greedy.first_event().reason == "too many open connections");
  CHECK((held.back() ? is_reset(*held.back()) : held.back().error().number == ECONNRESET));
  CHECK_FALSE(is_readable(*held.front()));

  const Fd client = must(other.dial("origin.test", server.port));
  say(server.accept(), "served");
  CHECK(hear(client, 6) == "served");
}

TEST_CASE("an unused service holds no descriptor, and a closed network gives all of its back") {
  {
    const auto first = must(loop::Loop::start());
  }  // libuv keeps one pipe for good
  const std::size_t unused = own_descriptors().size();
  net::Service service(pinned(), resolve_nothing);
  CHECK(own_descriptors().size() == unused);
  {
    const Server server;
    const Guest guest(service, {net::with_port("origin.test", server.port)}, {server.port});
    const Fd client = must(guest.dial("origin.test", server.port));
    must(guest.network->expose(80));
  }
  service.stop();
  CHECK(own_descriptors().size() == unused);
}

}  // namespace
}  // namespace sbx::test
