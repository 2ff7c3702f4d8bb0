// Where objects lie: packs, and their index in the catalogue.
//
// An object enters the index in the same transaction as all that it refers to, or after it, and
// never leaves later than they do. So finding an address proves that everything below it is there.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "base/fd.hpp"
#include "store/catalogue.hpp"
#include "store/job.hpp"
#include "store/object_cache.hpp"
#include "store/record.hpp"

namespace sbx::store {

// While one lives, no other call in any process collects. It may be shared by threads.
class Reader {
 public:
  enum class Hold : std::uint8_t { Shared, Alone };
  static Result<std::unique_ptr<Reader>> open(Catalogue& catalogue, Hold hold, const Meter& meter);
  Reader(Catalogue& catalogue, Fd lock) : catalogue_(catalogue), lock_(std::move(lock)) {}
  ~Reader();

  [[nodiscard]] Catalogue& catalogue() const { return catalogue_; }
  // Never zero, and different after each collection.
  [[nodiscard]] std::int64_t epoch() const { return epoch_; }
  Result<bool> has(const Digest& address);
  // Unchecked.
  Result<std::string> record(const Digest& address);
  Result<std::string> get(Kind kind, const Digest& address);
  // Before any `get`, which then looks there first, and adds what it reads.
  void use_cache(std::shared_ptr<ObjectCache> cache) { cache_ = std::move(cache); }

 private:
  Result<std::shared_ptr<Fd>> open_pack(const std::string& name);

  Catalogue& catalogue_;
  Fd lock_;
  std::int64_t epoch_ = 0;
  std::shared_ptr<ObjectCache> cache_;
  std::map<std::string, std::shared_ptr<Fd>> open_packs_;  // under the catalogue's mutex
};

// Gathers new objects, from any thread. Nothing shows until commit, and without it nothing stays.
class Writer {
 public:
  // `quota` is the most that the store may hold afterwards. It keeps the catalogue's floor too.
  static Result<std::unique_ptr<Writer>> open(Reader& reader, std::optional<std::uint64_t> quota);
  // Bound by no quota, and only by this floor, which may be null.
  Writer(Reader& reader, DiskFloor* floor)
      : reader_(reader), space_(floor, reader.catalogue().packs.get()) {}
  ~Writer();

  [[nodiscard]] Reader& reader() const { return reader_; }
  // Does nothing for an object that the store has.
  Status put(Kind kind, const Digest& address, std::string_view bytes);
  // The same for a record that is ready.
  Status adopt(const Digest& address, std::string_view record);
  // Adds a record even if the store has it.
  Status append(const Digest& address, std::string_view record);
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  // `first` runs in the transaction, before the new objects enter the index.
  Status commit(const std::function<Status(Database&)>& first);

 private:
  struct Pack {
    std::string name;  // empty until it has a file
    std::uint64_t size = 0;
  };
  struct Placed {
    Digest address;
    std::size_t pack;
    std::uint64_t offset;
    std::size_t size;
  };
  Result<bool> claim(const Digest& address);
  Status check_quota(std::uint64_t charged) const;
  Status flush();
  Status seal();
  Status index(Database& db);

  Reader& reader_;
  std::optional<std::uint64_t> quota_;
  DiskShare space_;
  Usage before_;
  std::mutex mutex_;
  std::unordered_set<Digest, DigestHash> claimed_;
  std::vector<Pack> packs_;
  std::vector<Placed> placed_;
  std::string buffer_;  // the end of the last pack
  Fd file_;
  std::uint64_t bytes_ = 0;
  bool keep_ = false;
};

}  // namespace sbx::store
