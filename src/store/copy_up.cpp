#include "store/copy_up.hpp"

#include <dirent.h>

#include <array>
#include <set>

#include "base/text.hpp"

namespace sbx::store {
namespace {

// Setting the time that it has already is a change to overlayfs, and none to a checkpoint.
Status copy_up(const Model& overlay, int dir, const std::string& name) {
  const struct stat status = SBX_TRY(overlay.stat_entry(dir, name));
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, status.st_mtim}};
  return check(::utimensat(dir, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "copy up", name);
}

// Says whether there was anything to copy.
Result<bool> copy_up_beneath(const Model& overlay, Node& renamed,
                             const std::function<Status(const struct stat&)>& admit, Meter& meter) {
  struct Directory {
    std::size_t depth;
    std::string name;
    Node* known;  // null if the upper layer lacked it
  };
  const std::vector<std::string_view> start = renamed.names();
  std::vector<std::string> path(start.begin(), start.end());
  std::vector<Directory> pending{{path.size() - 1, path.back(), &renamed}};
  bool copied = false;
  while (!pending.empty()) {
    const Directory next = std::move(pending.back());
    pending.pop_back();
    path.resize(next.depth);
    path.push_back(next.name);
    SBX_TRY(check_limits({.depth = path.size()}));
    if (next.known != nullptr) next.known->renamed = false;
    const std::vector<std::string_view> names(path.begin(), path.end());
    const Fd dir = SBX_TRY(overlay.open_directory(names));
    const std::vector<DirectoryEntry> entries = SBX_TRY(list_directory(dir.get()));
    for (const DirectoryEntry& entry : entries) {
      Node* known = next.known != nullptr ? next.known->find(entry.name) : nullptr;
      if (known == nullptr) {
        SBX_TRY(admit(SBX_TRY(overlay.stat_entry(dir.get(), entry.name))));
        SBX_TRY(copy_up(overlay, dir.get(), entry.name));
      }
      copied = copied || known == nullptr;
      if (known != nullptr ? known->is_directory()
                           : S_ISDIR(SBX_TRY(overlay.stat_entry(dir.get(), entry.name)).st_mode)) {
        pending.push_back({path.size(), entry.name, known});
      }
      SBX_TRY(meter.proceed());
    }
  }
  return copied;
}

Time change_time(const struct stat& status) {
  return {status.st_ctim.tv_sec, static_cast<std::uint32_t>(status.st_ctim.tv_nsec)};
}

// Adds the paths of a lower layer's hard links at which the overlay shows one of these ctimes. The
// index names inodes by file handles, but each name of an indexed inode shows that inode's status.
// A name that matches by chance is copied up for nothing.
Status find_indexed(const Model& overlay, Model& layer, const std::set<Time>& times,
                    std::vector<std::string>& paths, Meter& meter) {
  const std::vector<Node*> nodes = linked_nodes({&layer.top()});
  const std::vector<std::size_t> runs = sibling_runs(nodes);
  std::uint64_t path_bytes = 0;
  for (std::size_t run = 0; run + 1 < runs.size(); ++run) {
    const auto dir = overlay.open_directory(*nodes[runs[run]]->parent);
    for (std::size_t at = runs[run]; at < runs[run + 1]; ++at) {
      const auto status = dir ? overlay.stat_entry(dir->get(), nodes[at]->entry.name) : dir.error();
      if (!status && !has_vanished(status.error())) return at_node(*nodes[at], status.error());
      if (!status || !times.contains(change_time(*status))) continue;
      path_bytes += paths.emplace_back(nodes[at]->path()).size();
      if (path_bytes > kMostText) return too_much_text();
    }
    SBX_TRY(meter.proceed());
  }
  return {};
}

Result<bool> copy_up_links(const Model& overlay, const Place& place, Model& upper,
                           const std::vector<Model*>& below, Meter& meter) {
  const Fd index = SBX_TRY(open_at(place.index, ".", O_RDONLY | O_DIRECTORY));
  std::vector<DirectoryEntry> entries = SBX_TRY(list_directory(index.get()));
  // overlayfs keeps its temporary files, and the mark of a volatile mount, here too.
  std::erase_if(entries, [&](const DirectoryEntry& entry) {
    return entry.type == DT_DIR || entry.name.starts_with('#') ||
           upper.settled_links.contains(entry.name);
  });
  if (entries.empty()) return false;
  std::set<Time> times;
  for (const DirectoryEntry& entry : entries) {
    times.insert(change_time(SBX_TRY(overlay.stat_entry(index.get(), entry.name))));
  }
  // All are found before any is copied up, which moves its inode's ctime.
  std::vector<std::string> paths;
  for (Model* layer : below) SBX_TRY(find_indexed(overlay, *layer, times, paths, meter));
  for (const auto& layer : place.image_layers) {
    Turn turn(*layer);
    SBX_TRY(turn->survey({}, {}, meter));
    turn.succeed();
    SBX_TRY(find_indexed(overlay, *turn, times, paths, meter));
  }
  for (const std::string& path : paths) {
    const std::vector<std::string_view> names = split(path, '/');
    const Fd dir = SBX_TRY(overlay.open_directory({names.data(), names.size() - 1}));
    SBX_TRY(copy_up(overlay, dir.get(), std::string(names.back())));
    SBX_TRY(meter.proceed());
  }
  for (DirectoryEntry& entry : entries) upper.settled_links.insert(std::move(entry.name));
  return !paths.empty();
}

}  // namespace

std::vector<Node*> renamed_directories(Model& upper) {
  std::vector<Node*> nodes =
      gather(upper.top(), [](const Node& node) { return node.holds_marks || node.renamed; });
  std::erase_if(nodes, [](const Node* node) { return !node->renamed; });
  return nodes;
}

Result<bool> copy_up_borrowed(const Place& place, Model& upper, const std::vector<Model*>& below,
                              Meter& meter) {
  const Model overlay(SBX_TRY(duplicate(place.merged)), {});
  const auto admit = [&](const struct stat& status) {
    const std::uint64_t bytes = static_cast<std::uint64_t>(status.st_blocks) * 512;
    return place.may_copy_up ? place.may_copy_up(bytes) : Status();
  };
  bool copied = false;
  for (Node* directory : renamed_directories(upper)) {
    if (!directory->renamed) continue;  // it lies in one that is done
    const auto done = copy_up_beneath(overlay, *directory, admit, meter);
    if (!done) return at_node(*directory, done.error());
    copied = copied || *done;
  }
  // Second, since the above may have copied up one name of several.
  if (place.index < 0) return copied;
  return SBX_TRY(copy_up_links(overlay, place, upper, below, meter)) || copied;
}

}  // namespace sbx::store
