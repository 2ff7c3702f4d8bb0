// The JSON documents of an image: its index, manifest and configuration. All are untrusted.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "image/image.hpp"

namespace sbx::image {

inline constexpr std::uint64_t kLargestManifest = 4 << 20;
inline constexpr std::uint64_t kLargestConfig = 8 << 20;
inline constexpr std::size_t kMostLayers = 128;

inline constexpr const char* kIndexType = "application/vnd.oci.image.index.v1+json";
inline constexpr const char* kManifestType = "application/vnd.oci.image.manifest.v1+json";
inline constexpr const char* kConfigType = "application/vnd.oci.image.config.v1+json";
inline constexpr const char* kLayerType = "application/vnd.oci.image.layer.v1.tar";

// This host's, as images spell it.
std::string_view architecture();

// A member of an object: null, or empty, if there is none of that type.
const Json& member(const Json& object, const std::string& key);
std::string text_member(const Json& object, const std::string& key);

// Names a blob.
struct Descriptor {
  std::string type;
  std::string digest;
  std::uint64_t size = 0;

  static Result<Descriptor> read(const Json& json);
  [[nodiscard]] Json json() const;
  // Corrupt, unless these are its own.
  Status verify(const std::string& found_digest, std::uint64_t found_size) const;
};

std::string digest_of(std::string_view bytes);
// For messages: the first 12 digits.
std::string short_digest(const std::string& digest);

struct Manifest {
  std::string bytes;
  std::string digest;
  Descriptor config;
  std::vector<Descriptor> layers;  // bottom first

  static Result<Manifest> parse(std::string bytes);
  // With OCI's media types for itself and its configuration.
  static Result<Manifest> make(Descriptor config, const std::vector<Descriptor>& layers);
};

// Reads a manifest or a configuration, of which no more than the descriptor's size is needed.
using DocumentReader = std::function<Result<std::string>(const Descriptor&)>;
// What `read` gives, if the descriptor is within `most` bytes and the document matches it.
Result<std::string> read_document(const Descriptor& wanted, std::uint64_t most,
                                  const DocumentReader& read);
// `bytes` itself, or if it is an index, its manifest for this host.
Result<Manifest> resolve_manifest(std::string bytes, const DocumentReader& read);

// An image, apart from its name and the bytes of its layers.
struct Contents {
  Manifest manifest;
  std::string config;
  Image image;
  std::vector<std::string> diff_ids;  // the digests of the layers, uncompressed
  // The names of the unpacked layers, each of which depends on all below. An image without layers
  // has one, for an empty directory.
  std::vector<std::string> keys;

  // Unsupported if it is for another platform.
  static Result<Contents> parse(Manifest manifest, std::string config);
};

// RFC 3339, in UTC.
std::string format_time(double seconds);

}  // namespace sbx::image
