// One tenant's named workspaces. These block.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "link/launcher.hpp"

namespace sbx::volumes {

// The sole use of a name, among all processes, whether or not a workspace has it yet.
class Workspace {
 public:
  Workspace(const link::Launcher& launcher, std::string path, std::string scratch, Fd lock)
      : launcher_(launcher),
        path_(std::move(path)),
        scratch_(std::move(scratch)),
        lock_(std::move(lock)) {}
  ~Workspace();

  // It holds the directories "workspace" and "home".
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool exists() const { return exists_; }
  // QuotaExceeded if it is new, and the tenant has `most` already. `create` then checks again, with
  // no other process's `create` in between.
  Status limit_count(std::uint64_t most);
  // `create` calls it with the path of what it has assembled, in the same way, and fails if it
  // does.
  void limit_size(std::function<Status(const std::string&)> check) {
    check_size_ = std::move(check);
  }
  // Moves these two directories in. It appears whole or not at all.
  Status create(const std::string& workspace, const std::string& home);
  // For a claim that failed: removes it, if `create` made it.
  void undo_creation();
  Status remove();

 private:
  friend class Workspaces;
  [[nodiscard]] Status check_count() const;
  Status publish(const std::string& draft);

  const link::Launcher& launcher_;
  std::string path_;
  std::string scratch_;
  Fd lock_;
  std::optional<std::uint64_t> most_;
  std::function<Status(const std::string&)> check_size_;
  bool exists_ = false;
  bool created_ = false;
};

class Workspaces {
 public:
  struct Row {
    std::string name;
    double created;
    bool busy;
    std::string path;
  };

  // What is half made or half removed lies in `scratch`, which is swept after a crash.
  Workspaces(const link::Launcher& launcher, std::string path, std::string scratch)
      : launcher_(launcher), path_(std::move(path)), scratch_(std::move(scratch)) {}

  // Busy if something else has it.
  [[nodiscard]] Result<std::unique_ptr<Workspace>> take(const std::string& name) const;
  [[nodiscard]] Result<std::vector<Row>> list() const;

 private:
  const link::Launcher& launcher_;
  std::string path_;
  std::string scratch_;
};

}  // namespace sbx::volumes
