// Makes an image of another one and a sandbox's changes to it.
#include <algorithm>
#include <climits>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "image/draft.hpp"
#include "image/tar_writer.hpp"
#include "image/unpack.hpp"

namespace sbx::image {
namespace {

Result<TarEntry> entry_of_change(const store::ChangedEntry& change) {
  const store::Entry& entry = change.entry;
  const std::size_t name = change.path.rfind('/') + 1;
  if (std::string_view(change.path).substr(name).starts_with(kWhiteout)) {
    return invalid(quote("/" + change.path) +
                   R"( cannot be in an image, where a name that starts with ".wh." is a deletion: )"
                   "rename it");
  }
  if (change.path.size() + kWhiteout.size() >= PATH_MAX) {
    return invalid(quote("/" + change.path) + " is too long a path for an image");
  }
  if (entry.type == store::Type::Deleted) {
    return TarEntry{.path = std::string(change.path).insert(name, kWhiteout)};
  }
  TarEntry made{.path = change.path,
                .mode = entry.mode & 07777,
                .uid = entry.uid,
                .gid = entry.gid,
                .mtime = {entry.mtime.seconds, entry.mtime.nanoseconds},
                .attributes = entry.attributes};
  if (!change.same_as.empty()) {
    made.type = TarEntry::Type::HardLink;
    made.target = change.same_as;
  } else if (entry.type == store::Type::Directory) {
    made.type = TarEntry::Type::Directory;
    made.path += change.path.empty() ? "./" : "/";
  } else if (entry.type == store::Type::Symlink) {
    made.type = TarEntry::Type::Symlink;
    made.target = entry.target;
  } else if (entry.type == store::Type::Fifo) {
    made.type = TarEntry::Type::Fifo;
  } else {
    made.size = entry.size;
  }
  return made;
}

bool is_texts(const Json& value) {
  return std::ranges::all_of(value, [](const Json& each) { return each.is_string(); });
}

// The members that other tools read must have the types that they expect.
Status check_setting(const std::string& key, const Json& value) {
  const auto among = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::find(keys, key) != keys.end();
  };
  const auto expect = [&](bool fits, const char* what) {
    return fits || value.is_null() ? Status() : invalid("config." + key + ": expected " + what);
  };
  if (among({"User", "WorkingDir", "StopSignal"})) return expect(value.is_string(), "text");
  if (among({"Env", "Entrypoint", "Cmd", "Shell", "OnBuild"}))
    return expect(value.is_array() && is_texts(value), "a list of texts");
  if (key == "Labels") return expect(value.is_object() && is_texts(value), "a table of texts");
  if (among({"ExposedPorts", "Volumes", "Healthcheck"}))
    return expect(value.is_object(), "a table");
  return invalid("config: unknown key " + quote(key) +
                 "; the keys are Env, User, WorkingDir, Entrypoint, Cmd, Shell, Labels, "
                 "ExposedPorts, Volumes, StopSignal, Healthcheck and OnBuild");
}

Result<Json> changed_settings(const Image& base, const Description& description) {
  Json settings = SBX_TRY(parse_json(base.config));
  const Json changes = SBX_TRY(parse_json(description.config));
  if (!changes.is_object()) return invalid("config: expected a table");
  for (const auto& [key, value] : changes.items()) {
    SBX_TRY(check_setting(key, value));
    settings[key] = value;
    if (value.is_null()) settings.erase(key);
  }
  return settings;
}

Result<Contents> contents_of(std::string config, const std::vector<Descriptor>& layers) {
  Manifest manifest = SBX_TRY(Manifest::make({{}, digest_of(config), config.size()}, layers));
  return Contents::parse(std::move(manifest), std::move(config));
}

Result<std::string> extended_config(const Contents& base, const std::string& diff_id,
                                    const Json& settings, const std::string& comment) {
  Json config = SBX_TRY(parse_json(base.config));
  config["config"] = settings;
  std::vector<std::string> diff_ids = base.diff_ids;
  diff_ids.push_back(diff_id);
  config["rootfs"] = {{"type", "layers"}, {"diff_ids", diff_ids}};
  config["created"] = format_time(wall_now());
  // Other tools pair the history's entries with the layers.
  Json& history = config["history"];
  if (!history.is_array()) history = std::vector(base.diff_ids.size(), Json::object());
  history.push_back({{"created", format_time(wall_now())}, {"created_by", "statesandbox commit"}});
  if (!comment.empty()) history.back()["comment"] = comment;
  return dump_json(config);
}

}  // namespace

Result<Record> Store::commit(const Owner& owner, const Reference& name, const Unpacked& base,
                             const std::function<Status(const store::ChangeVisitor&)>& changes,
                             const Description& description, const store::Job& job) {
  const Json settings = SBX_TRY(changed_settings(base.image, description));
  const auto draft = SBX_TRY(Draft::begin(*this, job));
  const auto below = SBX_TRY(contents(base.image.digest));
  std::vector<Descriptor> layers = below->manifest.layers;
  if (layers.size() >= kMostLayers) {
    return invalid(quote(base.image.name) + " has " + std::to_string(kMostLayers) +
                   " layers, which is the limit: start from an earlier image");
  }
  // The layers below stay charged to the tenant if they were, after their own image has gone.
  const Charges before = SBX_TRY(records_of(owner.tenant).charges());
  Charges charges;
  for (Descriptor& layer : layers) {
    layer.type = layer_type_of(SBX_TRY(draft->open_blob(layer.digest)).get());
    if (before.contains(layer.digest)) charges[layer.digest] = layer.size;
  }

  const std::uint64_t used = total_of(before);
  std::uint64_t written = 0;
  std::uint64_t entries = 0;
  const auto check_size = [&](std::uint64_t size) -> Status {
    const Status fits = check_layer_size(size, host_.settings);
    if (!fits) return fits.error().within("the new layer");
    return owner.check_room(used + size);
  };
  Descriptor added = SBX_TRY(draft->write_blob([&](const Sink& sink) -> Status {
    TarWriter tar([&](std::string_view data) -> Status {
      SBX_TRY(check_size(written += data.size()));
      return sink(data);
    });
    SBX_TRY(changes([&](const store::ChangedEntry& change) -> Status {
      const TarEntry entry = SBX_TRY(entry_of_change(change));
      SBX_TRY(check_entry_count(++entries, host_.settings));
      // Holes are written out, so a huge sparse file is refused before that.
      SBX_TRY(check_size(written + entry.size));
      return tar.add_file(entry, change.content);
    }));
    return tar.finish();
  }));
  added.type = kLayerType;
  layers.push_back(added);
  charges[added.digest] = added.size;

  std::string config =
      SBX_TRY(extended_config(*below, added.digest, settings, description.comment));
  const Contents made = SBX_TRY(contents_of(std::move(config), layers));
  return draft->publish(owner, made, {.name = name, .charges = std::move(charges)});
}

Result<Record> Store::create(const Owner& owner, const Reference& name, const store::Job& job) {
  const auto draft = SBX_TRY(Draft::begin(*this, job));
  const Json config{{"architecture", architecture()},
                    {"os", "linux"},
                    {"config", Json::object()},
                    {"rootfs", {{"type", "layers"}, {"diff_ids", Json::array()}}}};
  return draft->publish(owner, SBX_TRY(contents_of(dump_json(config), {})), {.name = name});
}

}  // namespace sbx::image
