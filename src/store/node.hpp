// What is known of one entry of a live tree.
//
// Hostile code picks a tree's depth, so nothing that handles nodes may recurse.
#pragma once

#include <sys/stat.h>

#include <memory>
#include <optional>
#include <vector>

#include "store/format.hpp"

namespace sbx::store {

// With the size and mtime, this is what shows that an entry has not changed.
struct Stamp {
  dev_t device = 0;
  ino_t inode = 0;
  nlink_t links = 0;
  Time ctime;
  bool operator==(const Stamp&) const = default;
};

struct Node {
  Node(Node* above, std::string name, Type type);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  [[nodiscard]] bool is_directory() const { return entry.type == Type::Directory; }
  [[nodiscard]] bool matches(const struct stat& status) const;
  void take_status(const struct stat& status, const std::optional<IdMap>& ids);
  // Sets a directory's totals and flags from its children's.
  void summarize();
  // Marks its address, and those above, as out of date.
  void unhash();

  // From the top, which has no name.
  [[nodiscard]] std::vector<std::string_view> names() const;
  [[nodiscard]] std::string path() const;
  Node* find(std::string_view path);

  Entry entry;
  Stamp stamp;
  Node* parent;
  std::vector<std::unique_ptr<Node>> children;  // by name
  Totals totals;
  std::uint64_t text_bytes = 0;  // of the links and attributes at any depth below
  std::uint64_t disk = 0;        // the bytes of its own blocks
  std::int64_t stored = 0;       // the epoch in which the store was known to hold its address
  int watch = -1;

  bool hashed = false;   // its address is that of the content which its stamp goes with
  bool trusted = false;  // any change since its stamp was taken shows in the stamp
  bool quiet = false;    // it and all below are watched, and no watch has fired
  bool hides = false;    // the filter left out one of its own entries
  bool opaque = false;   // a layer's directory that hides what the layers beneath have at its path
  bool renamed = false;  // and shows what they have at another, which may not all be copied up
  // Whether there is at any depth below: an excluded entry, a hard link, a stray, a deletion or an
  // opaque directory.
  bool holds_hidden = false;
  bool holds_links = false;
  bool holds_strays = false;
  bool holds_marks = false;
};

Type type_of(const struct stat& status);
// Whether it is how overlayfs writes a deletion.
inline bool is_whiteout(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

// The given nodes and those below them, parents first, as far as `enter` accepts them.
template <class Enter>
std::vector<Node*> gather(std::vector<Node*> nodes, const Enter& enter) {
  std::erase_if(nodes, [&](const Node* node) { return !enter(*node); });
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    for (const auto& child : nodes[next]->children) {
      if (enter(*child)) nodes.push_back(child.get());
    }
  }
  return nodes;
}

template <class Enter>
std::vector<Node*> gather(Node& top, const Enter& enter) {
  return gather(std::vector{&top}, enter);
}

inline std::vector<Node*> gather_all(Node& top) {
  return gather(top, [](const Node&) { return true; });
}

Error too_much_text();

// Those of `tops`, and of the nodes below them, whose inodes have other names.
std::vector<Node*> linked_nodes(const std::vector<Node*>& tops);
// Fails, before it makes any path, if they would pass kMostText.
Result<LinkGroups> link_groups(const std::vector<Node*>& tops);
inline Result<LinkGroups> link_groups(Node& top) { return link_groups(std::vector{&top}); }

// Cuts a list in which siblings are adjacent into runs that each need one open directory. Returns
// where each run starts, and then the list's size.
std::vector<std::size_t> sibling_runs(const std::vector<Node*>& nodes);

}  // namespace sbx::store
