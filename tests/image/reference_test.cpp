#include "image/reference.hpp"

#include "image/settings.hpp"
#include "support/support.hpp"

namespace sbx::image {

using test::contains;
using test::failure;
using test::must;

TEST_CASE("names are completed and shortened as Docker does") {
  const std::string digest = "sha256:" + std::string(64, 'a');
  const std::vector<std::array<std::string, 3>> names{
      {"python", "docker.io/library/python:latest", "python:latest"},
      {"python:3.12-slim", "docker.io/library/python:3.12-slim", "python:3.12-slim"},
      {"index.docker.io/library/python:3", "docker.io/library/python:3", "python:3"},
      {"docker.io/python:3", "docker.io/library/python:3", "python:3"},
      {"team/a__b.c--d:V_1", "docker.io/team/a__b.c--d:V_1", "team/a__b.c--d:V_1"},
      {"library/a/b", "docker.io/library/a/b:latest", "library/a/b:latest"},
      {"docker.io/a.b/c", "docker.io/a.b/c:latest", "docker.io/a.b/c:latest"},
      {"localhost/a", "localhost/a:latest", "localhost/a:latest"},
      {"localhost:5000", "docker.io/library/localhost:5000", "localhost:5000"},
      {"Example.COM:5000/a/b:1", "example.com:5000/a/b:1", "example.com:5000/a/b:1"},
      {"[::1]:5000/a", "[::1]:5000/a:latest", "[::1]:5000/a:latest"},
      {"a:1@" + digest, "docker.io/library/a@" + digest, "a@" + digest}};
  for (const auto& [given, full, familiar] : names) {
    const Reference name = must(Reference::parse(given));
    CHECK(name.full() == full);
    CHECK(name.familiar() == familiar);
    CHECK(must(Reference::parse(familiar)) == name);
  }
  CHECK(contains(failure(Reference::parse_tagged("a@" + digest)).message, "give a tag"));
}

TEST_CASE("a name outside the grammar is refused") {
  const std::vector<std::string> names{"",
                                       "Python",
                                       "a:",
                                       "a:-1",
                                       "a:b:c",
                                       ":1",
                                       "/a",
                                       "a/",
                                       "a//b",
                                       "a/../b",
                                       "../a",
                                       "a b",
                                       "a\n",
                                       "a___b",
                                       "a..b",
                                       "-a",
                                       "a@",
                                       "a@sha256:12",
                                       "a@md5:" + std::string(64, 'a'),
                                       "a?x=1",
                                       "a#b",
                                       "https://example.com/a",
                                       "user@example.com/a",
                                       "example.com:x/a",
                                       "example.com:99999/a",
                                       "a%2fb",
                                       "é",
                                       std::string(300, 'a'),
                                       "a:" + std::string(129, '1'),
                                       std::string("a\0b", 3)};
  for (const std::string& name : names) {
    CAPTURE(name);
    CHECK(failure(Reference::parse(name)).code == Code::InvalidArgument);
  }
}

TEST_CASE("a pattern matches each part of a name by itself") {
  const std::string digest = "@sha256:" + std::string(64, 'a');
  const std::vector<std::tuple<std::string, std::string, bool>> cases{
      {"*", "example.com/a/b" + digest, true},
      {"python:*", "docker.io/library/python:3", true},
      {"python:*", "python" + digest, false},
      {"python:3*", "python:3" + digest, false},
      {"python:*", "example.com/python:3", false},
      {"python:*", "team/python:3", false},
      {"python", "python" + digest, true},
      {"python", "python:2", true},
      {"python", "python2", false},
      {"python:3.12", "python:3.12-slim", false},
      {"python" + digest, "python" + digest, true},
      {"python" + digest, "python", false},
      {"team/*", "team/a/b:1", true},
      {"team/*", "teams/a:1", false},
      {"docker.io/*", "team/a", true},
      {"docker.io/*", "example.com/a", false},
      {"*.example.com/a", "eu.example.com/a", true},
      {"*.example.com/a", "other.test/eu.example.com/a", false},
      {"127.0.0.1:5000/*", "127.0.0.1:5001/a", false},
      {"[::1]:5000/*", "[::1]:5000/a", true}};
  for (const auto& [pattern, name, expected] : cases) {
    INFO((pattern + " on " + name));
    must(check_pattern(pattern));
    CHECK(matches(pattern, must(Reference::parse(name))) == expected);
  }
  for (const char* pattern : {"", "Python:*", "py?hon", "https://example.com/*"}) {
    CHECK(failure(check_pattern(pattern)).code == Code::InvalidArgument);
  }
}

TEST_CASE("mirrors and insecure hosts are checked, and never shown") {
  const auto read = test::read_section<Settings>;
  const Settings settings =
      must(read(R"({"mirrors": {"index.docker.io": "https://Mirror.test:8443/hub/"}})"));
  CHECK(settings.mirrors.at("docker.io") == "mirror.test:8443/hub");
  for (const char* bad : {R"({"mirrors": {"docker.io": "https://me:secret@mirror.test"}})",
                          R"({"mirrors": {"docker.io": "http://secret.test"}})",
                          R"({"insecure": ["http://secret.test"]})"}) {
    CHECK_FALSE(contains(failure(read(bad)).message, "secret.test"));
    CHECK_FALSE(contains(failure(read(bad)).message, "secret@"));
  }
}

}  // namespace sbx::image
