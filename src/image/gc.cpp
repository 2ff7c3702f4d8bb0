// Removes the images that have no name, no user and no checkpoint.
#include <sys/file.h>

#include <cstdio>
#include <set>

#include "base/text.hpp"
#include "base/tree.hpp"
#include "image/store.hpp"

namespace sbx::image {
namespace {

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
  Collector(Store& store, std::string trash) : store_(store), trash_(std::move(trash)) {}

  Status run(const std::optional<std::string>& tenant, const Store::NamedIds& named_ids) {
    std::vector<std::string> directories = SBX_TRY(paths_in(store_.host_.state + "/tenants"));
    // Second, so that a tenant that is being deleted is in one list or both.
    const auto deleted = SBX_TRY(paths_in(store_.host_.state + "/deleted-tenants"));
    directories.insert(directories.end(), deleted.begin(), deleted.end());

    // Use is checked before checkpoints, because a sandbox may make one and then close.
    std::vector<std::pair<Records, Record>> unused;
    for (const std::string& directory : directories) {
      const Records records(directory);
      const bool ours = !tenant || records.path() == store_.records_of(*tenant).path();
      const auto all = SBX_TRY(records.all());
      for (const Record& record : all) {
        if (record.listed || !ours || in_use(record)) {
          SBX_TRY(keep(record));
        } else {
          unused.emplace_back(records, record);
        }
      }
    }
    std::set<std::string> named;
    for (std::size_t index = 0; index < directories.size() && !unused.empty(); ++index) {
      const auto ids = SBX_TRY(named_ids(directories[index]));
      named.insert(ids.begin(), ids.end());
    }
    if (deleted.size() != SBX_TRY(paths_in(store_.host_.state + "/deleted-tenants")).size()) {
      return Error{Code::Busy, "a tenant was deleted during the images' gc: run it again"};
    }
    for (const auto& [records, record] : unused) {
      // One that is damaged is of no use to a checkpoint, and must go before it can be had again.
      Status kept = named.contains(record.id) ? keep(record) : Error{Code::NotFound};
      if (kept) continue;
      if (kept.error().code != Code::NotFound && kept.error().code != Code::Corrupt) return kept;
      SBX_TRY(records.drop(record));
    }
    return store_.host_.as_owner([this] { return sweep(); });
  }

 private:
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

  // Only moves them, so that the lock is soon free and no layer is ever seen half removed.
  Status sweep() {
    SBX_TRY(remove_tree(AT_FDCWD, store_.path_ + "/turns"));
    std::vector<std::string> folders = SBX_TRY(paths_in(store_.path_ + "/layers"));
    folders.push_back(store_.path_ + "/blobs/sha256");
    std::size_t count = 0;
    for (const std::string& folder : folders) {
      const auto paths = SBX_TRY(paths_in(folder));
      for (const std::string& path : paths) {
        if (kept_.contains(path.substr(folder.size() + 1))) continue;
        const std::string aside = trash_ + "/" + std::to_string(count++);
        // A layer that was unpacked for other ids may be beyond this process's rights.
        if (std::rename(path.c_str(), aside.c_str()) < 0 && errno != EACCES) {
          return system_error("remove", path);
        }
      }
    }
    return {};
  }

  Store& store_;
  const std::string trash_;
  std::set<std::string> kept_;  // the names of blobs and of layers
};

Result<std::uint64_t> Store::collect(const std::optional<std::string>& tenant,
                                     const NamedIds& named_ids, const store::Job& job) {
  const std::string trash = host_.scratch + "/image-" + SBX_TRY(random_hex(8));
  Status collected;
  {
    const Lock alone = SBX_TRY(lock(LOCK_EX, [&] { return store::Meter(job).proceed(); }));
    SBX_TRY(make_directories(AT_FDCWD, trash, 0700));
    collected = Collector(*this, trash).run(tenant, named_ids);
  }
  std::uint64_t freed = 0;
  SBX_TRY(host_.as_owner([&] {
    freed = size_of_tree(trash);
    return remove_tree(AT_FDCWD, trash);
  }));
  if (!collected) return collected.error();
  return freed;
}

}  // namespace sbx::image
