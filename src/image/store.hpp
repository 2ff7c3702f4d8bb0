// The images of a state directory: blobs, the layers unpacked from them, and tenants' records.
//
// Every call blocks, and may be made from any thread and by several processes at once. The store
// checks no permissions: it is told whose records to use.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "image/credentials.hpp"
#include "image/manifest.hpp"
#include "image/records.hpp"
#include "store/layers.hpp"

namespace sbx::image {

// An flock, which ends with this even if a child that the host forked holds the descriptor too.
class Lock {
 public:
  // `how` is LOCK_SH or LOCK_EX. It waits for as long as `proceed` allows.
  static Result<Lock> take(Fd file, int how, const Proceed& proceed);
  Lock(Lock&&) = default;
  ~Lock();

 private:
  explicit Lock(Fd file) : file_(std::move(file)) {}
  Fd file_;
};

// Who gets a new image.
struct Owner {
  std::string tenant;
  // The most that its images may take, if there is a limit.
  std::optional<std::uint64_t> room;

  // QuotaExceeded, with the step "storage", if they take more.
  Status check_room(std::uint64_t bytes) const;
};

// Who asks for a pull.
struct Puller {
  std::optional<Credentials> credentials;
  bool is_operator = false;  // only the operator is told of the host's config.json
  bool charged = false;      // the layers count against the owner's room
  // The records that it may use. Nothing else in the store is reused: to know a blob's digest is
  // not to have the blob.
  std::function<Result<std::vector<Record>>()> visible;
};

class Store {
 public:
  // Touches nothing until it is used.
  explicit Store(Host host) : host_(std::move(host)), path_(host_.state + "/images") {}

  [[nodiscard]] Records records_of(const std::string& tenant) const;
  Result<Image> describe(const Record& record);
  // Quick. Null if its layers are not unpacked, or a gc is under way.
  Result<std::shared_ptr<const Unpacked>> find(const Record& record);
  Result<std::shared_ptr<const Unpacked>> unpack(const Record& record, const store::Job& job);
  // NotFound unless the tenant lists that name. The bytes stay until gc.
  Status remove(const std::string& tenant, const Reference& name, const store::Job& job);

  // pull.cpp. Unless `id` is empty, the name must still lead to that image.
  Result<Record> pull(const Owner& owner, const Reference& name, const std::string& id,
                      const Puller& puller, const store::Job& job);
  // import.cpp
  Result<Record> import_from(const Owner& owner, const Reference& name, const std::string& path,
                             const store::Job& job);
  // export.cpp: writes an OCI archive.
  Status export_to(const Record& record, int fd, const store::Job& job);
  // commit.cpp. It may be called inside Host::as_owner, so the new layer is unpacked at first use.
  Result<Record> commit(const Owner& owner, const Reference& name, const Unpacked& base,
                        const std::function<Status(const store::ChangeVisitor&)>& changes,
                        const Description& description, const store::Job& job);
  // commit.cpp: an image with no layers.
  Result<Record> create(const Owner& owner, const Reference& name, const store::Job& job);
  // gc.cpp: drops the unlisted records of one tenant, or of all, and then what no record needs.
  // It keeps whatever a record or a store that it cannot read might need, and reports that only if
  // the tenant is its owner, or none is given.
  // `named_ids` gives the ids of the images that the checkpoints in a tenant's directory name.
  using NamedIds = std::function<Result<std::vector<std::string>>(const std::string& directory)>;
  Result<std::uint64_t> collect(const std::optional<std::string>& tenant, const NamedIds& named_ids,
                                const store::Job& job);

 private:
  friend class Draft;
  friend class Collector;

  // Shared by whoever counts on a blob or a layer staying, and exclusive for gc.
  Result<Lock> lock(int how, const Proceed& proceed) const;
  [[nodiscard]] std::string blob_path(const std::string& digest) const;
  [[nodiscard]] std::string layers_path() const { return path_ + "/layers/" + host_.flavour; }
  Result<std::shared_ptr<const Contents>> contents(const std::string& digest);
  // The digests of their blobs and the keys of their layers, less those of any that is damaged.
  std::set<std::string> parts_of(const std::vector<Record>& records);
  Result<std::shared_ptr<const Unpacked>> pin(const Record& record);

  const Host host_;
  const std::string path_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Contents>> parsed_;  // by digest
};

}  // namespace sbx::image
