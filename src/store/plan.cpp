#include <algorithm>
#include <iterator>

#include "base/text.hpp"
#include "store/restorer.hpp"

namespace sbx::store {
namespace {

bool excludes_on_the_way(const Filter& filter, const std::string& path) {
  const std::vector<std::string_view> names = split(path, '/');
  for (std::size_t count = 1; count <= names.size(); ++count) {
    if (filter.excludes({names.data(), count}, count < names.size())) return true;
  }
  return false;
}

Error in_the_way(const Node& node) {
  return at_node(node, invalid("an excluded path is in the way: move it, then restore again"));
}

}  // namespace

Status Restorer::plan() {
  constexpr std::size_t kDirectoriesPerThread = 8;
  std::vector<std::string> absent = model_.access.only;
  const auto is_there = [&](const std::string& path) { return model_.top().find(path) != nullptr; };
  std::erase_if(absent, is_there);
  SBX_TRY(plan_links());
  steps_.push_back({&model_.top(), source_.top()});
  for (std::size_t level = 0; level < steps_.size();) {
    const std::size_t end = steps_.size();
    levels_.push_back(level);
    SBX_TRY(in_parallel(end - level, kDirectoriesPerThread, [&](std::size_t index) -> Status {
      SBX_TRY(plan_directory(steps_[level + index]));
      return meter_.proceed();
    }));
    for (; level < end; ++level) {
      std::vector<Step> below = std::move(steps_[level].below);
      std::ranges::move(below, std::back_inserter(steps_));
    }
  }
  levels_.push_back(steps_.size());
  std::erase_if(absent, is_there);
  if (!absent.empty()) {
    return Error{Code::NotFound, quote(absent.front()) +
                                     " is in neither the checkpoint nor the sandbox, or it is "
                                     "excluded, or the way to it leads through a link"};
  }
  SBX_TRY(settle_comparisons());
  count_space();
  return {};
}

// Where the names of an inode are not the wanted ones, all of them are written anew.
Status Restorer::plan_links() {
  links_ = source_.links();
  if (!model_.filter().empty()) {
    for (auto& group : links_) {
      std::erase_if(group, [&](auto& path) { return excludes_on_the_way(model_.filter(), path); });
    }
    std::erase_if(links_, [](const auto& group) { return group.size() < 2; });
    std::ranges::sort(links_);
  }
  const LinkGroups present = SBX_TRY(link_groups(model_.top()));
  LinkGroups changed;
  std::ranges::set_symmetric_difference(present, links_, std::back_inserter(changed));
  for (const auto& group : changed) {
    for (const std::string& path : group) {
      Node* node = model_.top().find(path);
      if (node == nullptr) continue;
      relinked_.insert(node);
      node->parent->unhash();
    }
  }
  return {};
}

bool Restorer::must_enter(const Node& directory) const {
  return !directory.hashed || (directory.holds_strays && !model_.access.host);
}

bool Restorer::is_only_on_the_way(const Node& node) const {
  const PathSet& only = model_.filter().only();
  return !only.empty() && only.relate(node.names()) == PathSet::Relation::Above;
}

bool Restorer::needs_adjusting(const Node& node, const Entry& wanted) const {
  const bool any_time = touch_ && wanted.type == Type::File;
  return !node.entry.same_access(wanted) || (node.entry.mtime != wanted.mtime && !any_time);
}

Status Restorer::plan_directory(Step& step) {
  Node& directory = *step.directory;
  std::vector<Item> items;
  if (!step.emptied) {
    if (!must_enter(directory) && step.item.hashed() &&
        directory.entry.address == step.item.entry.address) {
      return {};
    }
    auto listed = source_.list(step.item);
    if (!listed) return at_node(directory, listed.error());
    items = listed.take();
  }
  directory.hashed = false;
  std::vector<std::unique_ptr<Node>> before = std::exchange(directory.children, {});
  std::vector<std::string_view> path;
  if (!model_.filter().empty()) path = directory.names();
  path.emplace_back();

  auto known = before.begin();
  for (Item& item : items) {
    const std::string& name = item.entry.name;
    path.back() = name;
    if (model_.filter().excludes(path, item.entry.type == Type::Directory)) continue;
    while (known != before.end() && (*known)->entry.name < name) {
      plan_removal(step, std::move(*known++));
    }
    const bool exists = known != before.end() && (*known)->entry.name == name;
    if (!exists && directory.hides &&
        model_.stat_entry(SBX_TRY(model_.open_directory(directory)).get(), name)) {
      return in_the_way(Node(&directory, name, item.entry.type));
    }
    SBX_TRY(plan_entry(step, exists ? std::move(*known++) : nullptr, std::move(item)));
  }
  while (known != before.end()) plan_removal(step, std::move(*known++));
  return {};
}

void Restorer::plan_removal(Step& step, std::unique_ptr<Node> node) {
  if (node->holds_hidden || (model_.access.host && node->holds_strays) ||
      is_only_on_the_way(*node)) {
    step.below.push_back({node.get(), {node->entry}, true});
  } else if (node->entry.type != Type::Stray || !model_.access.host) {
    step.removed.push_back(std::move(node));
    return;
  }
  step.directory->children.push_back(std::move(node));
}

Status Restorer::plan_entry(Step& step, std::unique_ptr<Node> node, Item item) {
  const Entry& wanted = item.entry;
  const bool wants_directory = wanted.type == Type::Directory;
  if (node && node->is_directory() != wants_directory) {
    if (node->holds_hidden || (model_.access.host && node->holds_strays)) return in_the_way(*node);
    step.removed.push_back(std::exchange(node, nullptr));
  }
  const bool created = !node;
  if (created) node = std::make_unique<Node>(step.directory, wanted.name, wanted.type);
  Node& kept = *step.directory->children.emplace_back(std::move(node));

  if (wants_directory) {
    if (must_enter(kept) || !item.hashed() || kept.entry != wanted) {
      step.below.push_back({&kept, std::move(item), false, created});
    }
    if (created) step.tasks.push_back({&kept, {}, Action::Create});
    return {};
  }
  const bool comparable = !created && item.hashed() && !relinked_.contains(&kept) &&
                          kept.entry.type == wanted.type && kept.entry.size == wanted.size;
  if (comparable && kept.hashed && kept.entry == wanted) return {};
  const Action action = created ? Action::Create : comparable ? Action::Compare : Action::Replace;
  step.tasks.push_back({&kept, std::move(item), action});
  return {};
}

// Only now are changed files read, and only those that may turn out to be as wanted.
Status Restorer::settle_comparisons() {
  std::vector<Node*> unread;
  for (const Step& step : steps_) {
    for (const Task& task : step.tasks) {
      if (task.action == Action::Compare && !task.node->hashed) unread.push_back(task.node);
    }
  }
  SBX_TRY(model_.hash_files(unread, nullptr, meter_));
  for (Step& step : steps_) {
    for (Task& task : step.tasks) {
      if (task.action != Action::Compare) continue;
      const Node& node = *task.node;
      if (!node.entry.same_content(task.item.entry) ||
          node.entry.attributes != task.item.entry.attributes) {
        task.action = Action::Replace;
      } else if (needs_adjusting(node, task.item.entry)) {
        // Another name of the inode may lie outside the tree, and must not change with it.
        task.action = node.stamp.links > 1 ? Action::Replace : Action::Adjust;
      }
    }
    std::erase_if(step.tasks, [](const Task& task) { return task.action == Action::Compare; });
  }
  return {};
}

std::uint64_t Restorer::content_of(const Task& task) {
  const Item& item = task.item;
  if (item.entry.type != Type::File) return 0;
  // A live file is copied as it lies, with its holes and with its zeros.
  return item.node != nullptr ? std::min(item.node->disk, item.entry.size) : item.entry.data;
}

std::uint64_t Restorer::cost_of(const Task& task) {
  constexpr std::uint64_t kBlock = 4096;
  return task.node->is_directory() ? kBlock : (content_of(task) + kBlock - 1) / kBlock * kBlock;
}

void Restorer::count_space() {
  std::unordered_set<const Node*> later_names;
  for (const auto& group : links_) {
    for (std::size_t at = 1; at < group.size(); ++at)
      later_names.insert(model_.top().find(group[at]));
  }
  const auto release = [&](const Node& node) {
    if (model_.access.layered && !model_.access.only.empty()) return;
    freed_ += node.is_directory() ? node.disk : node.disk / std::max<nlink_t>(node.stamp.links, 1);
  };
  for (const Step& step : steps_) {
    for (const auto& removed : step.removed) {
      for (const Node* node : gather_all(*removed)) release(*node);
    }
    for (const Task& task : step.tasks) {
      if (task.action == Action::Replace) release(*task.node);
      if (task.action == Action::Adjust || later_names.contains(task.node)) continue;
      written_ += cost_of(task);
      created_ += task.action == Action::Create ? 1 : 0;
    }
  }
}

}  // namespace sbx::store
