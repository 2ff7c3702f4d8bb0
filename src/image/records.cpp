#include "image/records.hpp"

#include <cstdio>

#include "base/sha256.hpp"
#include "base/text.hpp"
#include "image/manifest.hpp"
#include "store/format.hpp"

namespace sbx::image {
namespace {

constexpr std::uint64_t kRecordVersion = 1;
constexpr const char* kListed = ".json";
constexpr const char* kUnlisted = ".unlisted";

Result<std::optional<Record>> read_record(const std::string& path) {
  const auto text = read_file(AT_FDCWD, path, 1 << 20);
  if (!text && text.error().number == ENOENT) return std::optional<Record>();
  SBX_TRY(text);
  const auto damaged = [&] {
    return store::corrupt("the image record " + quote(path) + " is damaged: remove that file");
  };
  const auto json = parse_json(*text);
  if (!json || !member(*json, "version").is_number_unsigned()) return damaged();
  if (const auto version = member(*json, "version").get<std::uint64_t>();
      version > kRecordVersion) {
    return store::too_new("the image record " + quote(path), version, kRecordVersion);
  }
  const auto name = Reference::parse(text_member(*json, "name"));
  if (!name) return damaged();
  Record record{*name, text_member(*json, "id"),        text_member(*json, "digest"),
                {},    member(*json, "pulled") == true, path.ends_with(kListed)};
  if (!is_digest(record.id) || !is_digest(record.digest)) return damaged();
  for (const auto& [digest, size] : member(*json, "charges").items()) {
    if (!size.is_number_unsigned()) return damaged();
    record.charges[digest] = size.get<std::uint64_t>();
  }
  return std::optional(std::move(record));
}

}  // namespace

std::uint64_t total_of(const Charges& charges) {
  std::uint64_t total = 0;
  for (const auto& [digest, size] : charges) total += size;
  return total;
}

std::string Record::encode() const {
  return dump_json({{"version", kRecordVersion},
                    {"name", name.full()},
                    {"id", id},
                    {"digest", digest},
                    {"charges", charges},
                    {"pulled", pulled}}) +
         "\n";
}

std::string Records::file_of(const Record& record, bool listed) const {
  return path_ + "/" + sha256(record.name.full(), listed ? "" : " " + record.digest).hex() +
         (listed ? kListed : kUnlisted);
}

Result<std::optional<Record>> Records::find(const Reference& name) const {
  return read_record(file_of({name}, true));
}

Result<std::vector<Record>> Records::all() const {
  std::vector<Record> records;
  const auto directory = open_at(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
  if (!directory && (directory.error().number == ENOENT || directory.error().number == ENOTDIR)) {
    return records;
  }
  if (!directory) return directory.error();
  const auto entries = SBX_TRY(list_directory(directory->get()));
  for (const DirectoryEntry& entry : entries) {
    if (!entry.name.ends_with(kListed) && !entry.name.ends_with(kUnlisted)) continue;
    if (auto record = SBX_TRY(read_record(path_ + "/" + entry.name))) {
      records.push_back(std::move(*record));
    }
  }
  return records;
}

Result<Charges> Records::charges() const {
  Charges charges;
  auto records = SBX_TRY(all());
  for (Record& record : records) charges.merge(record.charges);
  return charges;
}

Status Records::put(const Record& record, const std::string& draft) const {
  const std::string file = file_of(record, true);
  // The name is never missing, and neither is the image that it leaves.
  if (const auto old = SBX_TRY(find(record.name)); old && old->digest != record.digest) {
    if (::link(file.c_str(), file_of(*old, false).c_str()) < 0 && errno != EEXIST) {
      return system_error("link", file);
    }
  }
  SBX_TRY(check(std::rename(draft.c_str(), file.c_str()), "write", file));
  ::unlink(file_of(record, false).c_str());
  return sync_path(path_);
}

Status Records::unlist(const Record& record) const {
  const std::string file = file_of(record, true);
  const std::string unlisted = file_of(record, false);
  // A `put` that was killed may have left a link, onto which a rename would do nothing.
  ::unlink(unlisted.c_str());
  SBX_TRY(check(std::rename(file.c_str(), unlisted.c_str()), "rename", file));
  return sync_path(path_);
}

Status Records::drop(const Record& record) const {
  const std::string file = file_of(record, false);
  return check(::unlink(file.c_str()), "remove", file);
}

Status sync_path(const std::string& path) {
  return check(::fsync(SBX_TRY(open_at(AT_FDCWD, path, O_RDONLY)).get()), "sync", path);
}

}  // namespace sbx::image
