// Makes a surveyed tree equal to a source, by changing only what differs.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "store/source.hpp"

namespace sbx::store {

class Restorer {
 public:
  // With `touch`, rewritten files get the present time, and the others keep theirs.
  Restorer(Model& model, Source source, bool touch, Meter& meter)
      : model_(model),
        source_(std::move(source)),
        touch_(touch),
        meter_(meter),
        space_(model.access.floor, model.top_fd()) {
    source_.fit_to(model.access);
  }

  // Works out every change, and gives the nodes their final shape. Writes nothing (plan.cpp).
  Status plan();
  // By how many bytes the plan changes the disk that the tree takes.
  [[nodiscard]] std::int64_t growth() const {
    return static_cast<std::int64_t>(written_) - static_cast<std::int64_t>(freed_);
  }
  // Refuses a plan that would pass the disk's floor. `freed` bytes are to go elsewhere on that
  // disk.
  Status reserve_space(std::uint64_t freed = 0) {
    return space_.reserve(written_, created_, freed_ + freed);
  }
  // If it fails or is killed, a new plan finishes the work (apply.cpp).
  Status apply();

 private:
  enum class Action : std::uint8_t { Create, Replace, Adjust, Compare };
  struct Task {
    Node* node;
    Item item;
    Action action;
  };
  // The work in one directory.
  struct Step {
    Node* directory;
    Item item;
    bool emptied = false;  // not in the source, and kept only for the excluded paths inside
    bool created = false;
    std::vector<std::unique_ptr<Node>> removed;
    std::vector<Task> tasks;
    std::vector<Step> below;

    [[nodiscard]] bool writes() const;
  };

  Status plan_links();
  Status plan_directory(Step& step);
  Status plan_entry(Step& step, std::unique_ptr<Node> node, Item item);
  void plan_removal(Step& step, std::unique_ptr<Node> node);
  Status settle_comparisons();
  void count_space();
  // The bytes that writing the task's entry takes, and those of them that are its content.
  static std::uint64_t cost_of(const Task& task);
  static std::uint64_t content_of(const Task& task);
  [[nodiscard]] bool must_enter(const Node& directory) const;
  [[nodiscard]] bool is_only_on_the_way(const Node& node) const;
  [[nodiscard]] bool needs_adjusting(const Node& node, const Entry& wanted) const;

  Status for_each_step(bool upwards, Status (Restorer::*work)(Step&));
  Status shape_directory(Step& step);
  Status finish_directory(Step& step);
  Status run_tasks();
  Status run_task(const Task& task, int dir, FileOpener& opener);
  Status create(const Task& task, int dir, const std::string& name, FileOpener& opener);
  Status set_metadata(int fd, const Entry& entry, bool created, bool by_path) const;
  Status set_attributes(int fd, Node& node, const Attributes& wanted) const;

  Model& model_;
  Source source_;
  bool touch_;
  Meter& meter_;
  DiskShare space_;
  std::uint64_t written_ = 0;  // bytes
  std::uint64_t freed_ = 0;
  std::uint64_t created_ = 0;        // entries
  std::vector<Step> steps_;          // parents first
  std::vector<std::size_t> levels_;  // where each depth starts, and then the end
  std::unordered_set<const Node*> relinked_;
  LinkGroups links_;  // the source's, less what the filter excludes
};

}  // namespace sbx::store
