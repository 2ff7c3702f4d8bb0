#include "base/fields.hpp"
#include "net/budget.hpp"
#include "net/settings.hpp"
#include "support/support.hpp"

namespace sbx::test {
namespace {

net::Allowlist allowing(const std::vector<std::string>& entries) {
  return must(net::Allowlist::parse(entries));
}

std::string entry_fault(const std::string& entry) {
  return failure(net::Allowlist::parse({entry})).message;
}

TEST_CASE("the guard names every address that is not public") {
  const std::map<std::string, std::vector<std::string>> kinds = {
      {"loopback",
       {"127.0.0.1", "127.255.255.255", "0.0.0.0", "0.1.2.3", "::1", "::", "::ffff:127.0.0.1",
        "::ffff:7f00:1", "64:ff9b::7f00:1", "2002:7f00:1::"}},
      {"private",
       {"10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255", "192.168.1.1", "100.64.0.0",
        "100.100.100.200", "100.127.255.255", "fc00::1", "fd00:ec2::254", "fec0::1",
        "::ffff:10.0.0.1", "64:ff9b::192.168.0.1", "2002:a00:1::1"}},
      {"link-local", {"169.254.0.1", "169.254.170.2", "fe80::1", "febf::1"}},
      {"metadata",
       {"169.254.169.254", "168.63.129.16", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe"}},
      {"multicast", {"224.0.0.1", "239.255.255.255", "ff02::1"}},
      {"reserved",
       {"192.0.0.192", "198.18.0.1", "198.19.255.255", "255.255.255.255", "::127.0.0.1",
        "::ffff:0:7f00:1", "64:ff9b:1::808:808", "2001::1", "2001:db8::1", "100::1"}},
      {"public",
       {"9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255",
        "128.0.0.0", "169.253.255.255", "172.15.255.255", "172.32.0.0", "192.169.0.0", "198.20.0.0",
        "223.255.255.255", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1", "2002:b00:1::", "2001:200::1",
        "2600::1"}},
  };
  for (const auto& kind : kinds) {
    for (const std::string& text : kind.second) {
      CAPTURE(text);
      const auto address = net::Address::parse(text);
      REQUIRE(address);
      CHECK(std::string(net::guarded_kind(*address).value_or("public")) == kind.first);
    }
  }
}

TEST_CASE("an entry opens its own name and ports, whatever its case or trailing dot") {
  const auto list = allowing({"Example.COM.", " git.test:22 ", "*.wild.test"});
  CHECK(list.ports_of("example.com") == std::set<std::uint16_t>{80, 443});
  CHECK(list.ports_of("git.test") == std::set<std::uint16_t>{22});
  CHECK(list.permits("a.wild.test", 443));
  CHECK(list.permits("a.b.wild.test", 80));
  for (const char* name : {"wild.test", "notwild.test", "www.example.com", "example.com.x.test"}) {
    CHECK(list.ports_of(name).empty());
  }
}

TEST_CASE("a star opens public names only") {
  const auto list = allowing({"*"});
  CHECK(list.ports_of("example.com") == std::set<std::uint16_t>{80, 443});
  for (const char* name : {"localhost", "a.localhost", "intranet", "host.internal", "x.local"}) {
    CHECK(list.ports_of(name).empty());
  }
}

TEST_CASE("a URL is refused with the entry to write, and without its password") {
  CHECK(entry_fault("https://Example.com/simple/").ends_with(R"(write "example.com")"));
  CHECK(entry_fault("example.com/path").ends_with(R"(write "example.com")"));
  CHECK(entry_fault("ssh://git@example.com/x").ends_with(R"(write "example.com:22")"));
  CHECK(entry_fault("git@example.com:team/x.git").ends_with(R"(write "example.com:22")"));
  const std::string fault = entry_fault("http://me:secret@example.com:8080/?a=b");
  CHECK(fault.ends_with(R"(write "example.com:8080")"));
  CHECK_FALSE(contains(fault, "secret"));
}

TEST_CASE("an address is refused as an entry in every spelling") {
  for (const char* entry : {"127.0.0.1", "127.0.0.1:80", "127.1", "2130706433", "0x7F000001", "::1",
                            "[::1]:80", "127.0.0.0/8", "http://127.0.0.1/"}) {
    CHECK_MESSAGE(contains(entry_fault(entry), "is an address"), entry);
  }
  for (const char* entry : {"", ".", "a..test", ".example.com", "*example.com", "a.*.test", "*.",
                            "a b.test", "bücher.test", "127.0.0.1."}) {
    CHECK_MESSAGE(contains(entry_fault(entry), "is not a name"), entry);
  }
  for (const char* entry : {"a.test:", "a.test:0", "a.test:65536", "a.test:-1", "a.test:*"}) {
    CHECK_MESSAGE(contains(entry_fault(entry), "1 to 65535"), entry);
  }
  CHECK(contains(entry_fault("host.internal:80"), "host_ports"));
  CHECK(contains(failure(net::Allowlist::parse({1025, "a.test"})).message, "1024"));
}

TEST_CASE("a list lies within another only if all that it opens does") {
  const auto bound = allowing({"example.com", "*.a.test", "b.test:22"});
  const auto outside = [&](const char* entry) {
    return allowing({entry}).first_outside(bound).value_or("");
  };
  for (const char* entry : {"example.com:443", "x.a.test", "*.a.test", "*.x.a.test", "b.test:22"}) {
    CHECK(outside(entry).empty());
  }
  CHECK(outside("a.test") == "a.test:80");
  CHECK(outside("*.test") == "*.test:80");
  CHECK(outside("*.example.com") == "*.example.com:80");
  CHECK(outside("example.com:22") == "example.com:22");
  CHECK(outside("*") == "*:80");
  CHECK_FALSE(allowing({"*", "*.test", "a.test"}).first_outside(allowing({"*"})));
  CHECK(allowing({"*.internal"}).first_outside(allowing({"*"})));
  CHECK(allowing({"a.test"}).first_outside({}));
}

TEST_CASE("the network section is read, and its faults are named") {
  const auto settings = must(read_section<net::Settings>(R"({"range": "100.64.8.0/22",
    "hosts": {"Mirror.test.": "::1"}, "upstream_proxy": "http://me:p%40%3A@[::1]:3128/"})"));
  CHECK(settings.range.resolver().text() == "100.64.8.1");
  CHECK(settings.hosts.at("mirror.test").text() == "::1");
  CHECK(settings.upstream_proxy->host == "::1");
  CHECK(settings.upstream_proxy->port == 3128);
  CHECK(settings.upstream_proxy->credentials == "me:p@:");

  const auto fault = [](const char* text) {
    return failure(read_section<net::Settings>(text)).message;
  };
  CHECK(contains(fault(R"({"range": "198.18.0.1/15"})"), R"(write "198.18.0.0/15")"));
  CHECK(contains(fault(R"({"range": "198.18.0.0/30"})"), "/8 to /24"));
  CHECK(contains(fault(R"({"range": "127.0.0.0/8"})"), "loopback"));
  CHECK(contains(fault(R"({"hosts": {"a.test": "b.test"}})"), "not an IP address"));
  CHECK(contains(fault(R"({"hosts": {"*.test": "::1"}})"), "not a name"));
  CHECK_FALSE(contains(fault(R"({"upstream_proxy": "socks5://me:secret@p.test"})"), "secret"));
}

TEST_CASE("host ports are whole numbers in range") {
  CHECK(must(read_section<net::Access>(R"({"allow": [], "host_ports": null})")).empty());
  CHECK(must(read_section<net::Access>(R"({"host_ports": [80, 80.0, 65535]})")).host_ports ==
        std::set<std::uint16_t>{80, 65535});
  for (const std::string ports : {"[0]", "[65536]", "[1.5]", "[true]", R"(["80"])", "80"}) {
    const auto read = read_section<net::Access>(R"({"host_ports": )" + ports + "}");
    CHECK(failure(read).message.starts_with("host_ports: "));
  }
}

TEST_CASE("a share leaves descriptors for the host and for other sandboxes") {
  net::Budget budget;
  budget.held = budget.left() - 100;
  net::Share first(budget, 1000);
  net::Share second(budget, 1000);
  const auto drain = [](net::Share& share) {
    std::vector<net::Share::Lease> leases;
    while (auto lease = share.take(1)) leases.push_back(std::move(lease));
    return leases;
  };
  auto greedy = drain(first);
  CHECK(greedy.size() == 50);
  CHECK(drain(second).size() == 25);
  greedy.clear();
  CHECK(budget.left() == 100);
}

}  // namespace
}  // namespace sbx::test
