// Writes an image as an OCI archive.
#include <algorithm>
#include <set>

#include "image/draft.hpp"
#include "image/tar_writer.hpp"

namespace sbx::image {
namespace {

TarEntry blob_entry(const std::string& digest, std::uint64_t size) {
  return {.path = "blobs/sha256/" + digest.substr(digest.find(':') + 1), .size = size};
}

// One that has OCI's media types already keeps its digest.
Result<Manifest> as_oci(const Draft& draft, const Manifest& manifest) {
  std::vector<Descriptor> layers = manifest.layers;
  for (Descriptor& layer : layers) {
    layer.type = layer_type_of(SBX_TRY(draft.open_blob(layer.digest)).get());
  }
  if (manifest.config.type == kConfigType &&
      std::ranges::equal(layers, manifest.layers, {}, &Descriptor::type, &Descriptor::type)) {
    return manifest;
  }
  return Manifest::make(manifest.config, layers);
}

std::string index_of(const Manifest& manifest, const Reference& name) {
  Json entry = Descriptor{kManifestType, manifest.digest, manifest.bytes.size()}.json();
  entry["annotations"] = {
      {"org.opencontainers.image.ref.name", name.tag.empty() ? "latest" : name.tag}};
  if (!name.tag.empty()) entry["annotations"]["io.containerd.image.name"] = name.full();
  return dump_json(
      {{"schemaVersion", 2}, {"mediaType", kIndexType}, {"manifests", Json::array({entry})}});
}

}  // namespace

Status Store::export_to(const Record& record, int fd, const store::Job& job) {
  const auto draft = SBX_TRY(Draft::begin(*this, job));
  const auto stored = SBX_TRY(contents(record.digest));
  const Manifest manifest = SBX_TRY(as_oci(*draft, stored->manifest));
  TarWriter tar([&](std::string_view data) -> Status {
    SBX_TRY(write_all(fd, data));
    return draft->meter().advance(data.size());
  });
  draft->meter().expect(stored->image.size);

  const std::string_view layout = R"({"imageLayoutVersion":"1.0.0"})";
  const std::string index = index_of(manifest, record.name);
  SBX_TRY(tar.add({.path = "oci-layout", .size = layout.size()}, layout));
  SBX_TRY(tar.add({.path = "index.json", .size = index.size()}, index));
  for (const char* folder : {"blobs/", "blobs/sha256/"}) {
    SBX_TRY(tar.add({.path = folder, .type = TarEntry::Type::Directory, .mode = 0755}));
  }
  SBX_TRY(tar.add(blob_entry(manifest.digest, manifest.bytes.size()), manifest.bytes));
  SBX_TRY(tar.add(blob_entry(record.id, stored->config.size()), stored->config));
  std::set<std::string> written;
  for (const Descriptor& layer : manifest.layers) {
    if (!written.insert(layer.digest).second) continue;
    const Fd blob = SBX_TRY(draft->open_blob(layer.digest));
    SBX_TRY(tar.add_file(blob_entry(layer.digest, layer.size), blob.get()));
  }
  return tar.finish();
}

}  // namespace sbx::image
