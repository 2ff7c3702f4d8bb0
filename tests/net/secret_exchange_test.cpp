#include "net/secret_exchange.hpp"

#include "base/text.hpp"
#include "support/support.hpp"
#include "three_secrets.hpp"

namespace sbx::test {
namespace {

// In what it is told and in what it gives, "$" is TOKEN's placeholder and "@" its value.
struct Exchange {
  [[nodiscard]] std::string spelt(std::string_view text) const {
    return filled_in(filled_in(text, '$', secrets.by_name().at("TOKEN").placeholder), '@',
                     kTokenValue);
  }
  // Each says what the other end then gets, one byte at a time.
  void client(std::string_view said, std::string_view heard) {
    for (const char byte : spelt(said)) REQUIRE_FALSE(exchange.from_client({&byte, 1}, to_server));
    CHECK(std::exchange(to_server, {}) == spelt(heard));
  }
  void server(std::string_view said, std::string_view heard) {
    std::string to_client;
    for (const char byte : spelt(said))
      REQUIRE_FALSE(exchange.from_server({&byte, 1}, to_client, to_server));
    CHECK(to_client == spelt(heard));
  }
  void server(std::string_view said) { server(said, said); }

  net::Secrets secrets = three_secrets();
  std::vector<std::string> used;
  net::SecretExchange exchange{secrets, "good.test", 443,
                               [this](const std::string& name) { used.push_back(name); }};
  std::string to_server;
};

constexpr const char* kAsked = "GET / HTTP/1.1\r\nHost: good.test\r\nA: $\r\n\r\n";
constexpr const char* kSent = "GET / HTTP/1.1\r\nHost: good.test\r\nA: @\r\nX-Key: k3y\r\n\r\n";

TEST_CASE_FIXTURE(Exchange, "only the values of headers are swapped, and only for their host") {
  const std::string other = secrets.by_name().at("OTHER").placeholder;
  const std::string body = "2b\r\n$\r\n0\r\nTrailer: $\r\n\r\n";
  const std::string start = "POST /$?$ HTTP/1.1\r\nHost: Good.Test:443\r\n";
  const std::string rest = "B: " + other + "\r\nTransfer-Encoding: chunked\r\n";
  client(start + "x-KEY: mine\r\n$:a $,$\r\n" + rest + "\r\n" + body,
         start + "$:a @,@\r\n" + rest + "X-Key: k3y\r\n\r\n" + body);
  CHECK(used == std::vector<std::string>{"KEY", "TOKEN"});
}

TEST_CASE_FIXTURE(Exchange, "Basic authentication is swapped, and a reply's head is swapped back") {
  const std::string fake = to_base64(spelt("me:$"));
  const std::string real = to_base64(spelt("me:@"));
  client("GET / HTTP/1.1\r\nHost: good.test\r\nauthorization: basic " + fake + "\r\n\r\n",
         "GET / HTTP/1.1\r\nHost: good.test\r\nauthorization: Basic " + real +
             "\r\nX-Key: k3y\r\n\r\n");
  server("HTTP/1.1 302 @\r\nLocation: /?@\r\nSeen: " + real + "\r\nContent-Length: 3\r\n\r\nk3y",
         "HTTP/1.1 302 $\r\nLocation: /?$\r\nSeen: " + fake + "\r\nContent-Length: 3\r\n\r\nk3y");
}

TEST_CASE_FIXTURE(Exchange,
                  "a secret with a header goes in no other, and none goes in the framing") {
  const std::string head = "GET / HTTP/1.1\r\nHost: good.test\r\nExpect: $\r\nA: " +
                           secrets.by_name().at("KEY").placeholder + "\r\n";
  client(head + "\r\n", head + "X-Key: k3y\r\n\r\n");
}

TEST_CASE_FIXTURE(Exchange, "interim replies cannot be made to grow without bound") {
  client(kAsked, kSent);
  std::string replies;
  while (replies.size() < 200'000) replies += spelt("HTTP/1.1 103 @@@@@@@@\r\n\r\n");
  std::string to_client;
  CHECK(exchange.from_server(replies, to_client, to_server));
  CHECK(to_client.size() < 300'000);
}

TEST_CASE("a request waits for the whole of the reply before it") {
  for (const std::string reply :
       {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", "HTTP/1.1 204 Nothing\n\n",
        "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n",
        "HTTP/1.1 103 Hint\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: "
        "chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"}) {
    INFO(reply);
    Exchange each;
    each.client(std::string(kAsked) + kAsked, kSent);
    std::string to_client;
    REQUIRE_FALSE(
        each.exchange.from_server(reply.substr(0, reply.size() - 1), to_client, each.to_server));
    CHECK(each.to_server.empty());
    REQUIRE_FALSE(
        each.exchange.from_server(reply.substr(reply.size() - 1), to_client, each.to_server));
    CHECK(to_client == reply);
    each.client("", kSent);
  }
}

TEST_CASE_FIXTURE(Exchange, "the reply to HEAD has no body") {
  client("HEAD / HTTP/1.1\r\nHost: good.test\r\n\r\n",
         "HEAD / HTTP/1.1\r\nHost: good.test\r\nX-Key: k3y\r\n\r\n");
  server("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n");
  client(kAsked, kSent);
}

TEST_CASE_FIXTURE(Exchange, "nothing is swapped once the server has switched protocols") {
  client(std::string(kAsked) + kAsked, kSent);
  server("HTTP/1.1 101 Switching\r\n\r\nframes");
  client(kAsked, std::string(kAsked) + kAsked);
}

TEST_CASE("no request follows one that the server may have read otherwise") {
  const auto head = [](const std::string& method, const std::string& more = "") {
    return method + " / HTTP/1.1\r\nHost: good.test\r\nContent-Length: 4\r\n" + more + "\r\n";
  };
  const std::string empty = "Content-Length: 0\r\n\r\n";
  Exchange each;
  SUBCASE("a body where none is expected") {
    each.client(head("GET") + "POST", head("GET", "X-Key: k3y\r\n") + "POST");
    each.server("HTTP/1.1 200 OK\r\n" + empty, "HTTP/1.1 200 OK\r\nConnection: close\r\n" + empty);
  }
  SUBCASE("a reply before the end of the body") {
    each.client(head("POST"), head("POST", "X-Key: k3y\r\n"));
    each.server("HTTP/1.1 401 No\r\n" + empty, "HTTP/1.1 401 No\r\nConnection: close\r\n" + empty);
    each.client("POST", "POST");
  }
  SUBCASE("a body that the server turned away") {
    each.client(head("POST") + "POST", head("POST", "X-Key: k3y\r\n") + "POST");
    each.server("HTTP/1.1 404 No\r\n" + empty, "HTTP/1.1 404 No\r\nConnection: close\r\n" + empty);
  }
  SUBCASE("a reply whose chunks only the client can follow") {
    each.client(kAsked, kSent);
    each.server("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2 \nok\n0\n\n");
    CHECK_FALSE(each.exchange.spent());
  }
  SUBCASE("a reply to no request") {
    each.client(kAsked, kSent);
    each.server("HTTP/1.1 200 OK\r\n" + empty + "HTTP/1.1 200 @\r\n",
                "HTTP/1.1 200 OK\r\n" + empty);
  }
  each.client(kAsked, "");
  CHECK(each.exchange.spent());
}

TEST_CASE("a request that could take a secret elsewhere is refused whole") {
  const std::string host = "Host: good.test\r\n";
  for (const std::string& head : std::vector<std::string>{
           "GET / HTTP/1.1\r\nHost: other.test\r\n", "GET / HTTP/1.1\r\nHost: good.test:8443\r\n",
           "GET / HTTP/1.1\r\n", "GET / HTTP/1.1\r\n" + host + host,
           "GET http://good.test/ HTTP/1.1\r\n" + host,
           "GET https://other.test/ HTTP/1.1\r\n" + host, "TRACE / HTTP/1.1\r\n" + host,
           "CONNECT good.test:443 HTTP/1.1\r\n" + host, "PRI * HTTP/2.0\r\n",
           "GET / HTTP/1.1\r\n" + host + "Connection: Content-Length\r\n",
           "GET / HTTP/1.1\r\n" + host + "Upgrade: h2c\r\n",
           "GET / HTTP/1.1\r\n" + host + "Authorization: a\r\nAuthorization: b\r\n",
           "GET / HTTP/1.1\r\n" + host + " folded\r\n",
           "GET / HTTP/1.1\r\n" + host + "A: " + std::string(70000, 'a') + "\r\n"}) {
    INFO(head.substr(0, 80));
    Exchange each;
    CHECK(each.exchange.from_client(each.spelt(head + "A: $\r\n\r\n"), each.to_server));
    CHECK(each.to_server.empty());
    CHECK(each.used.empty());
  }
}

}  // namespace
}  // namespace sbx::test
