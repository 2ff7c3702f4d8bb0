// Puts watches on the nodes of a tree, and takes in what they report.
#include <algorithm>

#include "store/chunker.hpp"
#include "store/model.hpp"

namespace sbx::store {

void Model::hear() {
  if (tracker_ && !tracker_->drain()) stop_tracking();
}

void Model::stop_tracking() {
  if (!tracker_) return;
  tracker_.reset();
  for (Node* node : gather_all(*top_)) {
    node->watch = -1;
    node->quiet = false;
  }
}

void Model::follow() {
  if (access.host || access.immutable || access.walked) return;
  if (!local_ || out_of_watches_ || writers_.any_mapped || writers_.any_open) return;
  // Where times can hide a write, each survey has every file that is not watched read again.
  const bool rereads = !times_show_every_write();
  if (!tracker_ &&
      (top_->totals.entries >= kSmallTree || (rereads && top_->totals.data >= kLargeFile))) {
    tracker_ = Tracker::open(top_->totals.entries);
  }
  hear();
  if (!tracker_) return;
  const Job job;
  Meter meter(job);
  if (!walk(meter)) return forget();

  const std::vector<Node*> loud = gather(*top_, [](const Node& node) { return !node.quiet; });
  std::vector<Node*> unwatched = loud;
  std::erase_if(unwatched, [](const Node* node) { return node->watch >= 0 || !node->trusted; });
  if (!watch(unwatched)) {
    out_of_watches_ = true;
    return stop_tracking();
  }
  for (auto next = loud.rbegin(); next != loud.rend(); ++next) {
    Node& node = **next;
    node.quiet = node.watch >= 0 &&
                 std::ranges::all_of(node.children, [](const auto& child) { return child->quiet; });
  }
  // The walk has dropped the addresses that were taken before their files were watched.
  if (rereads && !digest(nullptr, meter)) forget();
}

// A watch counts only if the node's stamp still holds once the watch is on.
Status Model::watch(const std::vector<Node*>& nodes) {
  const std::vector<std::size_t> runs = sibling_runs(nodes);
  for (std::size_t run = 0; run + 1 < runs.size(); ++run) {
    const Node* parent = nodes[runs[run]]->parent;
    const auto dir = open_directory(parent != nullptr ? *parent : *top_);
    if (!dir) continue;
    const std::string prefix = path_of_fd(dir->get()) + "/";
    for (std::size_t at = runs[run]; at < runs[run + 1]; ++at) {
      Node& node = *nodes[at];
      const std::string name = parent != nullptr ? node.entry.name : ".";
      if (!SBX_TRY(tracker_->add(node, prefix + name))) continue;
      const auto status = stat_entry(dir->get(), name);
      if (!status || !node.matches(*status)) tracker_->remove(node);
    }
  }
  return {};
}

}  // namespace sbx::store
