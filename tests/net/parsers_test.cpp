#include "net/dns.hpp"
#include "net/packets.hpp"
#include "net/screen.hpp"
#include "support/support.hpp"

namespace sbx::test {
namespace {

using MakeScreen = std::unique_ptr<net::Screen> (*)(net::Screen::Permits);

bool is_good_name(std::string_view name) { return name == "good.test"; }

struct Screened {
  std::string passed;
  std::string objection;  // "reason name"
};

// Feeds `bytes` whole and then singly, which must come to the same.
Screened screened(MakeScreen make, std::string_view bytes) {
  const auto feed = [&](std::size_t step) {
    const auto screen = make(is_good_name);
    Screened result;
    for (std::size_t at = 0; at < bytes.size() && result.objection.empty(); at += step) {
      const auto objection = screen->inspect(bytes.substr(at, step), result.passed);
      if (objection) result.objection = objection->reason + " " + objection->name;
    }
    return result;
  };
  const Screened whole = feed(bytes.size());
  Screened singly = feed(1);
  CHECK(whole.passed == singly.passed);
  CHECK(whole.objection == singly.objection);
  return singly;
}

TEST_CASE("an answer repeats the question as it was spelt") {
  const std::string packet = dns_query("Good.TEST");
  const auto query = net::parse_query(packet + "an EDNS record");
  REQUIRE(query);
  CHECK(query->name == "good.test");
  CHECK(to_hex(net::make_answer(*query, net::Rcode::NoError, 0xc6120003)) ==
        "123481800001000100000000" + to_hex(packet.substr(12)) +
            "c00c00010001000000010004c6120003");
  const auto six = net::parse_query(dns_query("good.test", 28));
  CHECK(net::make_answer(*six, net::Rcode::NoError, 0xc6120003).size() == packet.size());
}

TEST_CASE("a dot inside a label does not pass for two labels") {
  std::string packet = dns_query("good-test");
  packet[packet.find('-')] = '.';
  CHECK(net::parse_query(packet)->name == "good\\x2etest");
}

TEST_CASE("cut, compressed and overlong queries, and responses, are not queries") {
  const std::string packet = dns_query("good.test");
  for (std::size_t size = 0; size < packet.size(); ++size) {
    CHECK_FALSE(net::parse_query(packet.substr(0, size)));
  }
  CHECK_FALSE(net::parse_query(packet.substr(0, 12) + "\xc0\x0c" + std::string(300, '\0')));
  CHECK_FALSE(net::parse_query(dns_query(join({4, std::string(63, 'a')}, "."))));
  CHECK_FALSE(net::parse_query(net::make_answer(*net::parse_query(packet), net::Rcode::NoError)));
}

TEST_CASE("a ClientHello for an allowed name passes whole, however it is cut") {
  const std::string padding = big_endian(21, 2) + counted(std::string(3000, '\0'), 2);
  for (const std::size_t record_size : {1, 7, 16384}) {
    const std::string bytes =
        client_hello(padding + server_name_extension("GOOD.test."), record_size) + "early data";
    CHECK(screened(net::make_tls_screen, bytes).passed == bytes);
  }
}

TEST_CASE("no byte of a ClientHello passes without one allowed server name") {
  const std::string good = server_name_extension("good.test");
  const std::string bad = server_name_extension("bad.test");
  const std::pair<std::string, std::string> cases[] = {
      {client_hello(bad), "not allowed bad.test"},
      {client_hello(""), "names no server"},
      {client_hello(server_name_extension({"good.test\0.bad.test", 19})), "names no server"},
      {client_hello(good + bad), "malformed"},
      {client_hello(bad + good), "malformed"},
      {client_hello(good + "\1"), "malformed"},
      {client_hello(good + big_endian(21, 2) + counted(std::string(20000, 'x'), 2), 1), "too long"},
      {"GET / HTTP/1.1\r\n", "only TLS"},
  };
  for (const auto& item : cases) {
    const Screened result = screened(net::make_tls_screen, item.first);
    CHECK_MESSAGE(contains(result.objection, item.second), result.objection);
    CHECK(result.passed.empty());
  }
}

TEST_CASE("each request of a connection is checked, and a body is not taken for one") {
  const std::string bad = "GET / HTTP/1.1\r\nHost: bad.test\r\n\r\n";
  const std::string good =
      "GET http://good.test/?a HTTP/1.0\r\nhOST:Good.Test.:80 \r\n\r\n"
      "POST / HTTP/1.1\r\nHost: good.test\r\nContent-Length: 34\r\n\r\n" +
      bad +
      "\r\nPUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nHost: good.test\r\n\r\n22;x=y\r\n" +
      bad +
      "\r\n0\r\nSum: 1\r\n\r\n"
      "PUT / HTTP/1.1\r\nTransfer-Encoding: GZip ,chunked\r\nHost: good.test\r\n\r\n22\r\n" +
      bad + "\r\n0\r\n\r\n";
  const Screened result = screened(net::make_http_screen, good + bad);
  CHECK(result.passed == good);
  CHECK(contains(result.objection, "not allowed bad.test"));
}

TEST_CASE("a request that a server could take for another host's does not pass") {
  const std::string start = "POST / HTTP/1.1\r\nHost: good.test\r\n";
  for (const std::string& head : std::vector<std::string>{
           "GET / HTTP/1.0\r\n",
           "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n",
           "GET / HTTP/1.1\r\nHost: good.test:80@bad.test\r\n",
           "GET http://bad.test/ HTTP/1.1\r\nHost: good.test\r\n",
           "GET http://good.test@bad.test/ HTTP/1.1\r\nHost: good.test\r\n",
           "CONNECT good.test:80 HTTP/1.1\r\nHost: good.test\r\n",
           "PRI * HTTP/2.0\r\n",
           " GET / HTTP/1.1\r\nHost: good.test\r\n",
           "GET  / HTTP/1.1\r\nHost: good.test\r\n",
           start + "Host: good.test\r\n",
           start + "Host : bad.test\r\n",
           start + " .bad.test\r\n",
           start + "X: y\nHost: bad.test\r\n",
           start + "X: y\rHost: bad.test\r\n",
           start + "Content-Length: 1\r\nContent-Length: 2\r\n",
           start + "Content-Length: +1\r\n",
           start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
           start + "Transfer-Encoding: identity\r\n",
           start + "Transfer-Encoding: chunked, gzip\r\n",
           start + "Transfer-Encoding: chunked, chunked\r\n",
           start + "Transfer-Encoding: unknown, chunked\r\n",
           start + "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n",
           start + "X: " + std::string(net::Screen::kMostHeld, 'x') + "\r\n",
           client_hello(""),
       }) {
    const Screened result = screened(net::make_http_screen, head + "\r\n");
    CHECK_MESSAGE(!result.objection.empty(), head.substr(0, 100));
    CHECK(result.passed.empty());
  }
}

TEST_CASE("a chunk of a coded body cannot pass for a request line") {
  const std::string head =
      "PUT / HTTP/1.1\r\nHost: good.test\r\nTransfer-Encoding: gzip, chunked\r\n\r\n";
  const Screened result =
      screened(net::make_http_screen, head + "12;x / HTTP/1.1\r\nHost: bad.test\r\n\r\n");
  CHECK(result.passed == head);
  CHECK(contains(result.objection, "well-formed"));
}

TEST_CASE("only the server's consent to an upgrade ends the checking") {
  for (const bool consents : {false, true}) {
    const auto screen = net::make_http_screen(is_good_name);
    std::string passed;
    CHECK_FALSE(
        screen->inspect("GET / HTTP/1.1\r\nHost: good.test\r\nUpgrade: websocket\r\n\r\n", passed));
    screen->inspect_reply("HTTP/1.1 ", passed);
    screen->inspect_reply(consents ? "101 Switching Protocols\r\n" : "200 OK\r\n", passed);
    CHECK(screen->inspect("\x81\x01", passed).has_value() != consents);
  }
}

}  // namespace
}  // namespace sbx::test
