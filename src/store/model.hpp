// The nodes of a live tree, and the passes that keep them true: survey, digest and follow.
#pragma once

#include <atomic>
#include <map>
#include <set>
#include <span>

#include "store/filter.hpp"
#include "store/job.hpp"
#include "store/node.hpp"
#include "store/packs.hpp"
#include "store/tracker.hpp"
#include "store/tree.hpp"

namespace sbx::store {

// With fewer entries, a tree is walked or written so fast that it is worth no inotify instance.
constexpr std::uint64_t kSmallTree = 128;

class Model {
 public:
  Model(Fd top, Access given);

  // Brings every node's status up to date, and reads no file (survey.cpp).
  Status survey(const Scope& scope, const Writers& writers, Meter& meter);
  // After a survey, gives every node its address, and `writer` all that the store lacks
  // (digest.cpp).
  Status digest(Writer* writer, Meter& meter) { return digest({top_.get()}, writer, meter); }
  // The same for `tops`, among which siblings are adjacent, and all below them.
  Status digest(const std::vector<Node*>& tops, Writer* writer, Meter& meter);
  // Gives addresses to these files alone, among which siblings are adjacent.
  Status hash_files(const std::vector<Node*>& files, Writer* writer, Meter& meter);
  // Gives addresses to the directories, from `tops` down, whose entries all have theirs.
  Status hash_directories(const std::vector<Node*>& tops, Writer* writer);
  // See Tree::follow (follow.cpp).
  void follow();
  [[nodiscard]] bool followed() const { return tracker_ != nullptr; }
  // Drops all that is known.
  void forget();
  // Has the next survey look at the tree, even an immutable one.
  void expect_writes() { surveyed_ = false; }

  Node& top() { return *top_; }
  [[nodiscard]] int top_fd() const { return fd_.get(); }
  [[nodiscard]] const Filter& filter() const { return filter_; }
  // Whether extended attributes were ever seen, which a restore without Access::ids leaves.
  [[nodiscard]] bool saw_attributes() const { return saw_attributes_; }
  void unwatch(Node& node);
  void discard(std::unique_ptr<Node> node);

  // None of these follows a link.
  [[nodiscard]] Result<Fd> open_directory(const Node& directory) const;
  [[nodiscard]] Result<Fd> open_directory(std::span<const std::string_view> names) const;
  [[nodiscard]] Result<Fd> open_entry(int dir, const std::string& name, int flags) const;
  [[nodiscard]] Result<Fd> open_file(int dir, const std::string& name) const;
  [[nodiscard]] Result<struct stat> stat_entry(int dir, const std::string& name) const;
  // Whether a change from now on would get a later time than `time`.
  [[nodiscard]] bool is_past(Time time) const;

  Access access;
  // Of an overlay's upper layer: the entries of its index whose every name has been copied up.
  std::set<std::string> settled_links;

 private:
  Status walk(Meter& meter);
  Status visit(Node& directory);
  Status relist(Node& directory, int fd);
  Result<bool> look(std::unique_ptr<Node>& node, int dir);
  void stamp(Node& node, const struct stat& status);
  [[nodiscard]] bool times_show_every_write() const;
  [[nodiscard]] bool is_unchanged(const Node& node, const struct stat& status) const;
  void mark_vanished(Node& node);
  Status hash_file(Node& file, int dir, Writer* writer, Meter& meter);
  Status take_attributes(Node& node, int fd);
  Status take_marks(Node& directory, int fd) const;
  Status count_text(const Entry& entry);
  void note_attributes(int fd);
  void hear();
  void stop_tracking();
  Status watch(const std::vector<Node*>& nodes);

  Fd fd_;
  bool local_ = false;  // on a file system whose times and events are this kernel's own
  unsigned long file_system_ = 0;
  dev_t device_ = 0;
  std::unique_ptr<Node> top_;
  std::unique_ptr<Tracker> tracker_;
  bool surveyed_ = false;
  bool out_of_watches_ = false;
  Filter filter_;
  Writers writers_;
  std::atomic<std::uint64_t> text_bytes_ =
      0;  // of the links and attributes that this survey has read
  std::atomic<bool> saw_attributes_ = false;
};

// One call's hold on a tree. Unless the call succeeds, all that was known of the tree is dropped,
// so no pass has to leave the nodes true when it fails.
class Turn {
 public:
  explicit Turn(Tree& tree) : lock_(tree.mutex_), model_(*tree.model_) {}
  // Holds nothing, and is false, if another call has the tree.
  Turn(Tree& tree, std::try_to_lock_t how) : lock_(tree.mutex_, how), model_(*tree.model_) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (lock_ && !succeeded_) model_.forget();
  }
  explicit operator bool() const { return lock_.owns_lock(); }
  Model& operator*() const { return model_; }
  Model* operator->() const { return &model_; }
  void succeed() { succeeded_ = true; }

 private:
  std::unique_lock<std::mutex> lock_;
  Model& model_;
  bool succeeded_ = false;
};

// A Turn on each of several trees. Sandboxes share layers, and a tree that was written is later
// read, so the turns are taken in one order whatever the trees' roles: that of their addresses.
class Turns {
 public:
  explicit Turns(const std::set<Tree*>& trees) {
    for (Tree* tree : trees) turns_.try_emplace(tree, *tree);
  }
  // `tree` is one of those given.
  Turn& on(Tree& tree) { return turns_.at(&tree); }

 private:
  std::map<Tree*, Turn> turns_;
};

// The name of one of overlayfs's attributes, such as "opaque".
std::string mark_name(Access::Marks marks, std::string_view mark);
// Whether an error means that a name no longer leads to what was seen there.
bool has_vanished(const Error& error);
// The error, as `"a/b": ...`.
Error at_node(const Node& node, const Error& error);

}  // namespace sbx::store
