// The launcher's dealings with namespaces: making them, and visiting a sandbox's.
#pragma once

#include <functional>
#include <map>

#include "base/ids.hpp"
#include "helper/helper.hpp"
#include "isolation/mounts.hpp"

namespace sbx::helper {

struct Child {
  pid_t pid = 0;
  Fd pidfd;
};

// In a child of `spawn`, which then has its ids: the trees of the recipe's image, sections and
// mounts.
Result<std::vector<Fd>> await_trees(Fd gate, const isolation::Recipe& recipe);

// Replaces a Stored entry with those in its file. In the host's mount namespace.
Status load_stored_entries(std::vector<isolation::Entry>& entries);

class Namespaces {
 public:
  static constexpr int kKeepSections = 60;  // seconds
  // `ids.root` is also the user of sandboxes without an image.
  static Result<Namespaces> prepare(bool privileged, IdMap ids, bool trusted_marks);
  [[nodiscard]] const IdMap& ids() const { return ids_; }

  // Runs `body` as pid 1 of new user, mount and pid namespaces. Meanwhile maps its ids and clones
  // the recipe's trees, for which it waits with `await_trees` on the gate that it is given.
  Result<Child> spawn(const isolation::Recipe& recipe, const std::function<void(Fd gate)>& body,
                      const std::function<Status()>& await_sources = {});
  // Sections keep their sources' file systems busy, so those that go unused are dropped. Says
  // whether any are left.
  bool drop_unused_sections();
  Status attach(int daemon, const isolation::Changes& changes);
  Result<Fd> link_network(int daemon, const wire::LinkNetwork& request);
  Result<Fd> make_socket(int network, const wire::MakeSocket& request);
  Result<Fd> mount_layers(const wire::MountLayers& request) const;
  Result<Fd> open_mount(int daemon, const std::string& path) const;

 private:
  using FileId = std::tuple<dev_t, ino_t, long>;
  // A mount namespace that holds one recipe's sections.
  struct BuiltSections {
    Fd mounts;
    std::vector<FileId> sources;
    double used_at = 0;
  };

  Result<int> mapping_for(uid_t owner, gid_t group, bool has_image);
  Result<std::vector<Fd>> clone_mounts(const std::vector<isolation::Mount>& mounts,
                                       std::uint8_t switches, bool has_image);
  Result<std::vector<Fd>> clone_root(const isolation::Recipe& recipe);
  Result<int> sections_for(const std::vector<isolation::Section>& sections);
  Result<Fd> build_sections(std::vector<isolation::Section> sections);
  Result<int> own_network();
  template <class Step>
  auto as_sandbox_user(Step step) const;

  bool privileged_ = false;
  IdMap ids_;
  bool trusted_marks_ = false;
  Fd host_mounts_;
  Fd bare_mounts_;
  Fd own_network_;
  std::map<std::tuple<uid_t, gid_t, bool>, Fd> mappings_;
  std::map<std::string, BuiltSections> built_;  // by their encoded sections
};

}  // namespace sbx::helper
