#include "image/draft.hpp"

#include <sys/file.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/tree.hpp"
#include "base/whole_file.hpp"
#include "image/hasher.hpp"
#include "image/unpack.hpp"

namespace sbx::image {
namespace {

// What is there already is the same, and may be in use.
Status move_unless_there(const std::string& from, const std::string& to) {
  const Status moved = move_without_replacing(from, to);
  return moved || moved.error().number == EEXIST ? Status() : moved;
}

// An overlay's root is its top layer's, so each layer's starts as a copy of the one below.
Status start_top(const std::string& top, const std::vector<std::string>& lowers, const IdMap& ids) {
  const Fd made = SBX_TRY(open_at(AT_FDCWD, top, O_RDONLY | O_DIRECTORY));
  struct stat like{};
  like.st_mode = 0755;
  like.st_uid = like.st_gid = ids.outside(0);
  if (!lowers.empty()) {
    const Fd below = SBX_TRY(open_at(AT_FDCWD, lowers.front(), O_RDONLY | O_DIRECTORY));
    like = SBX_TRY(stat_of(below.get()));
    SBX_TRY(write_attributes(made.get(), SBX_TRY(read_attributes(below.get(), ids)), ids));
  }
  const std::array<timespec, 2> times{like.st_mtim, like.st_mtim};
  SBX_TRY(check(::fchown(made.get(), like.st_uid, like.st_gid), "chown", top));
  SBX_TRY(check(::fchmod(made.get(), like.st_mode & 07777), "chmod", top));
  return check(::futimens(made.get(), times.data()), "set the time of", top);
}

}  // namespace

std::string layer_type_of(int blob) {
  const Compression compression = compression_of(blob);
  if (compression == Compression::None) return kLayerType;
  return kLayerType + std::string(compression == Compression::Gzip ? "+gzip" : "+zstd");
}

Result<std::unique_ptr<Draft>> Draft::begin(Store& store, const store::Job& job) {
  std::unique_ptr<Draft> draft(new Draft(store, job));
  draft->store_lock_.emplace(SBX_TRY(store.lock(LOCK_SH, draft->proceed_)));
  draft->path_ = store.host_.scratch + "/image-" + SBX_TRY(random_hex(8));
  SBX_TRY(make_directories(AT_FDCWD, draft->path_ + "/blobs", 0700));
  return draft;
}

// What cannot be removed goes with the scratch directory.
Draft::~Draft() {
  if (path_.empty()) return;
  const auto remove = [this] { return remove_tree(AT_FDCWD, path_); };
  (void)(keys_.empty() ? remove() : host_.as_owner(remove));
}

Status Draft::take_turn(const std::string& digest) {
  const std::string turns = store_.path_ + "/turns";
  SBX_TRY(make_directories(AT_FDCWD, turns, 0700));
  Fd file = SBX_TRY(
      open_at(AT_FDCWD, turns + "/" + digest.substr(digest.find(':') + 1), O_RDWR | O_CREAT, 0600));
  turn_.emplace(SBX_TRY(Lock::take(std::move(file), LOCK_EX, proceed_)));
  return {};
}

Result<Fd> Draft::temporary_file() const {
  const std::string path = path_ + "/" + SBX_TRY(random_hex(8));
  auto file = open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600);
  ::unlink(path.c_str());
  return file;
}

std::string Draft::blob_path(const std::string& digest) const {
  return path_ + "/blobs/" + digest.substr(digest.find(':') + 1);
}

Result<Descriptor> Draft::write_blob(const std::function<Status(const Sink&)>& produce) {
  const std::string path = path_ + "/" + SBX_TRY(random_hex(8));
  const Fd file = SBX_TRY(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  Hasher hasher;
  SpaceGuard space(host_);
  Descriptor blob;
  SBX_TRY(produce([&](std::string_view data) -> Status {
    SBX_TRY(proceed_());
    SBX_TRY(space.take(data.size()));
    hasher.add(data);
    blob.size += data.size();
    return write_all(file.get(), data);
  }));
  blob.digest = hasher.finish();
  // The disk can take it while the layer is unpacked.
  ::sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  SBX_TRY(move_unless_there(path, blob_path(blob.digest)));
  return blob;
}

Result<Descriptor> Draft::write_blob(std::string_view bytes) {
  return write_blob([&](const Sink& sink) { return sink(bytes); });
}

Result<Fd> Draft::open_blob(const std::string& digest) const {
  auto own = open_at(AT_FDCWD, blob_path(digest), O_RDONLY);
  if (own || !may_reuse(digest)) return own;
  return open_at(AT_FDCWD, store_.blob_path(digest), O_RDONLY);
}

bool Draft::is_stored(const std::string& key) const {
  return may_reuse(key) && ::access((store_.layers_path() + "/" + key).c_str(), F_OK) == 0;
}

void Draft::expect_unpacking(const Contents& contents) {
  for (std::size_t index = 0; index < contents.manifest.layers.size(); ++index) {
    if (!is_stored(contents.keys[index])) meter_.expect(contents.manifest.layers[index].size);
  }
}

Status Draft::unpack(const Contents& contents, const std::function<Status(std::size_t)>& await) {
  SBX_TRY(load_archive_library());
  std::vector<std::string> lowers;
  Charges arrived;
  for (std::size_t index = 0; index < contents.keys.size(); ++index) {
    const std::string& key = contents.keys[index];
    const bool has_blob = index < contents.manifest.layers.size();
    if (await && has_blob) SBX_TRY(await(index));
    // A blob earns room only once it is there, since a manifest can claim any size, and only if it
    // takes some too.
    if (has_blob && !is_stored(key)) {
      const Descriptor& blob = contents.manifest.layers[index];
      arrived[blob.digest] = blob.size;
      expansion_.packed = std::min(total_of(arrived), archive_size_);
    }
    std::string layer = store_.layers_path() + "/" + key;
    if (!is_stored(key)) {
      keys_.push_back(key);
      layer = path_ + "/" + key + "/upper";
      const Status done = unpack_layer(contents, index, lowers, path_ + "/" + key);
      SBX_TRY(proceed_());
      if (!done && !has_blob) return done.error();
      if (!done) {
        return done.error().within("layer " + short_digest(contents.manifest.layers[index].digest));
      }
    }
    lowers.insert(lowers.begin(), layer);
  }
  return {};
}

// Through an overlay of the layers below, so the kernel makes the marks of what the tar deletes.
Status Draft::unpack_layer(const Contents& contents, std::size_t index,
                           const std::vector<std::string>& lowers, const std::string& folder) {
  const std::string top = folder + "/upper";
  SBX_TRY(make_directories(AT_FDCWD, top, 0700));
  SBX_TRY(make_directories(AT_FDCWD, folder + "/work", 0700));
  SBX_TRY(host_.as_owner([&] { return start_top(top, lowers, host_.ids); }));
  if (contents.manifest.layers.empty()) return {};

  const std::string& digest = contents.manifest.layers[index].digest;
  const Fd blob = SBX_TRY(open_blob(digest));
  // A plain tar was hashed as it came into the draft.
  const bool hashed = digest == contents.diff_ids[index] &&
                      compression_of(blob.get()) == Compression::None &&
                      ::access(blob_path(digest).c_str(), F_OK) == 0;
  const Fd root = SBX_TRY(lowers.empty() ? open_at(AT_FDCWD, top, O_PATH | O_DIRECTORY)
                                         : host_.mount_layers(lowers, folder));
  return host_.as_owner([&] {
    return apply_blob(
        host_, blob.get(), hashed ? "" : contents.diff_ids[index], root.get(), expansion_,
        [&](std::uint64_t bytes) { return bytes == 0 ? meter_.proceed() : meter_.advance(bytes); });
  });
}

Status Draft::move_into_store() {
  const Fd blobs = SBX_TRY(open_at(AT_FDCWD, path_ + "/blobs", O_RDONLY | O_DIRECTORY));
  const auto entries = SBX_TRY(list_directory(blobs.get()));
  if (!keys_.empty()) SBX_TRY(check(::syncfs(blobs.get()), "sync", path_));
  SBX_TRY(proceed_());
  const std::string stored_blobs = store_.path_ + "/blobs/sha256";
  SBX_TRY(make_directories(AT_FDCWD, stored_blobs, 0700));
  for (const DirectoryEntry& entry : entries) {
    if (::access(store_.blob_path(entry.name).c_str(), F_OK) == 0) continue;
    if (keys_.empty()) SBX_TRY(sync_path(blob_path(entry.name)));
    SBX_TRY(move_unless_there(blob_path(entry.name), store_.blob_path(entry.name)));
  }
  SBX_TRY(sync_path(stored_blobs));
  if (keys_.empty()) return {};
  // A layer whose move is lost in a crash is only unpacked again.
  SBX_TRY(make_directories(AT_FDCWD, store_.layers_path(), 0700));
  return host_.as_owner([&]() -> Status {
    for (const std::string& key : keys_) {
      SBX_TRY(move_unless_there(path_ + "/" + key + "/upper", store_.layers_path() + "/" + key));
    }
    return {};
  });
}

Result<Record> Draft::publish(const Owner& owner, const Contents& contents, Record record) {
  for (const std::string* document : {&contents.config, &contents.manifest.bytes}) {
    const Descriptor written = SBX_TRY(write_blob(*document));
    record.charges[written.digest] = written.size;
  }
  record.id = contents.image.id;
  record.digest = contents.image.digest;
  const std::string file = path_ + "/record";
  SBX_TRY(write_file(AT_FDCWD, file, record.encode(), 0600));

  const Records records = store_.records_of(owner.tenant);
  SBX_TRY(make_directories(AT_FDCWD, records.path(), 0700));
  const Lock alone =
      SBX_TRY(Lock::take(SBX_TRY(open_at(AT_FDCWD, records.path(), O_RDONLY)), LOCK_EX, proceed_));
  if (owner.room) {
    Charges all = SBX_TRY(records.charges());
    all.insert(record.charges.begin(), record.charges.end());
    SBX_TRY(owner.check_room(total_of(all)));
  }
  SBX_TRY(move_into_store());
  SBX_TRY(sync_path(file));
  SBX_TRY(records.put(record, file));
  return record;
}

}  // namespace sbx::image
