#include <future>

#include "net/guest.hpp"

namespace sbx::test {
namespace {

// A client in a sandbox, connected to a server on the host.
struct Linked {
  net::Service service{pinned(), resolve_nothing};
  Server server;
  std::string destination = net::with_port("origin.test", server.port);
  Guest guest{service, {destination}};
  Fd client = must(guest.dial("Origin.TEST", server.port));
  Fd origin = server.accept();
};

// No stretch of it repeats at a power of two, so a lost or doubled buffer shows.
std::string patterned(std::size_t size) {
  std::string bytes;
  for (int i = 0; i < 251; ++i) bytes += static_cast<char>(i);
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

TEST_CASE_FIXTURE(Linked, "a server may speak first, and answer after a half-close") {
  say(origin, "220 ready");
  CHECK(hear(client, 9) == "220 ready");
  say(client, "question");
  ::shutdown(client.get(), SHUT_WR);
  CHECK(must(read_all(origin.get())) == "question");
  say(origin, "answer");
  origin.reset();
  CHECK(must(read_all(client.get())) == "answer");

  const net::Event event = guest.first_event();
  CHECK(event.kind == net::Event::Kind::Outbound);
  CHECK(event.destination == destination);
  CHECK(event.bytes_sent == 8);
  CHECK(event.bytes_received == 15);
  CHECK(guest.denied().empty());
}

TEST_CASE_FIXTURE(Linked, "50 MiB go each way at once, every byte in its place") {
  const std::string bytes = patterned(std::size_t{50} << 20);
  const auto send_all = [&](const Fd* socket) {
    say(*socket, bytes);
    ::shutdown(socket->get(), SHUT_WR);
  };
  const auto up = std::async(std::launch::async, send_all, &client);
  const auto down = std::async(std::launch::async, send_all, &origin);
  CHECK((hear(origin, bytes.size() + 1) == bytes));
  CHECK((hear(client, bytes.size() + 1) == bytes));
  up.wait();
  down.wait();
  CHECK(guest.first_event().bytes_sent == bytes.size());
}

TEST_CASE_FIXTURE(Linked, "a server that does not read slows its client, and no other") {
  constexpr std::size_t kBound = std::size_t{128} << 20;
  const std::string block(1 << 20, 'x');
  std::size_t sent = 0;
  for (pollfd room{client.get(), POLLOUT}; sent < kBound && ::poll(&room, 1, 300) == 1;) {
    sent += std::max<ssize_t>(::send(client.get(), block.data(), block.size(), MSG_DONTWAIT), 0);
  }
  CHECK(sent < kBound);

  const Fd other = must(guest.dial("origin.test", server.port));
  say(other, "only this");
  ::shutdown(other.get(), SHUT_WR);
  CHECK(must(read_all(server.accept().get())) == "only this");
  client.reset();
  CHECK(must(read_all(origin.get())).size() == sent);
}

TEST_CASE_FIXTURE(Linked, "a reset arrives as a reset, after the bytes before it") {
  say(origin, "partial");
  net::reset_on_close(origin.get());
  origin.reset();
  CHECK(hear(client, 7) == "partial");
  CHECK(is_reset(client));
}

TEST_CASE_FIXTURE(Linked, "urgent data does not stall the stream") {
  say(client, "before");
  REQUIRE(::send(client.get(), "!", 1, MSG_OOB) == 1);
  say(client, "after");
  client.reset();
  CHECK(must(read_all(origin.get())) == "beforeafter");
}

TEST_CASE_FIXTURE(Linked, "closing the network resets its connections and reports them") {
  say(client, "abc");
  CHECK(hear(origin, 3) == "abc");
  guest.network->close();
  REQUIRE(guest.events().size() == 1);
  CHECK(guest.events()[0].bytes_sent == 3);
  CHECK(is_reset(origin));
  CHECK(failure(guest.network->expose(80)).code == Code::Closed);
}

TEST_CASE("a host port is reached as host.internal, and no other is") {
  net::Service service({}, resolve_nothing);
  const Server open;
  const Server closed;
  const Guest guest(service, {}, {open.port});
  const Fd client = must(guest.dial("host.internal", open.port));
  say(open.accept(), "hello");
  CHECK(hear(client, 5) == "hello");
  CHECK(failure(guest.dial("host.internal", closed.port)).number == ECONNREFUSED);
  CHECK(guest.denied() == net::with_port("host.internal", closed.port));
}

TEST_CASE("an exposed port leads inside until it is closed") {
  net::Service service({}, resolve_nothing);
  Guest guest(service, {});
  const Server server(guest.inside);
  const std::uint16_t port = must(guest.network->expose(server.port));
  const Fd client = must(connect_to(net::host_socket, loopback(), port));
  const Fd served = server.accept();
  say(served, "page");
  CHECK(hear(client, 4) == "page");

  must(guest.network->unexpose(port));
  CHECK(is_reset(client));
  CHECK(guest.first_event().kind == net::Event::Kind::Inbound);
  CHECK(guest.first_event().bytes_sent == 4);
  CHECK(failure(guest.network->unexpose(port)).code == Code::NotFound);
}

TEST_CASE("an exposed port with no server resets its client") {
  net::Service service({}, resolve_nothing);
  Guest guest(service, {});
  const auto client = connect_to(net::host_socket, loopback(), must(guest.network->expose(8000)));
  CHECK((client ? is_reset(*client) : client.error().number == ECONNRESET));
  CHECK(contains(guest.first_event().reason, "refused"));
}

struct Proxied {
  Server proxy;
  net::Service service{{.upstream_proxy = net::Proxy{"127.0.0.1", proxy.port, "me:secret"}},
                       [](const std::string& name) {
                         return name == "inner.test" ? net::Addresses({loopback()})
                                                     : resolve_nothing(name);
                       }};
  Guest guest{service, {"*.test", "far.test:22"}};
  std::string request = "GET / HTTP/1.1\r\nHost: far.test\r\n\r\n";

  [[nodiscard]] Fd tunnel(const std::string& to) const {
    const std::string wanted = "CONNECT " + to + " HTTP/1.1\r\nHost: " + to +
                               "\r\nProxy-Authorization: Basic bWU6c2VjcmV0\r\n\r\n";
    Fd socket = proxy.accept();
    CHECK(hear(socket, wanted.size()) == wanted);
    return socket;
  }
};

TEST_CASE_FIXTURE(Proxied, "a greeting on the heels of the proxy's answer is kept") {
  const Fd client = must(guest.dial("far.test", 22));
  say(tunnel("far.test:22"), "HTTP/1.1 200 OK\r\nVia: x\r\n\r\nSSH-2.0");
  CHECK(must(read_all(client.get())) == "SSH-2.0");
}

TEST_CASE_FIXTURE(Proxied, "a proxy's refusal reaches the sandbox as a status, not as its page") {
  const Fd client = must(guest.dial("far.test", 80));
  say(client, request);
  say(tunnel("far.test:80"), "HTTP/1.1 407 me:secret\r\n\r\nme:secret is wrong");
  const std::string reply = must(read_all(client.get()));
  CHECK(reply.starts_with("HTTP/1.1 502"));
  CHECK(contains(reply, "upstream proxy: CONNECT got status 407"));
  CHECK_FALSE(contains(reply, "secret"));
}

TEST_CASE_FIXTURE(Proxied, "interim answers to CONNECT are passed over") {
  const Fd client = must(guest.dial("far.test", 22));
  say(tunnel("far.test:22"),
      "HTTP/1.1 100 Wait\r\n\r\nHTTP/1.1 102 More\r\n\r\nHTTP/1.1 200 OK\r\n\r\nSSH-2.0");
  CHECK(must(read_all(client.get())) == "SSH-2.0");
}

TEST_CASE_FIXTURE(Proxied, "a proxy that opens no tunnel to port 80 is given one request") {
  const Fd client = must(guest.dial("far.test", 80));
  say(client,
      "POST /a?b HTTP/1.1\r\nHost: far.test:22\r\nConnection: host\r\nProxy-Authorization: "
      "x\r\nContent-Length: 2\r\n\r\no");
  say(tunnel("far.test:80"), "HTTP/1.1 403 Forbidden\r\n\r\nme:secret may not");
  Fd server = proxy.accept();
  say(client, "k" + request);
  ::shutdown(client.get(), SHUT_WR);
  CHECK(must(read_all(server.get())) ==
        "POST http://far.test/a?b HTTP/1.1\r\nHost: far.test:22\r\nContent-Length: 2\r\n"
        "Proxy-Authorization: Basic bWU6c2VjcmV0\r\nConnection: close\r\n\r\nok");
  std::string reply = "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\n\r\nbody";
  std::string heard = reply;
  SUBCASE("its reply passes") {}
  SUBCASE("but not an error's page") {
    reply = "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 404 me:secret\r\nA: me:secret\r\n\r\nme:secret";
    heard =
        "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 404 Error\r\nConnection: close\r\nContent-Length: "
        "0\r\n\r\n";
  }
  say(server, reply);
  server.reset();
  CHECK(must(read_all(client.get())) == heard);
}

TEST_CASE_FIXTURE(Proxied, "such a proxy gets no request for another name, and none to repeat") {
  for (const char* asked :
       {"GET / HTTP/1.1\r\nHost: inner.test\r\n\r\n", "TRACE / HTTP/1.1\r\nHost: far.test\r\n\r\n",
        "GET http://far.test:22/ HTTP/1.1\r\nHost: far.test\r\n\r\n"}) {
    const Fd client = must(guest.dial("far.test", 80));
    say(client, asked);
    say(tunnel("far.test:80"), "HTTP/1.1 403 Forbidden\r\n\r\n");
    CHECK(hear(client, 12) == "HTTP/1.1 403");
    CHECK(hear(proxy.accept(), 1).empty());
  }
}

// A listener whose queue is full drops further attempts, as a dead address does.
TEST_CASE("a slow address is not given up for a dead one") {
  const Server slow;
  const net::Address other = net::Address::v4(INADDR_LOOPBACK + 1);
  const Server dead(net::host_socket, other, slow.port);
  for (const Server* server : {&slow, &dead}) REQUIRE(::listen(server->listener.get(), 0) == 0);
  const Fd first = must(connect_to(net::host_socket, loopback(), slow.port));
  const Fd second = must(connect_to(net::host_socket, other, slow.port));
  // A proxy's addresses are the only ones on the loopback that a look-up may give.
  net::Service service{
      {.upstream_proxy = net::Proxy{"proxy.test", slow.port, ""}}, [&](const std::string& name) {
        return name == "proxy.test" ? net::Addresses({loopback(), other}) : resolve_nothing(name);
      }};
  const Guest guest{service, {"far.test:22"}};
  const Fd client = must(guest.dial("far.test", 22));
  CHECK_FALSE(is_readable(client, 2300));
  (void)slow.accept();
  CHECK(hear(slow.accept(), 7) == "CONNECT");
}

TEST_CASE("the resolver answers over TCP too, however its queries are cut") {
  net::Service service(pinned(), resolve_nothing);
  const Guest guest(service, {"origin.test"});
  const auto framed = [](const std::string& packet) {
    return std::string{'\0', static_cast<char>(packet.size())} + packet;
  };
  const auto answer = [](const Fd& from) {
    return hear(from, net::Reader(hear(from, 2)).number(2));
  };
  const auto open = [&] { return must(connect_to(guest.inside, net::Range().resolver(), 53)); };
  std::vector<Fd> idle(40);
  std::ranges::generate(idle, open);
  const Fd stream = open();
  for (const char byte : framed(dns_query("other.test", 1))) say(stream, {&byte, 1});
  say(stream, framed("") + framed(dns_query("origin.test", 1)));
  ::shutdown(stream.get(), SHUT_WR);
  CHECK((answer(stream).at(3) & 15) == 3);
  const std::string found = answer(stream);
  CHECK(net::Address::v4(net::Reader(found.substr(found.size() - 4)).number(4)).number() ==
        guest.ask("origin.test").address->number());
  CHECK(guest.denied() == "other.test");
  const Fd oversized = open();
  say(oversized, "\xff\xff more");
  CHECK(hear(oversized, 1).empty());
}

TEST_CASE_FIXTURE(Proxied, "the proxy is not asked for a name that the host knows to be local") {
  const Fd client = must(guest.dial("inner.test", 443));
  say(client, client_hello(server_name_extension("inner.test")));
  CHECK(to_hex(must(read_all(client.get()))) == "15030300020231");
  CHECK(guest.denied() == "inner.test:443");
  CHECK_FALSE(is_readable(proxy.listener));
}

TEST_CASE_FIXTURE(Proxied, "a later request for another host never reaches the server") {
  const Fd client = must(guest.dial("far.test", 80));
  say(client, request);
  const Fd server = tunnel("far.test:80");
  say(server, "HTTP/1.1 200 OK\r\n\r\n");
  CHECK(hear(server, request.size()) == request);
  say(client, "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n");
  CHECK(is_reset(server));
  CHECK(guest.denied() == "example.com:80");
}

TEST_CASE_FIXTURE(Proxied, "a WebSocket's frames pass once the server has switched") {
  const Fd client = must(guest.dial("far.test", 80));
  say(client, request);
  const Fd server = tunnel("far.test:80");
  say(server, "HTTP/1.1 200 OK\r\n\r\n");
  CHECK(hear(server, request.size()) == request);
  say(server, "HTTP/1.1 101 \r\n\r\n");
  CHECK(hear(client, 17).size() == 17);
  say(client, "\x81\x01");
  CHECK(hear(server, 2) == "\x81\x01");
}

}  // namespace
}  // namespace sbx::test
