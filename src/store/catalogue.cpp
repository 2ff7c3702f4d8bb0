#include "store/catalogue.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "store/format.hpp"

namespace sbx::store {
namespace {

constexpr const char* kCatalogueName = "catalogue.db";
constexpr int kCatalogueVersion = 1;
constexpr const char* kCatalogueSchema = R"(
  CREATE TABLE state (epoch INTEGER NOT NULL, bytes INTEGER NOT NULL);
  INSERT INTO state VALUES (random() | 1, 0);
  CREATE TABLE packs (id INTEGER PRIMARY KEY, size INTEGER NOT NULL, name TEXT, body BLOB);
  CREATE TABLE objects (address BLOB PRIMARY KEY, pack INTEGER NOT NULL, start INTEGER NOT NULL,
                        size INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE checkpoints (id TEXT PRIMARY KEY, manifest BLOB NOT NULL, digest TEXT NOT NULL,
                            label TEXT, created REAL NOT NULL, files INTEGER NOT NULL,
                            size INTEGER NOT NULL, added INTEGER NOT NULL);
)";
// Takes the schema's place in a store that has been used, so that a blank file is not made anew.
constexpr const char* kNoNewCatalogue = "SELECT 1 FROM state";

// Added to a catalogue that lacks them. Its version stays, and the triggers keep the totals true
// while a release that knows nothing of them shares the store.
constexpr std::array kAccounts{
    "ALTER TABLE state ADD COLUMN store INTEGER",
    "ALTER TABLE state ADD COLUMN changes INTEGER",
    "ALTER TABLE state ADD COLUMN listed INTEGER",
    "ALTER TABLE state ADD COLUMN filed INTEGER",
    "ALTER TABLE state ADD COLUMN placed INTEGER",
    "UPDATE state SET store = random(), changes = 0, listed = (SELECT count(*) FROM checkpoints),"
    " filed = (SELECT ifnull(sum(size), 0) FROM packs WHERE name IS NOT NULL),"
    " placed = (SELECT count(*) FROM objects)",
    "CREATE TRIGGER count_checkpoint AFTER INSERT ON checkpoints"
    " BEGIN UPDATE state SET listed = listed + 1, changes = changes + 1; END",
    "CREATE TRIGGER discount_checkpoint AFTER DELETE ON checkpoints"
    " BEGIN UPDATE state SET listed = listed - 1; END",
    "CREATE TRIGGER count_pack AFTER INSERT ON packs WHEN new.name IS NOT NULL"
    " BEGIN UPDATE state SET filed = filed + new.size, changes = changes + 1; END",
    "CREATE TRIGGER discount_pack AFTER DELETE ON packs WHEN old.name IS NOT NULL"
    " BEGIN UPDATE state SET filed = filed - old.size; END"};

// Whether the totals are true, and each object lies in a pack, after the one before it.
constexpr const char* kTablesAgree = R"(
  SELECT listed = (SELECT count(*) FROM checkpoints)
     AND bytes = (SELECT total(size) FROM packs)
     AND filed = (SELECT total(size) FROM packs WHERE name IS NOT NULL)
     AND NOT EXISTS (
       SELECT 1 FROM (SELECT pack, start, start + size AS stop,
                             lag(start + size) OVER (PARTITION BY pack ORDER BY start) AS taken
                      FROM objects) LEFT JOIN packs ON id = pack
       WHERE id IS NULL OR stop > size OR start < taken)
  FROM state
)";

// A short log, and no zeros written over what is deleted, keep the reserve small. Sorting needs no
// disk, which may be full.
constexpr std::array kCatalogueSettings{"PRAGMA wal_autocheckpoint = 256",
                                        "PRAGMA journal_size_limit = 2097152",
                                        "PRAGMA secure_delete = OFF", "PRAGMA temp_store = MEMORY"};

// No tenant is charged for the pages of the empty tables.
constexpr std::uint64_t kEmptyCatalogue = 32 << 10;

constexpr const char* kReserveName = "reserve";
constexpr std::uint64_t kLeastReserve = 256 << 10;
constexpr std::uint64_t kReserveStep = 64 << 10;

std::uint64_t less_at_most(std::uint64_t amount, std::uint64_t part) {
  return amount - std::min(amount, part);
}

}  // namespace

Error Catalogue::unfit(const std::string& fault) const {
  return corrupt("the checkpoint catalogue in " + quote(path_) + " " + fault +
                 ". No data has been removed. With every runtime closed, put back its newest "
                 "catalogue.db; or export the checkpoints that can still be read, and move that "
                 "directory aside to start an empty store");
}

Error Catalogue::explained(const Error& error) const {
  const bool damaged =
      error.code == Code::Corrupt || error.message.find("no such ") != std::string::npos;
  return error.step == "sqlite" && damaged ? unfit("is damaged (" + error.message + ")") : error;
}

Result<std::unique_ptr<Catalogue>> Catalogue::open(const std::string& path, DiskFloor* floor) {
  auto catalogue = std::make_unique<Catalogue>();
  catalogue->path_ = path;
  catalogue->floor = floor;
  SBX_TRY(make_directories(AT_FDCWD, path, 0700));
  catalogue->directory = SBX_TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
  Status connected = catalogue->connect();
  // Even opening writes SQLite's files, and not every failure for lack of space says so.
  if (!connected && connected.error().code == Code::System) {
    release_reserve(path);
    connected = catalogue->connect();
    if (connected) catalogue->keep_reserve();
  }
  if (!connected) return catalogue->explained(connected.error());
  return catalogue;
}

Status Catalogue::connect() {
  const int dir = directory.get();
  // Both are made after the catalogue, so they are looked at before it.
  const bool witnessed = SBX_TRY(read_witness(dir)).has_value();
  const bool used = witnessed || ::faccessat(dir, "packs", F_OK, 0) == 0;
  struct stat status{};
  if (::fstatat(dir, kCatalogueName, &status, 0) < 0 && errno != ENOENT) {
    return system_error("stat", kCatalogueName).within(path_);
  }
  // SQLite would take it for a new one, and delete its log.
  if (used && status.st_size == 0) return unfit("is missing or empty");

  db = SBX_TRY(Database::open(path_ + "/" + kCatalogueName, kCatalogueVersion,
                              used ? kNoNewCatalogue : kCatalogueSchema));
  SBX_TRY(check(::fstatat(dir, kCatalogueName, &status, 0), "stat", kCatalogueName));
  inode_ = status.st_ino;
  for (const char* setting : kCatalogueSettings) SBX_TRY(db.run(setting));
  if (::mkdirat(dir, "packs", 0700) == 0) {
    SBX_TRY(check(::fsync(dir), "sync", path_));
    SBX_TRY(check(::fsync(SBX_TRY(open_at(dir, "..", O_RDONLY)).get()), "sync", path_));
  } else if (errno != EEXIST) {
    return system_error("mkdir", "packs").within(path_);
  }
  packs = SBX_TRY(open_at(dir, "packs", O_RDONLY | O_DIRECTORY));
  // Beside a witness, one that lacks them is an older copy, and stays as it is.
  if (!witnessed) SBX_TRY(add_accounts());
  if (SBX_TRY(has_accounts())) (void)advance_witness(dir, SBX_TRY(read_progress()));
  return {};
}

Result<bool> Catalogue::has_accounts() {
  return SBX_TRY(db.query("SELECT 1 FROM sqlite_master WHERE name = 'count_pack'")).next();
}

Status Catalogue::add_accounts() {
  Transaction transaction = SBX_TRY(db.begin());
  if (SBX_TRY(has_accounts())) return {};
  for (const char* step : kAccounts) SBX_TRY(db.run(step));
  return transaction.commit();
}

Result<Progress> Catalogue::read_progress() {
  Rows rows = SBX_TRY(db.query("SELECT store, changes FROM state"));
  if (!SBX_TRY(rows.next())) return unfit("has lost its state");
  return Progress{rows.integer(0), rows.integer(1)};
}

Status Catalogue::check_current() {
  struct stat status{};
  if (::fstatat(directory.get(), kCatalogueName, &status, 0) < 0 || status.st_ino != inode_ ||
      status.st_size == 0) {
    return unfit("has been removed, emptied or replaced while it was open");
  }
  // First, since another process may commit in between.
  const auto witness = SBX_TRY(read_witness(directory.get()));
  const auto progress = read_progress();
  const char* older = "is an older copy, which lacks the latest changes";
  if (!progress) {
    const auto has = has_accounts();
    return has && !*has ? unfit(older) : explained(progress.error());
  }
  if (witness && witness->store != progress->store) return unfit("is another store's");
  if (witness && witness->changes > progress->changes) return unfit(older);
  return {};
}

Status Catalogue::check_tables() {
  // The file may have changed behind SQLite's back, which its cache would hide.
  SBX_TRY(db.run("PRAGMA shrink_memory"));
  SBX_TRY(check_current());
  Rows rows = SBX_TRY(db.query("PRAGMA integrity_check(1)"));
  SBX_TRY(rows.next());
  if (rows.text(0) != "ok") return unfit("is damaged (" + std::string(rows.text(0)) + ")");
  rows = SBX_TRY(db.query(kTablesAgree));
  if (SBX_TRY(rows.next()) && rows.integer(0) != 0) return {};
  return unfit("is damaged (its tables disagree)");
}

Status Catalogue::check_whole() {
  const std::lock_guard lock(mutex);
  const Status checked = check_tables();
  return checked ? checked : explained(checked.error());
}

Result<Usage> Catalogue::usage() {
  const std::lock_guard lock(mutex);
  auto found = read_usage();
  if (!found) SBX_TRY(check_current());
  return found;
}

Result<Usage> Catalogue::read_usage() {
  Rows rows = SBX_TRY(
      db.query("SELECT bytes, filed, placed, page_count * page_size, freelist_count * page_size"
               " FROM state, pragma_page_count, pragma_freelist_count, pragma_page_size"));
  if (!SBX_TRY(rows.next())) return unfit("has lost its state");
  const auto amount = [&](int column) { return static_cast<std::uint64_t>(rows.integer(column)); };
  const std::uint64_t in_rows = less_at_most(amount(3), amount(4) + kEmptyCatalogue);
  return Usage{amount(0), std::max(amount(0), amount(1) + in_rows), amount(2), amount(3)};
}

Status Catalogue::transact(const std::function<Status()>& work) {
  Transaction transaction = SBX_TRY(db.begin());
  SBX_TRY(check_current());
  SBX_TRY(db.run("UPDATE state SET changes = changes + 1"));
  const Progress progress = SBX_TRY(read_progress());
  SBX_TRY(work());
  SBX_TRY(transaction.commit());
  // The change is made. If this fails, the next one catches up.
  (void)advance_witness(directory.get(), progress);
  return {};
}

Status Catalogue::change(const std::function<Status()>& work) {
  const std::lock_guard lock(mutex);
  if (const Status done = transact(work); !done) return explained(done.error());
  keep_reserve();
  return {};
}

Status Catalogue::change_to_free(const std::function<Status()>& work) {
  const std::lock_guard lock(mutex);
  Status done = transact(work);
  if (!done && done.error().code == Code::System) {
    release_reserve(path_of_fd(directory.get()));
    (void)db.run("PRAGMA wal_checkpoint(TRUNCATE)");
    done = transact(work);
  }
  if (!done && done.error().code != Code::System) return explained(done.error());
  keep_reserve();
  return done;
}

// The reserve is a file that holds the space which `change_to_free` needs: enough to write the log
// into the catalogue, and then to log the removal of every object. It gets what the disk has.
void Catalogue::keep_reserve() {
  const auto now = read_usage();
  const auto file = open_at(directory.get(), kReserveName, O_WRONLY | O_CREAT, 0600);
  struct stat written{};
  struct stat kept{};
  if (!now || !file || ::fstat(file->get(), &kept) < 0 ||
      ::fstatat(directory.get(), kCatalogueName, &written, 0) < 0) {
    return;
  }
  const std::uint64_t wanted =
      kLeastReserve + now->objects * kIndexBytesPerObject +
      less_at_most(now->catalogue, static_cast<std::uint64_t>(written.st_size));
  auto size = static_cast<std::uint64_t>(kept.st_size);
  if (size > 2 * wanted && ::ftruncate(file->get(), static_cast<off_t>(wanted)) == 0) return;
  while (size < wanted &&
         ::fallocate(file->get(), 0, static_cast<off_t>(size), kReserveStep) == 0) {
    size += kReserveStep;
  }
}

void release_reserve(const std::string& path) {
  (void)open_at(AT_FDCWD, path + "/" + kReserveName, O_WRONLY | O_TRUNC);
}

}  // namespace sbx::store
