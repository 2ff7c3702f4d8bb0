// Removes the images that have no name, no user and no checkpoint.
#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <optional>
#include <set>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "base/tree.hpp"
#include "image/store.hpp"

namespace sbx::image {
namespace {

constexpr double kTenantsPatience = 1;

constexpr const char* kOperator = "default";  // the tenant

// Nothing if there is no such directory.
Result<std::vector<std::string>> paths_in(const std::string& directory) {
  std::vector<std::string> paths;
  const auto opened = open_at(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!opened && (opened.error().number == ENOENT || opened.error().number == ENOTDIR))
    return paths;
  if (!opened) return opened.error();
  const auto entries = SBX_TRY(list_directory(opened->get()));
  paths.reserve(entries.size());
  for (const DirectoryEntry& entry : entries) paths.push_back(directory + "/" + entry.name);
  return paths;
}

// The bytes of its files, each counted once. What lies too deep for a path is not counted.
std::uint64_t size_of_tree(const std::string& top) {
  std::uint64_t total = 0;
  std::set<ino_t> linked;
  for (std::vector<std::string> waiting{top}; !waiting.empty();) {
    const std::string path = std::move(waiting.back());
    waiting.pop_back();
    struct stat status{};
    if (::lstat(path.c_str(), &status) < 0) continue;
    if (S_ISREG(status.st_mode) && (status.st_nlink == 1 || linked.insert(status.st_ino).second)) {
      total += static_cast<std::uint64_t>(status.st_size);
    } else if (S_ISDIR(status.st_mode)) {
      if (const auto inside = paths_in(path)) {
        waiting.insert(waiting.end(), inside->begin(), inside->end());
      }
    }
  }
  return total;
}

}  // namespace

// Used under the store's exclusive lock, which keeps new users and new records away.
class Collector {
 public:
  Collector(Store& store, std::string trash, const std::optional<std::string>& tenant,
            const Store::NamedIds& named_ids)
      : store_(store), trash_(std::move(trash)), tenant_(tenant), named_ids_(named_ids) {}

  Status run() {
    std::vector<std::string> directories = SBX_TRY(paths_in(store_.host_.state + "/tenants"));
    // Second, so that a tenant that is being deleted is in one list or both.
    const auto deleted = SBX_TRY(paths_in(store_.host_.state + "/deleted-tenants"));
    directories.insert(directories.end(), deleted.begin(), deleted.end());

    // Use is checked before checkpoints, because a sandbox may make one and then close.
    std::vector<std::pair<std::string, Record>> unused;
    for (const std::string& directory : directories) {
      const auto all = Records(directory).all();
      if (!all) {
        spare_everything(directory, all.error());
        continue;
      }
      for (const Record& record : *all) {
        if (!record.listed && is_ours(directory) && !in_use(record)) {
          unused.emplace_back(directory, record);
        } else if (const Status kept = keep(record); !kept) {
          spare_everything(directory, kept.error());
        }
      }
    }
    std::vector<std::pair<std::string, Record>> doomed;
    for (const auto& [owner, record] : unused) {
      // Every tenant can run the operator's images, and only its owner can run any other.
      const bool shared = Records(owner).path() == store_.records_of(kOperator).path();
      const auto needs = [&, &id = record.id](const std::string& each) {
        return may_name(each, id);
      };
      const bool needed = shared ? std::ranges::any_of(directories, needs) : needs(owner);
      // One that is damaged is of no use to a checkpoint, and must go before it can be had again.
      const Status kept = needed ? keep(record) : Error{Code::NotFound};
      if (kept) continue;
      if (kept.error().code == Code::NotFound || kept.error().code == Code::Corrupt) {
        doomed.emplace_back(owner, record);
      } else {
        spare_everything(owner, kept.error());
      }
    }
    if (deleted.size() != SBX_TRY(paths_in(store_.host_.state + "/deleted-tenants")).size()) {
      return Error{Code::Busy, "a tenant was deleted during the images' gc: run it again"};
    }
    for (const auto& [owner, record] : doomed) SBX_TRY(Records(owner).drop(record));
    if (knows_all_) SBX_TRY(keep_unrecorded(directories, doomed));
    if (knows_all_) SBX_TRY(store_.host_.as_owner([this] { return sweep(); }));
    return trouble_;
  }

  // What it has removed without the trash.
  [[nodiscard]] std::uint64_t unlinked_bytes() const { return unlinked_bytes_; }

 private:
  [[nodiscard]] bool is_ours(const std::string& directory) const {
    return !tenant_ || Records(directory).path() == store_.records_of(*tenant_).path();
  }

  void report(const std::string& directory, const Error& error) {
    if (trouble_ && is_ours(directory)) trouble_ = error;
  }

  // A record that cannot be followed might need any blob or layer.
  void spare_everything(const std::string& directory, const Error& error) {
    knows_all_ = false;
    report(directory, error);
  }

  // A store that cannot be read might name any image.
  bool may_name(const std::string& directory, const std::string& id) {
    auto found = named_.find(directory);
    if (found == named_.end()) found = named_.emplace(directory, named_ids_(directory)).first;
    const auto& ids = found->second;
    if (!ids) report(directory, ids.error());
    return !ids || std::ranges::count(*ids, id) != 0;
  }

  [[nodiscard]] bool in_use(const Record& record) const {
    auto manifest = open_at(AT_FDCWD, store_.blob_path(record.digest), O_RDONLY);
    if (!manifest) return manifest.error().number != ENOENT;
    return !Lock::take(manifest.take(), LOCK_EX, [] { return Error{Code::Busy}; });
  }

  Status keep(const Record& record) {
    const auto hex = [](const std::string& digest) { return digest.substr(digest.find(':') + 1); };
    const auto contents = store_.contents(record.digest);
    if (!contents) return contents.error().within("image " + quote(record.name.familiar()));
    kept_.insert({hex(record.digest), hex(record.id)});
    for (const Descriptor& layer : (*contents)->manifest.layers) kept_.insert(hex(layer.digest));
    kept_.insert((*contents)->keys.begin(), (*contents)->keys.end());
    return {};
  }

  // An image whose record is lost stays for as long as a sandbox or a checkpoint needs it.
  Status keep_unrecorded(const std::vector<std::string>& directories,
                         const std::vector<std::pair<std::string, Record>>& doomed) {
    const std::string folder = store_.path_ + "/blobs/sha256";
    const auto paths = SBX_TRY(paths_in(folder));
    for (const std::string& path : paths) {
      const std::string hex = path.substr(folder.size() + 1);
      Record record{.digest = "sha256:" + hex};
      const auto is_it = [&](const auto& each) { return each.second.digest == record.digest; };
      if (kept_.contains(hex) || std::ranges::any_of(doomed, is_it)) continue;
      // Most blobs are layers, and only a manifest has contents.
      if (const auto start = read_file(AT_FDCWD, path, 16);
          !start || !trim(*start).starts_with('{'))
        continue;
      const auto contents = store_.contents(record.digest);
      if (!contents) continue;
      record.id = (*contents)->image.id;
      const auto needs = [&](const std::string& each) { return may_name(each, record.id); };
      const bool is_copy = kept_.contains(record.id.substr(record.id.find(':') + 1));
      if (in_use(record) || (!is_copy && std::ranges::any_of(directories, needs)))
        SBX_TRY(keep(record));
    }
    return {};
  }

  Status move_to_trash(const std::string& path) {
    if (trashed_ == 0) SBX_TRY(make_directories(AT_FDCWD, trash_, 0700));
    const std::string aside = trash_ + "/" + std::to_string(trashed_++);
    // A layer that was unpacked for other ids may be beyond this process's rights.
    if (std::rename(path.c_str(), aside.c_str()) == 0 || errno == EACCES) return {};
    return system_error("remove", path);
  }

  // Only moves them, so that the lock is soon free and no layer is ever seen half removed.
  Status sweep() {
    SBX_TRY(remove_tree(AT_FDCWD, store_.path_ + "/turns"));
    std::vector<std::string> folders = SBX_TRY(paths_in(store_.path_ + "/layers"));
    // First, since a blob can go even when the disk has no room for the trash.
    const std::string blobs = store_.path_ + "/blobs/sha256";
    folders.insert(folders.begin(), blobs);
    for (const std::string& folder : folders) {
      const auto paths = SBX_TRY(paths_in(folder));
      for (const std::string& path : paths) {
        if (kept_.contains(path.substr(folder.size() + 1))) continue;
        Status moved = move_to_trash(path);
        if (moved) continue;
        if (folder != blobs || moved.error().number != ENOSPC) return moved;
        unlinked_bytes_ += size_of_tree(path);
        SBX_TRY(check(::unlink(path.c_str()), "remove", path));
      }
    }
    return {};
  }

  Store& store_;
  const std::string trash_;
  const std::optional<std::string>& tenant_;
  const Store::NamedIds& named_ids_;
  std::map<std::string, Result<std::vector<std::string>>> named_;  // by tenant's directory
  bool knows_all_ = true;
  std::size_t trashed_ = 0;
  std::uint64_t unlinked_bytes_ = 0;
  Status trouble_;              // the first that the caller may hear of
  std::set<std::string> kept_;  // the names of blobs and of layers
};

Result<std::uint64_t> Store::collect(const std::optional<std::string>& tenant,
                                     const NamedIds& named_ids, const store::Job& job) {
  const std::string trash = host_.scratch + "/image-" + SBX_TRY(random_hex(8));
  Status collected;
  std::uint64_t freed = 0;
  {
    // A tenant's would otherwise hold a worker for as long as its own slow pull lasts.
    const double deadline = monotonic_now() + kTenantsPatience;
    const Lock alone = SBX_TRY(lock(LOCK_EX, [&]() -> Status {
      if (tenant && monotonic_now() > deadline)
        return Error{Code::Busy,
                     "images are being pulled or made: run gc again when that has ended"};
      return store::Meter(job).proceed();
    }));
    Collector collector(*this, trash, tenant, named_ids);
    collected = collector.run();
    freed = collector.unlinked_bytes();
  }
  SBX_TRY(host_.as_owner([&] {
    freed += size_of_tree(trash);
    return remove_tree(AT_FDCWD, trash);
  }));
  if (!collected) return collected.error();
  return freed;
}

}  // namespace sbx::image
