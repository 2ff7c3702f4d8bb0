#include "image/manifest.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/forks.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"
#include "image/reference.hpp"

namespace sbx::image {
namespace {

Result<Json> parse_document(const char* what, std::string_view bytes, std::uint64_t most) {
  if (bytes.size() > most) return invalid(what + (" is larger than " + format_size(most)));
  auto json = parse_json(bytes);
  if (!json) return json.error().within(what);
  if (!json->is_object()) return invalid(what + std::string(" is not a JSON object"));
  return json;
}

// Null is an empty list.
Result<std::vector<std::string>> texts_member(const Json& object, const std::string& key) {
  const Json& list = member(object, key);
  std::vector<std::string> texts;
  for (const Json& item : list) {
    if (!item.is_string() || item.get_ref<const std::string&>().find('\0') != std::string::npos) {
      return invalid("the configuration's " + key + " holds something that is not plain text");
    }
    texts.push_back(item.get<std::string>());
  }
  return texts;
}

Error wrong_platform(const std::string& found) {
  return {Code::Unsupported,
          "it is for " + quote(found) + ", and this host is linux/" + std::string(architecture())};
}

Result<Descriptor> choose_platform(const Json& entries) {
  // The variant that every processor runs is best, and an entry that names no platform is last.
  const Json* best = nullptr;
  int best_rank = 0;
  std::vector<std::string> others;
  for (const Json& entry : entries) {
    const Json& platform = member(entry, "platform");
    const std::string os = text_member(platform, "os");
    const std::string cpu = text_member(platform, "architecture");
    const std::string variant = text_member(platform, "variant");
    int rank = cpu.empty() ? 1 : 0;
    if (os == "linux" && cpu == architecture()) {
      rank = variant.empty() || variant == "v1" || variant == "v8" ? 3 : 2;
    }
    if (rank == 0 && os != "unknown") others.push_back(os + "/" + cpu);
    if (rank > best_rank) std::tie(best, best_rank) = std::pair(&entry, rank);
  }
  if (best != nullptr) return Descriptor::read(*best);
  if (others.empty()) return invalid("its index lists no image");
  return wrong_platform(join(others, ", "));
}

// 0 for what is no such time.
double parse_time(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return 0;
  const DelayForks delay;  // timegm reads the time zone's file, under a lock
  auto seconds = static_cast<double>(::timegm(&parts));
  if (*rest == '.') {
    double unit = 1;
    for (++rest; *rest >= '0' && *rest <= '9'; ++rest) seconds += (*rest - '0') * (unit /= 10);
  }
  if (::strptime(rest, "%z", &parts) != nullptr) seconds -= static_cast<double>(parts.tm_gmtoff);
  return std::max(seconds, 0.0);
}

}  // namespace

std::string_view architecture() {
#if defined(__x86_64__)
  return "amd64";
#elif defined(__aarch64__)
  return "arm64";
#else
#error "name this architecture as images do"
#endif
}

const Json& member(const Json& object, const std::string& key) {
  static const Json& none = *new Json();  // never destroyed: workers may outlive static objects
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

std::string text_member(const Json& object, const std::string& key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

Result<Descriptor> Descriptor::read(const Json& json) {
  const std::string digest = text_member(json, "digest");
  if (!is_digest(digest)) return invalid(quote(digest) + " is not a SHA-256 digest");
  const Json& size = member(json, "size");
  if (!size.is_number_unsigned() || size.get<std::uint64_t>() >> 56 != 0) {
    return invalid("the blob " + digest + " is listed without a valid size");
  }
  return Descriptor{text_member(json, "mediaType"), digest, size.get<std::uint64_t>()};
}

Json Descriptor::json() const { return {{"mediaType", type}, {"digest", digest}, {"size", size}}; }

Status Descriptor::verify(const std::string& found_digest, std::uint64_t found_size) const {
  if (found_size != size) {
    return Error{Code::Corrupt, "the blob " + digest + " has the wrong size: it should have " +
                                    std::to_string(size) + " bytes"};
  }
  if (found_digest == digest) return {};
  return Error{Code::Corrupt, "the blob " + digest + " has the wrong digest, " + found_digest};
}

std::string digest_of(std::string_view bytes) { return "sha256:" + sha256(bytes).hex(); }

std::string short_digest(const std::string& digest) { return digest.substr(0, 19); }

Result<Manifest> Manifest::parse(std::string bytes) {
  const Json json = SBX_TRY(parse_document("the manifest", bytes, kLargestManifest));
  if (member(json, "schemaVersion") != 2) {
    return Error{Code::Unsupported, "its manifest is not of schema version 2: push it again"};
  }
  Manifest manifest{.digest = digest_of(bytes)};
  manifest.bytes = std::move(bytes);
  manifest.config = SBX_TRY(Descriptor::read(member(json, "config")));
  if (manifest.config.type != kConfigType &&
      manifest.config.type != "application/vnd.docker.container.image.v1+json") {
    return Error{Code::Unsupported, "it is no image, but a " + quote(manifest.config.type)};
  }
  const Json& layers = member(json, "layers");
  if (layers.size() > kMostLayers) {
    return invalid("it has " + std::to_string(layers.size()) + " layers, and the limit is " +
                   std::to_string(kMostLayers));
  }
  for (const Json& listed : layers) {
    const Descriptor layer = SBX_TRY(Descriptor::read(listed));
    if (!layer.type.ends_with(".tar") && !layer.type.ends_with("gzip") &&
        !layer.type.ends_with("zstd")) {
      return Error{Code::Unsupported, "the layer " + layer.digest + " is a " + quote(layer.type) +
                                          ", and not a tar in gzip, zstd or plain"};
    }
    manifest.layers.push_back(layer);
  }
  return manifest;
}

Result<Manifest> Manifest::make(Descriptor config, const std::vector<Descriptor>& layers) {
  config.type = kConfigType;
  Json listed = Json::array();
  for (const Descriptor& layer : layers) listed.push_back(layer.json());
  return parse(dump_json({{"schemaVersion", 2},
                          {"mediaType", kManifestType},
                          {"config", config.json()},
                          {"layers", listed}}));
}

Result<std::string> read_document(const Descriptor& wanted, std::uint64_t most,
                                  const DocumentReader& read) {
  if (wanted.size > most) {
    return invalid((most == kLargestConfig ? "the configuration" : "the manifest") +
                   (" is larger than " + format_size(most)));
  }
  std::string bytes = SBX_TRY(read(wanted));
  SBX_TRY(wanted.verify(digest_of(bytes), bytes.size()));
  return bytes;
}

Result<Manifest> resolve_manifest(std::string bytes, const DocumentReader& read) {
  constexpr int kDeepest = 4;
  for (int depth = 0; depth <= kDeepest; ++depth) {
    const Json json = SBX_TRY(parse_document("the manifest", bytes, kLargestManifest));
    if (!json.contains("manifests")) return Manifest::parse(std::move(bytes));
    const Descriptor chosen = SBX_TRY(choose_platform(member(json, "manifests")));
    bytes = SBX_TRY(read_document(chosen, kLargestManifest, read));
  }
  return invalid("its indexes are nested more than " + std::to_string(kDeepest) + " deep");
}

Result<Contents> Contents::parse(Manifest manifest, std::string config) {
  const Json json = SBX_TRY(parse_document("the configuration", config, kLargestConfig));
  const std::string os = text_member(json, "os");
  const std::string cpu = text_member(json, "architecture");
  if ((!os.empty() && os != "linux") || (!cpu.empty() && cpu != architecture())) {
    return wrong_platform(os + "/" + cpu);
  }

  Contents contents{std::move(manifest), std::move(config)};
  Image& image = contents.image;
  image.id = contents.manifest.config.digest;
  image.digest = contents.manifest.digest;
  image.created = parse_time(text_member(json, "created"));
  const Json& run = member(json, "config");
  const std::vector<std::string> env = SBX_TRY(texts_member(run, "Env"));
  for (const std::string& variable : env) {
    const std::size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    image.env[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  image.workdir = join(SBX_TRY(texts_member(run, "WorkingDir")), "");
  image.user = join(SBX_TRY(texts_member(run, "User")), "");
  image.entrypoint = SBX_TRY(texts_member(run, "Entrypoint"));
  image.cmd = SBX_TRY(texts_member(run, "Cmd"));
  if (run.is_object()) image.config = dump_json(run);
  if (const Json& history = member(json, "history"); history.is_array() && !history.empty())
    image.comment = text_member(history.back(), "comment");

  const std::vector<Descriptor>& layers = contents.manifest.layers;
  contents.diff_ids = SBX_TRY(texts_member(member(json, "rootfs"), "diff_ids"));
  if (contents.diff_ids.size() != layers.size() ||
      !std::ranges::all_of(contents.diff_ids, is_digest)) {
    return invalid("the configuration's diff_ids are not one SHA-256 digest for each layer");
  }
  std::string key;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    image.size += layers[index].size;
    key = sha256(key + " " + layers[index].digest + " " + contents.diff_ids[index]).hex();
    contents.keys.push_back(key);
  }
  if (layers.empty()) contents.keys.push_back(sha256("").hex());
  return contents;
}

std::string format_time(double seconds) {
  constexpr double kYear10000 = 253402300800;
  const auto whole = static_cast<std::time_t>(std::clamp(seconds, 0.0, kYear10000 - 1));
  std::tm parts{};
  std::array<char, 32> text{};
  const DelayForks delay;  // gmtime_r reads the time zone's file, under a lock
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ",
                                     ::gmtime_r(&whole, &parts))};
}

}  // namespace sbx::image
