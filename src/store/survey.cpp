// The walk: finds what has changed in a tree by each entry's status.
#include <sys/xattr.h>

#include <algorithm>

#include "store/model.hpp"

namespace sbx::store {

Status Model::survey(const Scope& scope, const Writers& writers, Meter& meter) {
  Filter filter = SBX_TRY(Filter::make(scope.exclude, access.untouched));
  filter.leave_out(access.optional, scope.include);
  filter.keep_only(access.only);
  if (access.immutable && surveyed_ && filter == filter_) return {};
  if (filter != filter_) {
    filter_ = std::move(filter);
    for (Node* directory : gather(*top_, [](const Node& node) { return node.is_directory(); })) {
      unwatch(*directory);
      directory->trusted = false;
    }
  }
  hear();
  if (access.walked || writers.any_mapped || writers.any_open) stop_tracking();
  writers_ = access.immutable ? Writers() : writers;
  if (tracker_) {
    for (const ino_t inode : writers.mapped) tracker_->remove_inode(inode);
    for (const ino_t inode : writers.open) tracker_->remove_inode(inode);
  }
  text_bytes_ = 0;
  SBX_TRY(walk(meter));
  surveyed_ = true;
  return {};
}

Status Model::walk(Meter& meter) {
  constexpr std::size_t kDirectoriesPerThread = 8;
  std::vector<Node*> visited;
  if (!top_->quiet) visited.push_back(top_.get());
  Totals seen;
  for (std::size_t level = 0; level < visited.size(); ++seen.depth) {
    const std::size_t end = visited.size();
    SBX_TRY(in_parallel(end - level, kDirectoriesPerThread, [&](std::size_t index) -> Status {
      Node& directory = *visited[level + index];
      if (const Status done = visit(directory); !done) return at_node(directory, done.error());
      return meter.proceed();
    }));
    for (; level < end; ++level) {
      seen.entries += visited[level]->children.size();
      for (const auto& child : visited[level]->children) {
        if (child->is_directory() && !child->quiet) visited.push_back(child.get());
      }
    }
    SBX_TRY(check_limits(seen));
  }
  for (auto node = visited.rbegin(); node != visited.rend(); ++node) {
    Node& directory = **node;
    directory.summarize();
    if (directory.is_directory()) continue;
    directory.hashed = true;
    directory.parent->unhash();
  }
  // The walk has counted only the text that is new since the last survey.
  if (top_->text_bytes > kMostText) return too_much_text();
  return check_limits(top_->totals);
}

void Model::stamp(Node& node, const struct stat& status) {
  node.take_status(status, access.ids);
  node.trusted = access.immutable || (is_past(node.stamp.ctime) && !writers_.maps(status.st_ino));
}

Status Model::count_text(const Entry& entry) {
  text_bytes_ += entry.text_bytes();
  if (text_bytes_ > kMostText) return too_much_text();
  return {};
}

// After the node is stamped, so that a change in between shows in its ctime.
Status Model::take_attributes(Node& node, int fd) {
  node.entry.attributes = SBX_TRY(read_attributes(fd, *access.ids));
  return count_text(node.entry);
}

Status Model::take_marks(Node& directory, int fd) const {
  const auto read = [&](std::string_view mark, char* value, std::size_t room) -> Result<bool> {
    const std::string name = mark_name(access.marks, mark);
    if (::fgetxattr(fd, name.c_str(), value, room) >= 0) return true;
    if (errno == ENODATA || errno == ENOTSUP || errno == ERANGE) return false;
    return system_error("read attribute", name);
  };
  char value = 0;
  const bool opaque = SBX_TRY(read("opaque", &value, 1)) && value == 'y';
  // An overlay with user.overlay.* follows no redirect.
  directory.renamed =
      !opaque && access.marks == Access::Marks::Trusted && SBX_TRY(read("redirect", nullptr, 0));
  directory.opaque = opaque || directory.renamed;
  return {};
}

// Another program removed it after its directory was listed. It is left out until the next survey.
void Model::mark_vanished(Node& node) {
  unwatch(node);
  for (auto& child : node.children) discard(std::move(child));
  node.children.clear();
  node.entry.type = Type::Stray;
  node.stamp = {};
  node.trusted = node.hides = false;
  node.hashed = true;
}

Status Model::visit(Node& directory) {
  auto opened = open_directory(directory);
  if (!opened) {
    if (directory.parent == nullptr || !has_vanished(opened.error())) return opened.error();
    mark_vanished(directory);
    return {};
  }
  const int fd = opened->get();
  const struct stat status = SBX_TRY(stat_of(fd));
  // A directory's names cannot change without its ctime, unless another machine keeps that.
  const bool listed =
      directory.trusted && directory.matches(status) && local_ && status.st_dev == device_;
  if (!listed) {
    unwatch(directory);
    stamp(directory, status);
    directory.hashed = false;
    note_attributes(fd);
    if (access.ids) SBX_TRY(take_attributes(directory, fd));
    if (access.marks != Access::Marks::None && directory.parent != nullptr) {
      SBX_TRY(take_marks(directory, fd));
    }
    return relist(directory, fd);
  }
  for (auto& child : directory.children) {
    if (child->quiet || child->is_directory()) continue;
    if (!SBX_TRY(look(child, fd))) {
      mark_vanished(*child);
      directory.hashed = false;
    }
  }
  return {};
}

Status Model::relist(Node& directory, int fd) {
  auto listing = list_directory(fd);
  if (!listing && !has_vanished(listing.error())) return listing.error();
  std::vector<DirectoryEntry> found = listing ? listing.take() : std::vector<DirectoryEntry>();
  std::ranges::sort(found, {}, &DirectoryEntry::name);
  std::vector<std::unique_ptr<Node>> before = std::exchange(directory.children, {});
  directory.children.reserve(found.size());
  directory.hides = false;
  std::vector<std::string_view> path;
  if (!filter_.empty()) path = directory.names();
  path.emplace_back();

  auto known = before.begin();
  for (DirectoryEntry& entry : found) {
    // A listing that races with a rename can show a name twice.
    if (!directory.children.empty() && directory.children.back()->entry.name == entry.name)
      continue;
    while (known != before.end() && (*known)->entry.name < entry.name) ++known;
    std::unique_ptr<Node> node = known != before.end() && (*known)->entry.name == entry.name
                                     ? std::move(*known++)
                                     : std::make_unique<Node>(&directory, entry.name, Type::Stray);
    // A file hears of its own removal at once, but a directory only when its last user leaves.
    const bool there = (node->quiet && !node->is_directory()) || SBX_TRY(look(node, fd));
    path.back() = entry.name;
    const bool hidden =
        there && (filter_.excludes(path, node->is_directory()) ||
                  access.avoided == std::pair(node->stamp.device, node->stamp.inode));
    directory.hides = directory.hides || hidden;
    if (there && !hidden) {
      directory.children.push_back(std::move(node));
    } else {
      discard(std::move(node));
    }
  }
  for (auto& gone : before) {
    if (gone) discard(std::move(gone));
  }
  return {};
}

// Whether the entry is still there.
Result<bool> Model::look(std::unique_ptr<Node>& node, int dir) {
  const auto status = stat_entry(dir, node->entry.name);
  if (!status && has_vanished(status.error())) return false;
  if (!status) return status.error();
  if (is_unchanged(*node, *status)) return true;

  const bool deleted = access.marks != Access::Marks::None && is_whiteout(*status);
  const Type type = deleted ? Type::Deleted : type_of(*status);
  // The restore that wrote the layer has left the file's address.
  if (access.immutable && type == Type::File && node->entry.type == type && node->hashed) {
    stamp(*node, *status);
    return true;
  }
  if (type != node->entry.type || status->st_ino != node->stamp.inode ||
      status->st_dev != node->stamp.device) {
    discard(std::exchange(node, std::make_unique<Node>(node->parent, node->entry.name, type)));
  }
  unwatch(*node);
  stamp(*node, *status);
  node->parent->hashed = false;
  node->hashed = type != Type::File && type != Type::Directory;
  if (type == Type::File) node->entry.data = node->entry.size;  // until its holes are known
  if (type == Type::Directory) node->trusted = false;           // until it is listed
  if (type == Type::File && access.ids) {
    const auto file = open_file(dir, node->entry.name);
    if (!file && has_vanished(file.error())) return false;
    if (!file) return file.error();
    SBX_TRY(take_attributes(*node, file->get()));
  }
  if (type != Type::Symlink) return true;
  auto target = read_link(dir, node->entry.name);
  if (!target && target.error().number == EACCES) {
    target = read_link(SBX_TRY(open_entry(dir, node->entry.name, O_PATH)).get(), "");
  }
  if (!target && (has_vanished(target.error()) || target.error().number == EINVAL)) return false;
  node->entry.target = SBX_TRY(std::move(target));
  SBX_TRY(count_text(node->entry));
  return true;
}

}  // namespace sbx::store
