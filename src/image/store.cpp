#include "image/store.hpp"

#include <sys/file.h>

#include "base/text.hpp"
#include "image/draft.hpp"

namespace sbx::image {
namespace {

constexpr std::size_t kMostParsed = 64;

Result<std::string> read_stored(const std::string& path, const std::string& digest) {
  const char* cure = ": delete the image, run gc, and get it again";
  auto bytes = read_file(AT_FDCWD, path, kLargestConfig);
  if (!bytes && bytes.error().number == ENOENT) {
    return Error{Code::NotFound, "the stored blob " + digest + " is missing" + cure};
  }
  if (bytes && digest_of(*bytes) != digest) {
    return store::corrupt("the stored blob " + digest + " is damaged" + cure);
  }
  return bytes;
}

}  // namespace

Result<Lock> Lock::take(Fd file, int how, const Proceed& proceed) {
  while (::flock(file.get(), how | LOCK_NB) < 0) {
    if (errno != EWOULDBLOCK) return system_error("lock the image store");
    SBX_TRY(proceed());
    ::usleep(5000);
  }
  return Lock(std::move(file));
}

Lock::~Lock() {
  if (file_) ::flock(file_.get(), LOCK_UN);
}

Status Owner::check_room(std::uint64_t bytes) const {
  if (!room || bytes <= *room) return {};
  return Error{Code::QuotaExceeded,
               "tenant " + quote(tenant) + " is at its storage quota, which leaves " +
                   format_size(*room) +
                   " for its images: delete some images or checkpoints, and run their gc",
               0, "storage"};
}

Result<Lock> Store::lock(int how, const Proceed& proceed) const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) < 0) {
    SBX_TRY(make_directories(AT_FDCWD, path_, 0700));
    SBX_TRY(check(::stat(path_.c_str(), &status), "stat", path_));
  }
  if (status.st_uid != ::geteuid() || (status.st_mode & 077) != 0) {
    return invalid(quote(path_) +
                   " must be this user's and have mode 700, because images hold set-id programs");
  }
  return Lock::take(SBX_TRY(open_at(AT_FDCWD, path_ + "/lock", O_RDWR | O_CREAT, 0600)), how,
                    proceed);
}

std::string Store::blob_path(const std::string& digest) const {
  return path_ + "/blobs/sha256/" + digest.substr(digest.find(':') + 1);
}

Records Store::records_of(const std::string& tenant) const {
  return Records(host_.state + "/tenants/" + tenant);
}

Result<std::shared_ptr<const Contents>> Store::contents(const std::string& digest) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = parsed_.find(digest); known != parsed_.end()) return known->second;
  }
  Manifest manifest = SBX_TRY(Manifest::parse(SBX_TRY(read_stored(blob_path(digest), digest))));
  const std::string id = manifest.config.digest;
  auto parsed = std::make_shared<const Contents>(
      SBX_TRY(Contents::parse(std::move(manifest), SBX_TRY(read_stored(blob_path(id), id)))));
  const std::lock_guard lock(mutex_);
  if (parsed_.size() >= kMostParsed) parsed_.clear();
  return parsed_[digest] = std::move(parsed);
}

std::set<std::string> Store::parts_of(const std::vector<Record>& records) {
  std::set<std::string> parts;
  for (const Record& record : records) {
    const auto parsed = contents(record.digest);
    if (!parsed) continue;
    parts.insert(record.id);
    for (const Descriptor& layer : (*parsed)->manifest.layers) parts.insert(layer.digest);
    parts.insert((*parsed)->keys.begin(), (*parsed)->keys.end());
  }
  return parts;
}

Result<Image> Store::describe(const Record& record) {
  Image image = SBX_TRY(contents(record.digest))->image;
  image.name = record.name.familiar();
  return image;
}

// Under the store's lock. A shared lock on the manifest's blob is what tells gc of its use.
Result<std::shared_ptr<const Unpacked>> Store::pin(const Record& record) {
  const auto parsed = SBX_TRY(contents(record.digest));
  auto unpacked = std::make_shared<Unpacked>(Unpacked{parsed->image});
  unpacked->image.name = record.name.familiar();
  for (auto key = parsed->keys.rbegin(); key != parsed->keys.rend(); ++key) {
    const std::string& layer = unpacked->layers.emplace_back(layers_path() + "/" + *key);
    if (::access(layer.c_str(), F_OK) < 0) return std::shared_ptr<const Unpacked>();
  }
  unpacked->lock = SBX_TRY(open_at(AT_FDCWD, blob_path(record.digest), O_RDONLY));
  SBX_TRY(check(TEMP_FAILURE_RETRY(::flock(unpacked->lock.get(), LOCK_SH)), "lock the image"));
  return std::shared_ptr<const Unpacked>(std::move(unpacked));
}

Result<std::shared_ptr<const Unpacked>> Store::find(const Record& record) {
  const auto held = lock(LOCK_SH, [] { return Error{Code::Busy}; });
  if (held) return pin(record);
  if (held.error().code == Code::Busy) return std::shared_ptr<const Unpacked>();
  return held.error();
}

Result<std::shared_ptr<const Unpacked>> Store::unpack(const Record& record, const store::Job& job) {
  if (auto ready = SBX_TRY(find(record))) return ready;
  const auto draft = SBX_TRY(Draft::begin(*this, job));
  SBX_TRY(draft->take_turn(record.digest));
  const auto parsed = SBX_TRY(contents(record.digest));
  draft->expect_unpacking(*parsed);
  SBX_TRY(draft->unpack(*parsed));
  SBX_TRY(draft->move_into_store());
  auto pinned = SBX_TRY(pin(record));
  if (!pinned) return store::corrupt("its layers were removed as they were unpacked");
  return pinned;
}

Status Store::remove(const std::string& tenant, const Reference& name, const store::Job& job) {
  const Error missing{Code::NotFound, "no image " + quote(name.familiar())};
  const Records records = records_of(tenant);
  if (!SBX_TRY(records.find(name))) return missing;
  const Proceed proceed = [&] { return store::Meter(job).proceed(); };
  const Lock held = SBX_TRY(lock(LOCK_SH, proceed));
  const Lock alone =
      SBX_TRY(Lock::take(SBX_TRY(open_at(AT_FDCWD, records.path(), O_RDONLY)), LOCK_EX, proceed));
  const auto record = SBX_TRY(records.find(name));
  return record ? records.unlist(*record) : missing;
}

}  // namespace sbx::image
