#include "image/manifest.hpp"

#include "image/registry.hpp"
#include "support/support.hpp"

namespace sbx::image {

using test::contains;
using test::failure;
using test::must;

namespace {

Descriptor describe(const std::string& bytes, const char* type = kLayerType) {
  return {type, digest_of(bytes), bytes.size()};
}

Result<Contents> contents_of(const Json& config, const std::vector<Descriptor>& layers = {}) {
  return Contents::parse(must(Manifest::make(describe(dump_json(config)), layers)),
                         dump_json(config));
}

// An index, and the documents that it leads to.
struct Index {
  Json entries = Json::array();
  std::map<std::string, std::string> blobs;

  std::string add(const std::string& os, std::string_view cpu, const std::string& variant = "") {
    const Manifest made = must(Manifest::make(describe(os + std::string(cpu) + variant), {}));
    blobs[made.digest] = made.bytes;
    entries.push_back(describe(made.bytes, kManifestType).json());
    entries.back()["platform"] = {{"os", os}, {"architecture", cpu}, {"variant", variant}};
    return made.digest;
  }
  [[nodiscard]] Result<Manifest> resolve() const {
    return resolve_manifest(dump_json({{"manifests", entries}}),
                            [&](const Descriptor& wanted) { return blobs.at(wanted.digest); });
  }
};

}  // namespace

TEST_CASE("an index gives this platform's plainest variant, or names what it has") {
  Index index;
  index.add("linux", "s390x");
  index.add("unknown", "unknown");
  index.add("windows", architecture());
  const Error refused = failure(index.resolve());
  CHECK(refused.code == Code::Unsupported);
  CHECK(contains(refused.message, "linux/s390x, windows/"));

  const std::string newer = index.add("linux", architecture(), "v3");
  CHECK(must(index.resolve()).digest == newer);
  const std::string plain = index.add("linux", architecture());
  CHECK(must(index.resolve()).digest == plain);
  index.blobs[plain] = index.blobs[newer];
  CHECK(contains(failure(index.resolve()).message, "wrong digest"));
}

TEST_CASE("a manifest that is malformed or past a limit is refused by name") {
  const Json good = must(parse_json(must(Manifest::make(describe("{}"), {describe("a")})).bytes));
  const std::vector<std::tuple<const char*, Json, const char*>> cases{
      {"/schemaVersion", 1, "schema version"},
      {"/config/mediaType", "application/vnd.cncf.helm.config.v1+json", "no image"},
      {"/config/digest", "sha256:../../x", "not a SHA-256 digest"},
      {"/layers/0/size", -1, "valid size"},
      {"/layers/0/size", "1", "valid size"},
      {"/layers/0/mediaType", "application/vnd.oci.image.layer.v1.tar+gzip+encrypted", "encrypted"},
      {"/layers/0", 7, "not a SHA-256 digest"},
      {"/layers", std::vector(kMostLayers + 1, describe("a").json()), "129 layers"},
      {"/padding", std::string(kLargestManifest, ' '), "larger than 4 MiB"}};
  for (const auto& [pointer, value, expected] : cases) {
    Json bad = good;
    bad[Json::json_pointer(pointer)] = value;
    const Error error = failure(Manifest::parse(dump_json(bad)));
    CHECK_MESSAGE(contains(error.message, expected), error.message);
  }
  const auto never = [](const Descriptor&) -> Result<std::string> { return invalid("was read"); };
  CHECK(failure(read_document({.size = kLargestConfig + 1}, kLargestConfig, never)).message ==
        "the configuration is larger than 8 MiB");
}

TEST_CASE("a configuration gives what a sandbox starts with") {
  const Json run{{"Env", {"A=b=c", "BARE", "=x", "A2="}},
                 {"WorkingDir", "/srv"},
                 {"User", "1:2"},
                 {"Entrypoint", nullptr},
                 {"Cmd", {"sh", "-l"}}};
  const Contents contents =
      must(contents_of({{"created", "2001-09-09T03:46:40.5+02:00"}, {"config", run}}));
  const Image& image = contents.image;
  CHECK(image.env == std::map<std::string, std::string>{{"A", "b=c"}, {"A2", ""}});
  CHECK(image.workdir == "/srv");
  CHECK(image.user == "1:2");
  CHECK(image.entrypoint.empty());
  CHECK(image.cmd == std::vector<std::string>{"sh", "-l"});
  CHECK(image.created == 1'000'000'000.5);
  CHECK(contents.keys.size() == 1);

  CHECK(contains(failure(contents_of({{"architecture", "s390x"}})).message, "s390x"));
  CHECK(contains(failure(contents_of({{"config", {{"User", std::string("a\0", 2)}}}})).message,
                 "User"));
  CHECK(contains(failure(contents_of(Json::object(), {describe("a")})).message, "diff_ids"));
}

TEST_CASE("an unpacked layer is shared only if its blob, its diff id and all below are the same") {
  const auto top_key = [](const char* lower, const char* blob, const char* tar) {
    const Json rootfs{{"diff_ids", {digest_of(lower), digest_of(tar)}}};
    return must(contents_of({{"rootfs", rootfs}}, {describe(lower), describe(blob)})).keys.at(1);
  };
  for (const std::string& other :
       {top_key("x", "b", "c"), top_key("a", "x", "c"), top_key("a", "b", "x")}) {
    CHECK(other != top_key("a", "b", "c"));
  }
}

TEST_CASE("a challenge's values may be quoted, and hold commas") {
  const Challenge challenge = Challenge::parse(
      R"(Bearer Realm="https://a.test/t?x=1", scope="a:pull,push",service=b , e="\"")");
  CHECK(challenge.scheme == "bearer");
  CHECK(challenge.parameters ==
        std::map<std::string, std::string>{{"realm", "https://a.test/t?x=1"},
                                           {"scope", "a:pull,push"},
                                           {"service", "b"},
                                           {"e", "\""}});
}

}  // namespace sbx::image
