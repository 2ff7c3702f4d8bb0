// A root made of plain directories that are laid out as an overlay's layers. Nothing is mounted.
#pragma once

#include <sys/xattr.h>

#include <deque>

#include "store/layers.hpp"
#include "store/rig.hpp"

namespace sbx::test {

using Paths = std::vector<std::string>;

// Only root can give files to other users.
inline IdMap own_ids() { return ::geteuid() == 0 ? IdMap{0, 100'000} : IdMap{::geteuid()}; }
// What a file that was given to `id` is saved with.
inline std::uint32_t kept_id(std::uint32_t id) { return own_ids().has_others() ? id : 0; }

inline store::ImageRef image_ref(char digit = 'a') {
  return {"sha256:" + std::string(64, digit), std::string("image:") + digit};
}

struct Layer {
  explicit Layer(bool immutable = false)
      : tree(std::make_shared<store::Tree>(
            must(duplicate(dir.fd())),
            store::Access{
                .ids = own_ids(), .marks = store::Access::Marks::User, .immutable = immutable})) {}

  // "a/" is a directory, "a/!" an opaque one, "-a" a whiteout, and "a=text" a file.
  void add(const Paths& entries) const {
    for (const std::string& entry : entries) {
      const bool whiteout = entry.starts_with('-');
      const std::size_t equals = entry.find('=');
      const std::string path = entry.substr(whiteout ? 1 : 0, equals);
      const std::size_t slash = path.rfind('/');
      if (slash != std::string::npos) must(make_directories(dir.fd(), path.substr(0, slash)));
      if (whiteout) {
        must(check(::mknodat(dir.fd(), path.c_str(), S_IFCHR, 0), "mknod"));
      } else if (path.ends_with('!')) {
        set(path.substr(0, slash), "user.overlay.opaque", "y");
      } else if (!path.ends_with('/')) {
        must(write_file(dir.fd(), path, entry.substr(equals + 1)));
      }
    }
  }
  void set(const std::string& path, const char* name, std::string_view value) const {
    must(check(::setxattr(at(path).c_str(), name, value.data(), value.size(), 0), "setxattr"));
  }
  void give(const std::string& path, std::uint32_t id) const {
    if (!own_ids().has_others()) return;
    const uid_t outside = own_ids().outside(id);
    must(check(::lchown(at(path).c_str(), outside, outside), "chown"));
  }
  void link(const std::string& from, const std::string& to) const {
    must(check(::link(at(from).c_str(), at(to).c_str()), "link"));
  }
  // Gives every entry one mtime.
  void level_times() const {
    const std::array<timespec, 2> times{{{1000, 0}, {1000, 0}}};
    for (const auto& [path, line] : snapshot(dir.fd())) {
      must(check(::utimensat(dir.fd(), path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "touch"));
    }
  }
  [[nodiscard]] std::string at(const std::string& path) const { return dir.path() + "/" + path; }
  [[nodiscard]] struct stat status(const std::string& path) const {
    return must(stat_of(must(open_at(dir.fd(), path, O_PATH | O_NOFOLLOW)).get()));
  }
  [[nodiscard]] Attributes attributes(const std::string& path) const {
    return must(read_attributes(must(open_at(dir.fd(), path, O_RDONLY)).get(), own_ids()));
  }
  // Its entries, spelt as `add` takes them.
  [[nodiscard]] Paths entries() const {
    Paths found;
    for (const auto& [path, line] : snapshot(dir.fd())) {
      const mode_t mode = status(path).st_mode;
      if (S_ISDIR(mode)) {
        const bool opaque = ::getxattr(at(path).c_str(), "user.overlay.opaque", nullptr, 0) > 0;
        found.push_back(path + (opaque ? "/!" : "/"));
      } else {
        found.push_back(S_ISCHR(mode) ? "-" + path : path + "=" + must(read_file(dir.fd(), path)));
      }
    }
    return found;
  }

  TempDir dir;
  std::shared_ptr<store::Tree> tree;
};

struct RootRig {
  // A new layer beneath the upper one, and above the others.
  Layer& stack(const Paths& entries = {}) {
    below.emplace_back(true).add(entries);
    return below.back();
  }
  [[nodiscard]] store::Files root(const Layer& top, const std::vector<const Layer*>& under) const {
    store::Place place{
        .name = store::kRoot, .path = "/", .tree = top.tree, .image = image.dir.fd()};
    for (const Layer* layer : under) place.below.push_back(layer->tree);
    return {{std::move(place)}, {}, image_ref()};
  }
  [[nodiscard]] store::Files root() const {
    std::vector<const Layer*> under;
    under.reserve(below.size());
    for (const Layer& layer : below) under.push_back(&layer);
    return root(upper, under);
  }
  store::Checkpoint save() const { return must(store->save(root(), {})); }
  // What a new checkpoint holds, as the layer that it is restored to.
  [[nodiscard]] Paths saved() const {
    const Layer layer;
    must(store->restore(save().id, root(layer, {}), {}));
    return layer.entries();
  }

  TempDir state;
  std::shared_ptr<store::Store> store = must(store::Store::open(state.path()));
  Layer image;
  std::deque<Layer> below;
  Layer upper;
};

}  // namespace sbx::test
