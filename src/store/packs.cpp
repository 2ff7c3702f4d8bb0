#include "store/packs.hpp"

#include <sys/file.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx::store {
namespace {

constexpr std::string_view kPackMagic{"SBXPACK\1", 8};
constexpr std::uint64_t kFullPack = 64 << 20;
constexpr std::size_t kWriteBuffer = 1 << 20;
// A pack this small goes into the catalogue, so a small checkpoint costs one flush and not three.
constexpr std::size_t kLargestInlinePack = 128 << 10;
constexpr std::size_t kMostOpenPacks = 16;
// What a checkpoint's own rows may add to the catalogue's log.
constexpr std::uint64_t kCommitBytes = 32 << 10;

// Polls, since a blocked flock could not be cancelled.
Result<Fd> take_lock(int dir, const std::string& name, int how, const Meter& meter) {
  Fd file = SBX_TRY(open_at(dir, name, O_RDWR | O_CREAT, 0600));
  while (::flock(file.get(), how | LOCK_NB) < 0) {
    if (errno != EWOULDBLOCK) return system_error("lock", "the checkpoint store");
    SBX_TRY(meter.proceed());
    ::usleep(2000);
  }
  return file;
}

}  // namespace

Result<std::unique_ptr<Reader>> Reader::open(Catalogue& catalogue, Hold hold, const Meter& meter) {
  // A collector holds the gate while it waits, so that a stream of new calls cannot starve it.
  const int how = hold == Hold::Alone ? LOCK_EX : LOCK_SH;
  const Fd gate = SBX_TRY(take_lock(catalogue.directory.get(), "gate", how, meter));
  auto lock = take_lock(catalogue.directory.get(), "lock", how, meter);
  ::flock(gate.get(), LOCK_UN);
  if (!lock) return lock.error();
  auto reader = std::make_unique<Reader>(catalogue, lock.take());

  const std::lock_guard guard(catalogue.mutex);
  const auto read_epoch = [&]() -> Status {
    Rows rows = SBX_TRY(catalogue.db.query("SELECT epoch FROM state"));
    if (!SBX_TRY(rows.next())) return catalogue.unfit("has lost its state");
    reader->epoch_ = rows.integer(0);
    return {};
  };
  if (const Status read = read_epoch(); !read) return catalogue.explained(read.error());
  return reader;
}

// Closing would not do: a child that the host forked meanwhile shares the lock.
Reader::~Reader() { ::flock(lock_.get(), LOCK_UN); }

Result<bool> Reader::has(const Digest& address) {
  const std::lock_guard lock(catalogue_.mutex);
  return SBX_TRY(
             catalogue_.db.query("SELECT 1 FROM objects WHERE address = ?", {Blob{address.view()}}))
      .next();
}

Result<std::shared_ptr<Fd>> Reader::open_pack(const std::string& name) {
  if (const auto found = open_packs_.find(name); found != open_packs_.end()) return found->second;
  auto file = open_at(catalogue_.packs.get(), name, O_RDONLY);
  if (!file && file.error().number == ENOENT) return corrupt("pack " + name + " is missing");
  if (!file) return file.error();
  if (open_packs_.size() >= kMostOpenPacks) open_packs_.clear();
  return open_packs_[name] = std::make_shared<Fd>(file.take());
}

Result<std::string> Reader::record(const Digest& address) {
  std::shared_ptr<Fd> pack;
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  {
    const std::lock_guard lock(catalogue_.mutex);
    Rows rows = SBX_TRY(catalogue_.db.query(
        "SELECT name, start, objects.size, substr(body, start + 1, objects.size)"
        " FROM objects JOIN packs ON id = pack WHERE address = ?",
        {Blob{address.view()}}));
    if (!SBX_TRY(rows.next())) return corrupt("object " + address.hex() + " is missing");
    if (rows.is_null(0)) return std::string(rows.text(3));
    pack = SBX_TRY(open_pack(std::string(rows.text(0))));
    start = static_cast<std::uint64_t>(rows.integer(1));
    size = static_cast<std::uint64_t>(rows.integer(2));
  }
  if (size > 2 * kLargestObject) return corrupt("the index is damaged");
  std::string record;
  SBX_TRY(read_range(pack->get(), start, size, record));
  return record;
}

Result<std::string> Reader::get(Kind kind, const Digest& address) {
  if (const Object* known = cache_ ? cache_->find(address) : nullptr;
      known != nullptr && known->kind == kind) {
    return known->bytes;
  }
  Object object = SBX_TRY(open_record(SBX_TRY(record(address))));
  if (object.kind != kind || object.address != address) return corrupt("the index is damaged");
  if (cache_) cache_->offer(object);
  return std::move(object.bytes);
}

Result<std::unique_ptr<Writer>> Writer::open(Reader& reader, std::optional<std::uint64_t> quota) {
  auto writer = std::make_unique<Writer>(reader, reader.catalogue().floor);
  writer->quota_ = quota;
  writer->before_ = SBX_TRY(reader.catalogue().usage());
  return writer;
}

Writer::~Writer() {
  if (keep_) return;
  for (const Pack& pack : packs_) {
    if (!pack.name.empty()) ::unlinkat(reader_.catalogue().packs.get(), pack.name.c_str(), 0);
  }
}

// Whether it falls to the caller to add the object.
Result<bool> Writer::claim(const Digest& address) {
  {
    const std::lock_guard lock(mutex_);
    if (!claimed_.insert(address).second) return false;
  }
  return before_.packed == 0 || !SBX_TRY(reader_.has(address));
}

Status Writer::put(Kind kind, const Digest& address, std::string_view bytes) {
  if (bytes.size() > kLargestObject) {
    return invalid("a checkpoint's list of entries, chunks or hard links is at most " +
                   format_size(kLargestObject));
  }
  if (!SBX_TRY(claim(address))) return {};
  return append(address, make_record(kind, address, bytes));
}

Status Writer::adopt(const Digest& address, std::string_view record) {
  if (!SBX_TRY(claim(address))) return {};
  return append(address, record);
}

Status Writer::check_quota(std::uint64_t charged) const {
  if (!quota_ || charged <= *quota_) return {};
  return Error{Code::QuotaExceeded,
               "checkpoints would pass the storage quota of " + format_size(*quota_) +
                   ": delete some, then run gc",
               0, "storage"};
}

Status Writer::append(const Digest& address, std::string_view record) {
  // Its row goes into the log, the catalogue and the reserve.
  SBX_TRY(space_.take(record.size() + 3 * kIndexBytesPerObject));
  const std::lock_guard lock(mutex_);
  if (packs_.empty() || packs_.back().size >= kFullPack) {
    if (!packs_.empty()) SBX_TRY(seal());
    packs_.push_back({{}, kPackMagic.size()});
    buffer_ = kPackMagic;
    bytes_ += kPackMagic.size();
  }
  placed_.push_back({address, packs_.size() - 1, packs_.back().size, record.size()});
  packs_.back().size += record.size();
  bytes_ += record.size();
  buffer_ += record;
  SBX_TRY(check_quota(before_.charged + bytes_));
  return buffer_.size() >= kWriteBuffer ? flush() : Status();
}

Status Writer::flush() {
  if (!file_) {
    const std::string name = SBX_TRY(random_hex(16)) + ".pack";
    file_ =
        SBX_TRY(open_at(reader_.catalogue().packs.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0600));
    packs_.back().name = name;
  }
  SBX_TRY(write_all(file_.get(), buffer_));
  // Starts the disk now, so that little is left to wait for at the end.
  const auto size = static_cast<off_t>(buffer_.size());
  ::sync_file_range(file_.get(), static_cast<off_t>(packs_.back().size) - size,
                    size & ~off_t{0xffff}, SYNC_FILE_RANGE_WRITE);
  buffer_.clear();
  return {};
}

Status Writer::seal() {
  SBX_TRY(flush());
  SBX_TRY(check(::fdatasync(file_.get()), "sync", "a pack"));
  file_.reset();
  return {};
}

Status Writer::index(Database& db) {
  std::vector<std::int64_t> ids;
  for (const Pack& pack : packs_) {
    const bool in_file = !pack.name.empty();
    SBX_TRY(db.run("INSERT INTO packs VALUES (NULL, ?, ?, ?)",
                   {pack.size, in_file ? SqlValue(pack.name) : std::nullopt,
                    in_file ? std::nullopt : SqlValue(Blob{buffer_})}));
    // RETURNING needs SQLite 3.35, and RHEL 9 has 3.34.
    Rows inserted = SBX_TRY(db.query("SELECT last_insert_rowid()"));
    SBX_TRY(inserted.next());
    ids.push_back(inserted.integer(0));
  }
  // In the index's own order, which fills its pages one after another.
  std::ranges::sort(placed_, {}, [](const Placed& placed) { return placed.address.view(); });
  for (const Placed& placed : placed_) {
    SBX_TRY(db.run("INSERT OR IGNORE INTO objects VALUES (?, ?, ?, ?)",
                   {Blob{placed.address.view()}, ids[placed.pack], placed.offset, placed.size}));
  }
  SBX_TRY(
      db.run("UPDATE state SET bytes = bytes + ?, placed = placed + ?", {bytes_, placed_.size()}));
  return quota_ ? check_quota(SBX_TRY(reader_.catalogue().read_usage()).charged) : Status();
}

Status Writer::commit(const std::function<Status(Database&)>& first) {
  Catalogue& catalogue = reader_.catalogue();
  SBX_TRY(space_.take(kCommitBytes));
  if (bytes_ > kLargestInlinePack) {
    SBX_TRY(seal());
    SBX_TRY(check(::fsync(catalogue.packs.get()), "sync", "the packs"));
  }
  return catalogue.change([&]() -> Status {
    SBX_TRY(first(catalogue.db));
    SBX_TRY(index(catalogue.db));
    // A commit that reports failure may still have reached the disk. If not, gc takes the packs.
    keep_ = true;
    return {};
  });
}

}  // namespace sbx::store
