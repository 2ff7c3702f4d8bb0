// What is known of one entry of a live tree.
//
// Hostile code picks a tree's depth, so nothing that handles nodes may recurse.
#pragma once

#include <sys/stat.h>

#include <memory>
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
  void take_status(const struct stat& status);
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
  std::uint64_t target_bytes = 0;  // of the symbolic links at any depth below
  std::int64_t stored = 0;         // the epoch in which the store was known to hold its address
  int watch = -1;

  bool hashed = false;   // its address is that of the content which its stamp goes with
  bool trusted = false;  // any change since its stamp was taken shows in the stamp
  bool quiet = false;    // it and all below are watched, and no watch has fired
  bool hides = false;    // the filter left out one of its own entries
  // Whether there is at any depth below: an excluded entry, a hard link, a stray.
  bool holds_hidden = false;
  bool holds_links = false;
  bool holds_strays = false;
};

Type type_of(const struct stat& status);

// `top` and the nodes below it, parents first, as far as `enter` accepts them.
template <class Enter>
std::vector<Node*> gather(Node& top, const Enter& enter) {
  std::vector<Node*> nodes;
  if (enter(top)) nodes.push_back(&top);
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    for (const auto& child : nodes[next]->children) {
      if (enter(*child)) nodes.push_back(child.get());
    }
  }
  return nodes;
}

inline std::vector<Node*> gather_all(Node& top) {
  return gather(top, [](const Node&) { return true; });
}

// Links cost a sandbox far less than their text costs the host, which holds all of it in memory.
constexpr std::uint64_t kMostLinkText = 256 << 20;
Error too_much_link_text();

// Fails, before it makes any path, if they would pass kMostLinkText.
Result<LinkGroups> link_groups(Node& top);

// Cuts a list in which siblings are adjacent into runs that each need one open directory. Returns
// where each run starts, and then the list's size.
std::vector<std::size_t> sibling_runs(const std::vector<Node*>& nodes);

}  // namespace sbx::store
