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
      : model_(model), source_(std::move(source)), touch_(touch), meter_(meter) {
    source_.fit_to(model.access);
  }

  // Works out every change, and gives the nodes their final shape. Writes nothing (plan.cpp).
  Status plan();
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
  [[nodiscard]] bool must_enter(const Node& directory) const;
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
  std::vector<Step> steps_;          // parents first
  std::vector<std::size_t> levels_;  // where each depth starts, and then the end
  std::unordered_set<const Node*> relinked_;
  LinkGroups links_;  // the source's, less what the filter excludes
};

}  // namespace sbx::store
