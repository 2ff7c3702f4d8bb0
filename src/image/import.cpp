// Imports an OCI layout, a `docker save` archive, or a tar of a root.
#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.hpp"
#include "image/import_source.hpp"
#include "image/unpack.hpp"

namespace sbx::image {
namespace {

// The names that an entry of index.json or of manifest.json goes by.
std::vector<std::string> names_of_entry(const Json& entry) {
  std::vector<std::string> names;
  for (const char* key : {"io.containerd.image.name", "org.opencontainers.image.ref.name"}) {
    const std::string name = text_member(member(entry, "annotations"), key);
    if (!name.empty()) names.push_back(name);
  }
  for (const Json& tag : member(entry, "RepoTags")) {
    if (tag.is_string()) names.push_back(tag.get<std::string>());
  }
  return names;
}

// Whether they are a single image, perhaps under several names or for several platforms.
bool are_one_image(const Json& entries) {
  const Json& first = entries.front();
  const auto same_blob = [&](const Json& entry) {
    return member(entry, "digest") == member(first, "digest") &&
           member(entry, "Config") == member(first, "Config");
  };
  const auto another_platform = [&](const Json& entry) {
    return entry.contains("platform") && names_of_entry(entry) == names_of_entry(first) &&
           (&entry == &first || member(entry, "platform") != member(first, "platform"));
  };
  return std::ranges::all_of(entries, same_blob) || std::ranges::all_of(entries, another_platform);
}

// The entries of the only image, or else of the one with that name, or else with that tag.
Result<Json> pick_image(const Json& entries, const Reference& name) {
  if (are_one_image(entries)) return entries;
  Json by_name = Json::array();
  Json by_tag = Json::array();
  std::vector<std::string> known;
  for (const Json& entry : entries) {
    const std::vector<std::string> names = names_of_entry(entry);
    if (known.size() < 20) known.push_back(names.empty() ? "one without a name" : quote(names[0]));
    if (std::ranges::count(names, name.tag) != 0) by_tag.push_back(entry);
    const auto is_wanted = [&](const std::string& text) {
      const auto parsed = Reference::parse(text);
      return parsed && *parsed == name;
    };
    if (std::ranges::any_of(names, is_wanted)) by_name.push_back(entry);
  }
  for (const Json* found : {&by_name, &by_tag}) {
    if (!found->empty() && are_one_image(*found)) return *found;
  }
  return invalid("it holds several images, so give the name or the tag of one: " +
                 join(known, ", "));
}

class Importer {
 public:
  Importer(const Host& host, Draft& draft, const ImportSource& source, const Reference& name)
      : host_(host), draft_(draft), source_(source), name_(name) {}

  // Copies the image's layers into the draft.
  Result<Contents> run() {
    // Docker 25 and later write both lists, but may leave the first empty.
    if (source_.find("oci-layout")) {
      const auto index = parse_json(SBX_TRY(source_.read("index.json", kLargestManifest)));
      if (!index) return index.error().within("index.json");
      const Json& entries = member(*index, "manifests");
      if (entries.is_array() && !entries.empty()) return from_layout(entries);
    }
    if (const auto text = source_.read("manifest.json", kLargestManifest)) {
      const auto saved = parse_json(*text);
      if (saved && saved->is_array() && !saved->empty() && saved->front().contains("Layers")) {
        return from_docker_save(*saved);
      }
    }
    if (source_.find("oci-layout")) return invalid("its index.json lists no image");
    if (source_.find("repositories")) {
      return invalid("it has no valid manifest.json: save it again, with Docker 1.10 or later");
    }
    if (!source_.is_folder()) return from_root();
    return invalid("the folder is not an OCI layout; to import a root, make a tar of it");
  }

 private:
  Result<Contents> from_layout(const Json& entries) {
    const auto path_of = [](const Descriptor& blob) {
      return "blobs/sha256/" + blob.digest.substr(blob.digest.find(':') + 1);
    };
    const auto read = [&](const Descriptor& blob) {
      return source_.read(path_of(blob), blob.size);
    };
    const Json index{{"manifests", SBX_TRY(pick_image(entries, name_))}};
    const Manifest manifest = SBX_TRY(resolve_manifest(dump_json(index), read));
    Contents contents = SBX_TRY(
        Contents::parse(manifest, SBX_TRY(read_document(manifest.config, kLargestConfig, read))));
    // Also those that the store has: to know a blob's digest is not to have the blob.
    std::vector<Slice> slices;
    for (const Descriptor& layer : manifest.layers) {
      slices.push_back(SBX_TRY(source_.find(path_of(layer))));
      SBX_TRY(layer.verify(layer.digest, slices.back().size));
    }
    const std::vector<Descriptor> copied = SBX_TRY(copy(slices));
    for (std::size_t at = 0; at < copied.size(); ++at) {
      SBX_TRY(manifest.layers[at].verify(copied[at].digest, copied[at].size));
    }
    return contents;
  }

  Result<Contents> from_docker_save(const Json& entries) {
    const Json entry = SBX_TRY(pick_image(entries, name_)).front();
    std::string config = SBX_TRY(source_.read(text_member(entry, "Config"), kLargestConfig));
    const Json& paths = member(entry, "Layers");
    // The layers' digests are not known yet, but all else can be checked before they are copied.
    SBX_TRY(assemble(config, std::vector(paths.size(), Descriptor{kLayerType, digest_of("")})));
    std::vector<Slice> slices;
    for (const Json& path : paths) {
      slices.push_back(SBX_TRY(source_.find(path.is_string() ? path.get<std::string>() : "")));
    }
    return assemble(std::move(config), SBX_TRY(copy(slices)));
  }

  // The same tar always gives the same id, so checkpoints made on it open on other hosts.
  Result<Contents> from_root() {
    std::vector<Slice> slices;
    slices.push_back(SBX_TRY(source_.whole()));
    const std::vector<Descriptor> layers = SBX_TRY(copy(slices));
    const std::string created = format_time(source_.newest());
    const Json step{{"created", created}, {"created_by", "statesandbox import"}};
    const Json config{
        {"architecture", architecture()},
        {"os", "linux"},
        {"created", created},
        {"config", Json::object()},
        {"rootfs", {{"type", "layers"}, {"diff_ids", Json::array({layers[0].digest})}}},
        {"history", Json::array({step})}};
    return assemble(dump_json(config), layers);
  }

  static Result<Contents> assemble(std::string config, const std::vector<Descriptor>& layers) {
    Manifest manifest = SBX_TRY(Manifest::make({{}, digest_of(config), config.size()}, layers));
    return Contents::parse(std::move(manifest), std::move(config));
  }

  // A slice that is listed again is copied once.
  Result<std::vector<Descriptor>> copy(const std::vector<Slice>& slices) {
    std::map<std::tuple<dev_t, ino_t, std::uint64_t, std::uint64_t>, std::size_t> seen;
    std::vector<std::size_t> first;
    std::uint64_t total = 0;
    for (const Slice& slice : slices) {
      const Status fits = check_layer_size(slice.size, host_.settings);
      if (!fits) return fits.error().within("a layer");
      const struct stat file = SBX_TRY(stat_of(slice.file.get()));
      const auto [found, is_new] =
          seen.try_emplace({file.st_dev, file.st_ino, slice.offset, slice.size}, first.size());
      first.push_back(found->second);
      if (is_new) total += slice.size;
    }
    SBX_TRY(check_expansion(draft_.archive_size(), total));
    SBX_TRY(host_.check_space(total));
    draft_.meter().expect(total);
    std::vector<Descriptor> layers(slices.size());
    SBX_TRY(store::in_parallel(slices.size(), 1, [&](std::size_t at) -> Status {
      if (first[at] != at) return {};
      layers[at] = SBX_TRY(draft_.write_blob([&](const Sink& sink) {
        return slices[at].copy_to([&](std::string_view data) -> Status {
          SBX_TRY(sink(data));
          return draft_.meter().advance(data.size());
        });
      }));
      layers[at].type = layer_type_of(SBX_TRY(draft_.open_blob(layers[at].digest)).get());
      return {};
    }));
    for (std::size_t at = 0; at < layers.size(); ++at) layers[at] = layers[first[at]];
    return layers;
  }

  const Host& host_;
  Draft& draft_;
  const ImportSource& source_;
  const Reference& name_;
};

}  // namespace

Result<Record> Store::import_from(const Owner& owner, const Reference& name,
                                  const std::string& path, const store::Job& job) {
  const auto draft = SBX_TRY(Draft::begin(*this, job));
  const Contents imported = SBX_TRY([&]() -> Result<Contents> {
    const ImportSource source = SBX_TRY(ImportSource::open(host_, *draft, path));
    return Importer(host_, *draft, source, name).run();
  }());
  Charges charges;
  for (const Descriptor& layer : imported.manifest.layers) charges[layer.digest] = layer.size;
  SBX_TRY(owner.check_room(total_of(charges)));
  SBX_TRY(draft->take_turn(imported.image.digest));
  draft->expect_unpacking(imported);
  SBX_TRY(draft->unpack(imported));
  return draft->publish(owner, imported, {.name = name, .charges = std::move(charges)});
}

}  // namespace sbx::image
