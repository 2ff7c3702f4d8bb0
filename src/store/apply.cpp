#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/tree.hpp"
#include "store/restorer.hpp"

namespace sbx::store {
namespace {

// Makes an entry under `name`, or, to replace one, under a passing name that then takes its place.
// Either way no half-written entry stays after an error.
Status put_in_place(int dir, const std::string& name, bool replace,
                    const std::function<Status(const std::string&)>& make) {
  const std::string made = replace ? ".sbx-" + SBX_TRY(random_hex(8)) : name;
  Status done = make(made);
  if (done && replace) done = check(::renameat(dir, made.c_str(), dir, name.c_str()), "rename");
  if (!done && done.error().number != EEXIST) ::unlinkat(dir, made.c_str(), 0);
  return done;
}

}  // namespace

bool Restorer::Step::writes() const { return created || !removed.empty() || !tasks.empty(); }

Status Restorer::apply() {
  model_.expect_writes();
  // The tree's own watches need not hear of what it does to itself.
  for (Step& step : steps_) {
    if (step.writes()) model_.unwatch(*step.directory);
    for (const Task& task : step.tasks) {
      model_.unwatch(*task.node);
      if (task.action != Action::Adjust) meter_.expect(task.item.entry.data);
    }
  }
  SBX_TRY(for_each_step(false, &Restorer::shape_directory));
  SBX_TRY(run_tasks());
  SBX_TRY(for_each_step(true, &Restorer::finish_directory));

  // A write since a file was stamped has moved its mtime, and one from now on moves its ctime.
  for (Step& step : steps_) {
    for (const Task& task : step.tasks) {
      Node& node = *task.node;
      node.trusted = node.trusted && model_.is_past(node.stamp.ctime);
    }
  }
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) step->directory->summarize();
  return model_.hash_directories({&model_.top()}, nullptr);
}

Status Restorer::for_each_step(bool upwards, Status (Restorer::*work)(Step&)) {
  constexpr std::size_t kDirectoriesPerThread = 4;
  const std::size_t count = levels_.size() - 1;
  for (std::size_t turn = 0; turn < count; ++turn) {
    const std::size_t level = upwards ? count - 1 - turn : turn;
    const std::size_t start = levels_[level];
    SBX_TRY(in_parallel(levels_[level + 1] - start, kDirectoriesPerThread,
                        [&](std::size_t index) -> Status {
                          Step& step = steps_[start + index];
                          const Status done = (this->*work)(step);
                          return done ? meter_.proceed() : at_node(*step.directory, done.error());
                        }));
  }
  return {};
}

// Opens a directory up, removes what it should not hold, and makes its subdirectories.
Status Restorer::shape_directory(Step& step) {
  const auto makes_directory = [](const Task& task) { return task.node->is_directory(); };
  const bool locked = !step.created && (step.directory->entry.mode & S_IRWXU) != S_IRWXU;
  if (!step.writes() ||
      (!locked && step.removed.empty() && std::ranges::none_of(step.tasks, makes_directory))) {
    return {};
  }
  const Fd dir = SBX_TRY(model_.open_directory(*step.directory));
  if (locked) SBX_TRY(check(::fchmod(dir.get(), step.directory->entry.mode | S_IRWXU), "chmod"));
  for (auto& node : step.removed) {
    const std::string name = node->entry.name;
    model_.discard(std::move(node));
    SBX_TRY(remove_tree(dir.get(), name));
    SBX_TRY(meter_.proceed());
  }
  for (const Task& task : step.tasks) {
    if (!makes_directory(task)) continue;
    const std::string& name = task.node->entry.name;
    SBX_TRY(space_.take(cost_of(task)));
    SBX_TRY(check(::mkdirat(dir.get(), name.c_str(), S_IRWXU), "mkdir", name));
    if (const auto& owner = model_.access.owner; owner && !model_.access.ids) {
      SBX_TRY(
          check(::fchownat(dir.get(), name.c_str(), owner->user, owner->group, AT_SYMLINK_NOFOLLOW),
                "chown", name));
    }
  }
  return {};
}

Status Restorer::finish_directory(Step& step) {
  Node& directory = *step.directory;
  Entry wanted = step.item.entry;
  const bool keeps_metadata = (model_.access.host && directory.parent == nullptr) ||
                              (!step.created && is_only_on_the_way(directory));
  if (keeps_metadata) wanted.mode = directory.entry.mode;
  if (!step.writes() && (keeps_metadata || !needs_adjusting(directory, wanted))) return {};
  const Fd dir = SBX_TRY(model_.open_directory(directory));
  model_.unwatch(directory);
  // The next survey lists it again, in case something else wrote there meanwhile.
  directory.trusted = false;
  if (keeps_metadata) {
    if ((wanted.mode & S_IRWXU) == S_IRWXU) return {};
    return check(::fchmod(dir.get(), wanted.mode), "chmod");
  }
  if (step.item.opaque) {
    const std::string mark = mark_name(model_.access.marks, "opaque");
    SBX_TRY(check(::fsetxattr(dir.get(), mark.c_str(), "y", 1, 0), "set attribute", mark));
  }
  SBX_TRY(set_attributes(dir.get(), directory, wanted.attributes));
  SBX_TRY(set_metadata(dir.get(), wanted, false, false));
  directory.take_status(SBX_TRY(stat_of(dir.get())), model_.access.ids);
  return {};
}

Status Restorer::run_tasks() {
  std::unordered_map<const Node*, Node*> first_names;
  for (const auto& group : links_) {
    Node* first = model_.top().find(group.front());
    for (std::size_t at = 1; at < group.size(); ++at) {
      const Node* other = model_.top().find(group[at]);
      if (first == nullptr || other == nullptr || first->is_directory()) {
        return corrupt("the hard link " + quote(group[at]) + " leads to no file");
      }
      first_names[other] = first;
    }
  }
  std::vector<Node*> nodes;
  std::vector<const Task*> tasks;
  std::vector<const Task*> links;
  for (const Step& step : steps_) {
    for (const Task& task : step.tasks) {
      if (task.node->is_directory()) continue;
      task.node->entry = task.item.entry;
      task.node->stored = 0;
      if (first_names.contains(task.node)) {
        links.push_back(&task);
      } else {
        nodes.push_back(task.node);
        tasks.push_back(&task);
      }
    }
  }
  const std::vector<std::size_t> runs = sibling_runs(nodes);
  SBX_TRY(in_parallel(runs.size() - 1, 2, [&](std::size_t run) -> Status {
    const Fd dir = SBX_TRY(model_.open_directory(*nodes[runs[run]]->parent));
    FileOpener opener;
    for (std::size_t at = runs[run]; at < runs[run + 1]; ++at) {
      const Status done = run_task(*tasks[at], dir.get(), opener);
      if (!done) return at_node(*nodes[at], done.error());
    }
    return meter_.proceed();
  }));

  for (const Task* task : links) {
    Node& node = *task->node;
    Node& first = *first_names[&node];
    const Fd from = SBX_TRY(model_.open_directory(*first.parent));
    const Fd to = SBX_TRY(model_.open_directory(*node.parent));
    const Status linked = put_in_place(
        to.get(), node.entry.name, task->action != Action::Create, [&](const std::string& name) {
          return check(::linkat(from.get(), first.entry.name.c_str(), to.get(), name.c_str(), 0),
                       "link");
        });
    if (!linked) return at_node(node, linked.error());
    // The link has moved the inode's ctime, so the next survey looks at each name.
    model_.unwatch(first);
    node.trusted = first.trusted = false;
    node.hashed = node.entry.type != Type::File || (model_.access.immutable && first.hashed);
    SBX_TRY(meter_.advance(node.entry.data));
  }
  return {};
}

Status Restorer::run_task(const Task& task, int dir, FileOpener& opener) {
  Node& node = *task.node;
  if (task.action != Action::Adjust) {
    return put_in_place(dir, node.entry.name, task.action == Action::Replace,
                        [&](const std::string& name) { return create(task, dir, name, opener); });
  }
  const Fd fd = SBX_TRY(model_.open_entry(dir, node.entry.name, O_PATH));
  const struct stat status = SBX_TRY(stat_of(fd.get()));
  if (status.st_ino != node.stamp.inode || type_of(status) != node.entry.type) {
    return Error{Code::Busy, "another program is changing it"};
  }
  Entry wanted = task.item.entry;
  if (touch_ && wanted.type == Type::File) wanted.mtime.nanoseconds = UTIME_OMIT;
  node.trusted = false;
  return set_metadata(fd.get(), wanted, false, true);
}

Status Restorer::create(const Task& task, int dir, const std::string& name, FileOpener& opener) {
  Node& node = *task.node;
  Entry wanted = task.item.entry;
  const bool regular = wanted.type == Type::File;
  Fd fd;
  node.hashed = true;
  if (wanted.type == Type::Deleted) {
    return check(::mknodat(dir, name.c_str(), S_IFCHR, 0), "make a whiteout");
  }
  if (regular) {
    SBX_TRY(space_.take(cost_of(task) - content_of(task)));
    fd = SBX_TRY(open_at(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600));
    node.hashed = SBX_TRY(source_.fill(fd.get(), task.item, opener, meter_, space_));
    if (touch_) wanted.mtime.nanoseconds = UTIME_NOW;
    SBX_TRY(set_attributes(fd.get(), node, wanted.attributes));
  } else {
    SBX_TRY(wanted.type == Type::Symlink
                ? check(::symlinkat(wanted.target.c_str(), dir, name.c_str()), "symlink")
                : check(::mkfifoat(dir, name.c_str(), 0600), "mkfifo"));
    fd = SBX_TRY(open_at(dir, name, O_PATH | O_NOFOLLOW));
    const struct stat made = SBX_TRY(stat_of(fd.get()));
    if (type_of(made) != wanted.type || made.st_nlink != 1) {
      return Error{Code::Busy, "another program is changing it"};
    }
  }
  SBX_TRY(set_metadata(fd.get(), wanted, true, !regular));
  node.take_status(SBX_TRY(stat_of(fd.get())), model_.access.ids);
  node.trusted =
      !model_.access.host && task.action == Action::Create && model_.is_past(node.entry.mtime);
  return {};
}

// Even a new entry may have attributes to remove: it inherits its directory's default access list.
Status Restorer::set_attributes(int fd, Node& node, const Attributes& wanted) const {
  const auto& ids = model_.access.ids;
  if (!ids) return {};
  const Attributes present = SBX_TRY(read_attributes(fd, *ids));
  for (const auto& [name, value] : present) {
    if (wanted.contains(name)) continue;
    SBX_TRY(check(::fremovexattr(fd, name.c_str()), "remove attribute", name));
  }
  if (present != wanted) SBX_TRY(write_attributes(fd, wanted, *ids));
  node.entry.attributes = wanted;
  return {};
}

// With `by_path`, `fd` is an O_PATH one. Its name in /proc leads to that very inode, even a link's.
Status Restorer::set_metadata(int fd, const Entry& entry, bool created, bool by_path) const {
  const Access& access = model_.access;
  std::optional<Owner> owner = access.owner;
  if (const auto& ids = access.ids) {
    owner = {ids->outside(entry.uid), ids->outside(entry.gid)};
    if (!ids->has_others() && ids->root == ::geteuid()) owner.reset();
  }
  // A killed restore may have left an entry before it had its owner. The mode comes after, since
  // chown clears set-id bits.
  if (owner && (created || !access.host)) {
    SBX_TRY(check(::fchownat(fd, "", owner->user, owner->group, AT_EMPTY_PATH), "chown"));
  }
  mode_t mode = entry.mode;
  if (access.host && entry.type != Type::Directory) mode &= ~mode_t{S_ISUID | S_ISGID};
  const std::array<timespec, 2> times = {
      {{0, UTIME_OMIT}, {entry.mtime.seconds, entry.mtime.nanoseconds}}};
  if (!by_path) {
    SBX_TRY(check(::fchmod(fd, mode), "chmod"));
    return check(::futimens(fd, times.data()), "set the time");
  }
  const std::string path = path_of_fd(fd);
  if (entry.type != Type::Symlink) SBX_TRY(check(::chmod(path.c_str(), mode), "chmod"));
  return check(::utimensat(AT_FDCWD, path.c_str(), times.data(), 0), "set the time");
}

}  // namespace sbx::store
