#include "store/node.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace sbx::store {
namespace {

Time time_of(const timespec& time) {
  return {time.tv_sec, static_cast<std::uint32_t>(time.tv_nsec)};
}

Stamp stamp_of(const struct stat& status) {
  return {status.st_dev, status.st_ino, status.st_nlink, time_of(status.st_ctim)};
}

std::uint64_t size_of(const struct stat& status) {
  return S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0;
}

// Whether its inode has another name. All the deletions in a layer may share one.
bool is_linked(const Node& node) {
  const Type type = node.entry.type;
  return type != Type::Directory && type != Type::Stray && type != Type::Deleted &&
         node.stamp.links > 1;
}

}  // namespace

Type type_of(const struct stat& status) {
  switch (status.st_mode & S_IFMT) {
    case S_IFREG:
      return Type::File;
    case S_IFDIR:
      return Type::Directory;
    case S_IFLNK:
      return Type::Symlink;
    case S_IFIFO:
      return Type::Fifo;
    default:
      return Type::Stray;
  }
}

Node::Node(Node* above, std::string name, Type type) : parent(above) {
  entry.name = std::move(name);
  entry.type = type;
}

// Takes the tree apart from its leaves, with no stack and no allocation.
Node::~Node() {
  for (Node* node = this; node != this || !children.empty();) {
    if (node->children.empty()) {
      node = node->parent;
      node->children.pop_back();
    } else if (node->children.back()) {
      node = node->children.back().get();
    } else {
      node->children.pop_back();
    }
  }
}

bool Node::matches(const struct stat& status) const {
  if (entry.type == Type::Deleted) return is_whiteout(status);
  return stamp == stamp_of(status) && entry.mtime == time_of(status.st_mtim) &&
         entry.size == size_of(status) && entry.mode == (status.st_mode & 07777) &&
         entry.type == type_of(status);
}

void Node::take_status(const struct stat& status, const std::optional<IdMap>& ids) {
  stamp = stamp_of(status);
  disk = static_cast<std::uint64_t>(status.st_blocks) * 512;
  if (entry.type == Type::Deleted) return;
  entry.uid = ids ? ids->inside(status.st_uid) : 0;
  entry.gid = ids ? ids->inside(status.st_gid) : 0;
  entry.mode = status.st_mode & 07777;
  entry.mtime = time_of(status.st_mtim);
  entry.size = size_of(status);
}

void Node::summarize() {
  totals = {};
  text_bytes = 0;
  holds_hidden = hides;
  holds_links = holds_strays = holds_marks = false;
  for (const auto& child : children) {
    const bool stray = child->entry.type == Type::Stray;
    if (!stray) totals.add(child->entry, child->totals);
    text_bytes += child->entry.text_bytes() + child->text_bytes;
    hashed = hashed && child->hashed;
    holds_hidden = holds_hidden || child->holds_hidden;
    holds_links = holds_links || child->holds_links || is_linked(*child);
    holds_strays = holds_strays || child->holds_strays || stray;
    holds_marks =
        holds_marks || child->holds_marks || child->opaque || child->entry.type == Type::Deleted;
  }
}

void Node::unhash() {
  for (Node* node = this; node != nullptr; node = node->parent) node->hashed = false;
}

std::vector<std::string_view> Node::names() const {
  std::vector<std::string_view> names;
  for (const Node* node = this; node->parent != nullptr; node = node->parent) {
    names.emplace_back(node->entry.name);
  }
  std::ranges::reverse(names);
  return names;
}

std::string Node::path() const {
  std::string path;
  for (const std::string_view name : names()) path.append(path.empty() ? "" : "/").append(name);
  return path;
}

Node* Node::find(std::string_view path) {
  Node* node = this;
  for (const std::string_view name : split(path, '/')) {
    const auto found = std::ranges::lower_bound(
        node->children, name, {},
        [](const auto& child) -> std::string_view { return child->entry.name; });
    if (found == node->children.end() || (*found)->entry.name != name) return nullptr;
    node = found->get();
  }
  return node;
}

Error too_much_text() {
  return invalid(
      "the paths of its hard links, or its extended attributes and the targets of its links, take "
      "more than 256 MiB");
}

std::vector<Node*> linked_nodes(const std::vector<Node*>& tops) {
  std::vector<Node*> nodes =
      gather(tops, [](const Node& node) { return node.holds_links || is_linked(node); });
  std::erase_if(nodes, [](const Node* node) { return !is_linked(*node); });
  return nodes;
}

Result<LinkGroups> link_groups(const std::vector<Node*>& tops) {
  std::map<std::pair<dev_t, ino_t>, std::vector<const Node*>> inodes;
  std::uint64_t path_bytes = 0;
  for (const Node* node : linked_nodes(tops)) {
    for (const Node* at = node; at != nullptr; at = at->parent)
      path_bytes += at->entry.name.size() + 1;
    if (path_bytes > kMostText) return too_much_text();
    inodes[{node->stamp.device, node->stamp.inode}].push_back(node);
  }
  LinkGroups groups;
  for (const auto& [inode, nodes] : inodes) {
    std::vector<std::string> paths;
    for (const Node* node : nodes) {
      // They differ only if the file was written between the looks at its names.
      if (node->stamp == nodes.front()->stamp) paths.push_back(node->path());
    }
    std::ranges::sort(paths);
    if (paths.size() > 1) groups.push_back(std::move(paths));
  }
  std::ranges::sort(groups);
  return groups;
}

std::vector<std::size_t> sibling_runs(const std::vector<Node*>& nodes) {
  constexpr std::size_t kLongestRun = 64;
  constexpr std::uint64_t kHeaviestRun = 2 << 20;
  std::vector<std::size_t> starts;
  std::uint64_t weight = 0;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    if (at == 0 || nodes[at]->parent != nodes[at - 1]->parent ||
        at - starts.back() == kLongestRun || weight >= kHeaviestRun) {
      starts.push_back(at);
      weight = 0;
    }
    weight += nodes[at]->entry.size;
  }
  starts.push_back(nodes.size());
  return starts;
}

}  // namespace sbx::store
