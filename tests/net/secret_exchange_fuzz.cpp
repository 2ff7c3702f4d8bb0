// The input is what the client says and what the server says in turn, with "|" between them. A "$"
// stands for TOKEN's placeholder, and a "%" for OTHER's.
#include "base/text.hpp"
#include "net/secret_exchange.hpp"
#include "three_secrets.hpp"

namespace {

using namespace sbx;

struct Carried {
  std::string to_server;
  std::string to_client;
  bool objected = false;
};

Carried carry(const net::Secrets& secrets, std::string_view script, std::size_t step) {
  net::SecretExchange exchange(secrets, "good.test", 443, [](const std::string&) {});
  Carried carried;
  for (bool client = true; !script.empty(); client = !client) {
    const std::string_view turn = script.substr(0, script.find('|'));
    script.remove_prefix(std::min(turn.size() + 1, script.size()));
    // What a server sends past a reply depends on what it has been sent meanwhile, so it is not
    // cut.
    const std::size_t size = client ? step : turn.size();
    for (std::size_t at = 0; at < turn.size() && !carried.objected; at += size) {
      const std::string_view bytes = turn.substr(at, size);
      carried.objected =
          (client ? exchange.from_client(bytes, carried.to_server)
                  : exchange.from_server(bytes, carried.to_client, carried.to_server))
              .has_value();
    }
  }
  return carried;
}

// All that a strict server would not take for the headers of a request to good.test.
std::string outside_headers(std::string_view sent) {
  net::HttpRequests server({.host =
                                [](const std::string& name, std::uint16_t) {
                                  return name == "good.test" ? net::Verdict() : net::Objection();
                                },
                            .head =
                                [](std::string& head) {
                                  head.resize(head.find(" HTTP/1.") + 1);
                                  return net::Verdict();
                                }});
  std::string rest;
  while (!sent.empty()) {
    const std::string_view before = sent;
    if (server.take_some(sent, rest)) return rest + server.take_held() + std::string(before);
  }
  return rest + server.take_held();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const net::Secrets secrets = test::three_secrets();
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  // The fuzzer learns values from comparisons, and a longer head would be too long for the server.
  if (input.find("-token") != std::string_view::npos || size > 1000) return 0;
  const std::string script =
      test::filled_in(test::filled_in(input, '$', secrets.by_name().at("TOKEN").placeholder), '%',
                      secrets.by_name().at("OTHER").placeholder);
  const Carried whole = carry(secrets, script, script.size());
  const Carried cut = carry(secrets, script, 3);
  const auto has = [](const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
  };
  if (whole.to_server != cut.to_server || whole.to_client != cut.to_client ||
      has(outside_headers(whole.to_server), test::kTokenValue) ||
      has(whole.to_server, "the-other-token") || has(whole.to_client, test::kTokenValue)) {
    std::abort();
  }
  return 0;
}
