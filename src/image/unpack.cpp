#include "image/unpack.hpp"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>
#include <unordered_set>

#include "base/text.hpp"
#include "base/thread.hpp"
#include "base/tree.hpp"
#include "image/hasher.hpp"

namespace sbx::image {
namespace {

using Type = TarEntry::Type;

constexpr std::string_view kOpaque = ".wh..wh..opq";
constexpr const char* kAccessAcl = "system.posix_acl_access";
constexpr const char* kDefaultAcl = "system.posix_acl_default";
constexpr std::uint64_t kEntryCost = 4096;

// From the root, without "." and with single slashes. The root itself is "".
Result<std::string> clean_path(std::string_view given) {
  if (given.size() >= PATH_MAX) return invalid("the path is longer than 4095 bytes");
  std::string path;
  for (const std::string_view part : split(given, '/')) {
    if (part == "..") return invalid(R"(a path with ".." could leave the layer)");
    if (part != ".") path.append(path.empty() ? "" : "/").append(part);
  }
  return path;
}

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string::npos ? 0 : slash);
}
std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }
std::string child_of(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "/" + name;
}

// Holds hashes, so that long paths cannot fill the memory. A layer that makes two of them collide
// can only spoil itself.
class PathSet {
 public:
  bool add(const std::string& path) { return hashes_.insert(hash_(path)).second; }
  [[nodiscard]] bool has(const std::string& path) const { return hashes_.contains(hash_(path)); }

 private:
  std::hash<std::string> hash_;
  std::unordered_set<std::size_t> hashes_;
};

class Unpacker {
 public:
  Unpacker(const Host& host, TarReader& tar, int root, Expansion& expansion, const Proceed& proceed)
      : host_(host),
        tar_(tar),
        root_(root),
        expansion_(expansion),
        proceed_(proceed),
        space_(host) {}

  Status run() {
    while (const auto entry = SBX_TRY(tar_.next())) {
      const Status applied = apply(*entry);
      if (applied) continue;
      return applied.error().code == Code::Cancelled
                 ? applied.error()
                 : applied.error().within("entry " + quote(entry->path));
    }
    return leave();
  }

 private:
  Status count(std::uint64_t size) {
    SBX_TRY(proceed_());
    SBX_TRY(check_entry_count(++entries_, host_.settings));
    SBX_TRY(count_bytes(size));
    SBX_TRY(check_expansion(expansion_.packed, expansion_.written += kEntryCost));
    return space_.take(kEntryCost);
  }

  Status count_bytes(std::uint64_t size) {
    SBX_TRY(check_layer_size(size, host_.settings));
    SBX_TRY(check_layer_size(bytes_ += size, host_.settings));
    SBX_TRY(check_expansion(expansion_.packed, expansion_.written += size));
    return space_.take(size);
  }

  Status apply(const TarEntry& entry) {
    SBX_TRY(count(entry.size));
    const std::string path = SBX_TRY(clean_path(entry.path));
    if (path.empty()) {
      if (entry.type != Type::Directory) return invalid("the root must be a directory");
      SBX_TRY(leave());
      return update_directory(SBX_TRY(resolve("", 0)).get(), entry);
    }
    const std::string parent = parent_of(path);
    const std::string name = name_of(path);
    // Old layers hold the housekeeping files of aufs.
    if (path.starts_with(".wh..wh.") && path != kOpaque) return {};
    if (("/" + parent).find("/.wh.") != std::string::npos) {
      return invalid("a whiteout cannot be a directory");
    }
    mark_own(parent);
    if (name.starts_with(kWhiteout)) return whiteout(parent, name);
    if (entry.type == Type::Device) {
      devices_.add(path);
      return {};
    }
    own_.add(path);
    SBX_TRY(enter_making(parent, entry.mtime));
    if (entry.type == Type::Directory) return make_directory(name, entry);
    if (entry.type == Type::Symlink) return make_symlink(name, entry);
    if (entry.type == Type::HardLink) return make_hard_link(path, entry);
    return make_file(name, entry);
  }

  // ---- Directories. Links resolve as they would in a sandbox, and never lead out of the root.

  [[nodiscard]] Result<Fd> resolve(const std::string& path, std::uint64_t flags) const {
    // The kernel gives up on a link with ".." if anything on the host is renamed meanwhile.
    for (int tries = 0;; ++tries) {
      auto opened = open_resolving(root_, path.empty() ? "." : path, O_RDONLY | O_DIRECTORY,
                                   RESOLVE_IN_ROOT | RESOLVE_NO_XDEV | flags);
      if (opened) return opened;
      if (opened.error().number == EAGAIN && tries < 1000) continue;
      return system_error("open", quote(path), opened.error().number);
    }
  }

  // A change in a directory of the layers below copies it into this one, with all those above it.
  // They are counted by inode, since a link can hide how deep it lies.
  Status count_copied_directories(int dir) {
    const ino_t top = SBX_TRY(stat_of(root_)).st_ino;
    for (Fd above;; dir = above.get()) {
      const ino_t inode = SBX_TRY(stat_of(dir)).st_ino;
      if (inode == top || !entered_.insert(inode).second) return {};
      SBX_TRY(check_expansion(expansion_.packed, expansion_.written += kEntryCost));
      SBX_TRY(space_.take(kEntryCost));
      above = SBX_TRY(open_at(dir, "..", O_PATH | O_DIRECTORY));
    }
  }

  // Makes it the directory that entries go to. Its time is put back when it is left.
  Status enter(const std::string& path, std::uint64_t flags) {
    if (here_ && path == here_path_ && flags == here_flags_) return {};
    SBX_TRY(leave());
    here_ = SBX_TRY(resolve(path, flags));
    SBX_TRY(count_copied_directories(here_.get()));
    here_path_ = path;
    here_flags_ = flags;
    here_time_ = SBX_TRY(stat_of(here_.get())).st_mtim;
    here_has_acl_ = ::fgetxattr(here_.get(), kDefaultAcl, nullptr, 0) > 0;
    return {};
  }

  Status leave() {
    const Fd left = std::move(here_);
    const std::array<timespec, 2> times{here_time_, here_time_};
    return left ? check(::futimens(left.get(), times.data()), "set the time") : Status();
  }

  // A tar need not list the directories above an entry.
  Status enter_making(const std::string& path, timespec mtime) {
    for (std::string reached = path;; reached = parent_of(reached)) {
      const Status entered = enter(reached, 0);
      if (!entered && entered.error().number == ENOENT && !reached.empty()) continue;
      if (!entered) return entered.error();
      for (const std::string_view part :
           split(std::string_view(path).substr(reached.size()), '/')) {
        const std::string name(part);
        SBX_TRY(count(0));
        reached = child_of(reached, name);
        if (::mkdirat(here_.get(), name.c_str(), 0700) < 0) {
          if (errno != EEXIST) return system_error("mkdir");
          return invalid(quote(reached) + " is a link to nothing in the image");
        }
        SBX_TRY(set_new_metadata(SBX_TRY(open_here(name, O_DIRECTORY)).get(),
                                 {.type = Type::Directory, .mode = 0755, .mtime = mtime}));
        SBX_TRY(enter(reached, 0));
      }
      return {};
    }
  }

  [[nodiscard]] Result<Fd> open_here(const std::string& name, int flags) const {
    return own(
        [&] { return ::openat(here_.get(), name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, 0600); },
        "open");
  }

  // ---- Whiteouts, which delete only what the layers below hold.

  void mark_own(std::string path) {
    while (!path.empty() && own_.add(path)) path = parent_of(path);
  }

  // False if there is no such directory: a whiteout beneath a link or a file deletes nothing.
  Result<bool> enter_to_delete(const std::string& path) {
    const Status entered = enter(path, RESOLVE_NO_SYMLINKS);
    if (entered) return true;
    const int number = entered.error().number;
    if (number == ENOENT || number == ENOTDIR || number == ELOOP) return false;
    return entered.error();
  }

  Status whiteout(const std::string& parent, const std::string& name) {
    if (name == kOpaque) return delete_lower_beneath(parent);
    const std::string hidden = name.substr(kWhiteout.size());
    if (hidden.empty() || hidden == "." || hidden == "..") {
      return invalid("a whiteout must name an entry of its directory");
    }
    if (own_.has(child_of(parent, hidden))) return delete_lower_beneath(child_of(parent, hidden));
    return SBX_TRY(enter_to_delete(parent)) ? remove_tree(here_.get(), hidden) : Status();
  }

  Status delete_lower_beneath(const std::string& top) {
    for (std::vector<std::string> waiting{top}; !waiting.empty();) {
      const std::string path = std::move(waiting.back());
      waiting.pop_back();
      if (!cleared_.add(path) || !SBX_TRY(enter_to_delete(path))) continue;
      const auto entries = SBX_TRY(list_directory(here_.get()));
      for (const DirectoryEntry& entry : entries) {
        SBX_TRY(proceed_());
        if (std::string child = child_of(path, entry.name); !own_.has(child)) {
          SBX_TRY(remove_tree(here_.get(), entry.name));
        } else if (entry.type == DT_DIR || entry.type == DT_UNKNOWN) {
          waiting.push_back(std::move(child));
        }
      }
    }
    return {};
  }

  // ---- Entries

  // `make` is a system call that fails with EEXIST while something else has the name.
  template <class Make>
  Result<int> replacing(const std::string& name, Make make) {
    int made = make();
    if (made < 0 && errno == EEXIST) {
      SBX_TRY(remove_tree(here_.get(), name));
      made = make();
    }
    SBX_TRY(check(made, "create"));
    return made;
  }

  Status make_directory(const std::string& name, const TarEntry& entry) {
    if (const auto existing = open_here(name, O_DIRECTORY)) {
      return update_directory(existing->get(), entry);
    }
    SBX_TRY(replacing(name, [&] { return ::mkdirat(here_.get(), name.c_str(), 0700); }));
    return set_new_metadata(SBX_TRY(open_here(name, O_DIRECTORY)).get(), entry);
  }

  Status make_file(const std::string& name, const TarEntry& entry) {
    if (entry.type == Type::Fifo) {
      SBX_TRY(replacing(name, [&] { return ::mkfifoat(here_.get(), name.c_str(), 0600); }));
      return set_new_metadata(SBX_TRY(open_here(name, O_NONBLOCK)).get(), entry);
    }
    Fd file;
    SBX_TRY(replacing(name, [&] {
      const DelayForks delay;
      file = Fd(::openat(here_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      return file.get();
    }));
    std::uint64_t end = 0;
    SBX_TRY(tar_.read([&](std::string_view data, std::uint64_t offset) -> Status {
      if (offset > entry.size || data.size() > entry.size - offset) {
        return invalid("it has data past its size");
      }
      if (offset != end) {
        SBX_TRY(check(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), "seek"));
      }
      end = offset + data.size();
      return write_all(file.get(), data);
    }));
    if (end != entry.size) {
      SBX_TRY(check(::ftruncate(file.get(), static_cast<off_t>(entry.size)), "truncate"));
    }
    if (entry.size > kEntryCost) mark_written(SBX_TRY(stat_of(file.get())));
    return set_new_metadata(file.get(), entry);
  }

  Status make_symlink(const std::string& name, const TarEntry& entry) {
    const int dir = here_.get();
    SBX_TRY(replacing(name, [&] { return ::symlinkat(entry.target.c_str(), dir, name.c_str()); }));
    SBX_TRY(check(::fchownat(dir, name.c_str(), host_.ids.outside(entry.uid),
                             host_.ids.outside(entry.gid), AT_SYMLINK_NOFOLLOW),
                  "chown"));
    const std::array<timespec, 2> times{entry.mtime, entry.mtime};
    return check(::utimensat(dir, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), "set the time");
  }

  void mark_written(const struct stat& file) { written_.emplace(file.st_dev, file.st_ino); }

  Status make_hard_link(const std::string& path, const TarEntry& entry) {
    const auto link = [&]() -> Status {
      const std::string target = SBX_TRY(clean_path(entry.target));
      if (target == path || devices_.has(target)) return {};
      const Fd from = SBX_TRY(resolve(parent_of(target), 0));
      SBX_TRY(count_copied_directories(from.get()));
      const std::string old_name = name_of(target);
      const std::string name = name_of(path);
      // A link to a file of the layers below copies all of it into this one.
      struct stat file{};
      SBX_TRY(check(::fstatat(from.get(), old_name.c_str(), &file, AT_SYMLINK_NOFOLLOW), "stat"));
      const auto size = static_cast<std::uint64_t>(file.st_size);
      const bool copies = size > kEntryCost && !written_.contains({file.st_dev, file.st_ino});
      if (copies) SBX_TRY(count_bytes(size));
      SBX_TRY(replacing(name, [&] {
        return ::linkat(from.get(), old_name.c_str(), here_.get(), name.c_str(), 0);
      }));
      if (copies && ::fstatat(here_.get(), name.c_str(), &file, AT_SYMLINK_NOFOLLOW) == 0) {
        mark_written(file);
      }
      return {};
    };
    const Status linked = link();
    if (linked) return {};
    const std::string what = "hard link to " + quote(entry.target);
    if (linked.error().number == ENOENT) return invalid(what + ", which is not in the image");
    return linked.error().within(what);
  }

  Status update_directory(int fd, const TarEntry& entry) const {
    const Attributes old = SBX_TRY(read_attributes(fd, host_.ids));
    for (const auto& [name, value] : old) ::fremovexattr(fd, name.c_str());
    return set_metadata(fd, entry);
  }

  Status set_new_metadata(int fd, const TarEntry& entry) const {
    if (here_has_acl_) {
      for (const char* inherited : {kAccessAcl, kDefaultAcl}) ::fremovexattr(fd, inherited);
    }
    return set_metadata(fd, entry);
  }

  // The mode comes after the owner, whose change clears set-id bits.
  Status set_metadata(int fd, const TarEntry& entry) const {
    const IdMap& ids = host_.ids;
    SBX_TRY(check(::fchown(fd, ids.outside(entry.uid), ids.outside(entry.gid)), "chown"));
    if (entry.type != Type::Fifo) SBX_TRY(write_attributes(fd, entry.attributes, ids));
    mode_t mode = entry.mode;
    if (std::max(entry.uid, entry.gid) >= IdMap::kCount) mode &= ~mode_t{S_ISUID | S_ISGID};
    SBX_TRY(check(::fchmod(fd, mode), "chmod"));
    const std::array<timespec, 2> times{entry.mtime, entry.mtime};
    return check(::futimens(fd, times.data()), "set the time");
  }

  const Host& host_;
  TarReader& tar_;
  const int root_;
  Expansion& expansion_;
  const Proceed& proceed_;
  SpaceGuard space_;
  std::uint64_t entries_ = 0;
  std::uint64_t bytes_ = 0;

  PathSet own_;      // this layer's entries, and the directories above them
  PathSet cleared_;  // directories that hold nothing of the layers below any more
  PathSet devices_;  // which were left out
  // This layer's files of more than a block. By inode, since a path can be made to lead elsewhere.
  std::set<std::pair<dev_t, ino_t>> written_;
  std::set<ino_t> entered_;  // directories

  Fd here_;
  std::string here_path_;
  std::uint64_t here_flags_ = 0;
  timespec here_time_{};
  bool here_has_acl_ = false;
};

// Runs `use` on what `packed` decompresses to. A socket joins the two threads, because it can be
// shut down even while a child that the host forked holds a copy.
Status with_decompressed(Compression compression, Source packed,
                         const std::function<Status(Source)>& use) {
  const FdPair ends = SBX_TRY(make_socket_pair(SOCK_STREAM));
  const int room = 4 << 20;
  ::setsockopt(ends.second.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  Status produced;
  std::thread producer = SBX_TRY(start_thread("sbx-inflate", [&] {
    produced = decompress(compression, std::move(packed), [&](std::string_view data) {
      return write_all(ends.second.get(), data);
    });
    ::shutdown(ends.second.get(), SHUT_WR);
  }));
  Status used = use(source_of(ends.first.get()));
  ::shutdown(ends.first.get(), SHUT_RDWR);
  producer.join();
  return produced || produced.error().number == EPIPE ? used : produced;
}

}  // namespace

Status check_expansion(std::uint64_t packed, std::uint64_t bytes) {
  constexpr std::uint64_t kAllowance = 1 << 30;
  if (bytes <= kAllowance || (bytes - kAllowance) / 100 < packed) return {};
  return invalid("the image's " + format_size(packed) + " expand to more than " +
                 format_size(kAllowance + 100 * packed) + ", the limit of expansion");
}

Status check_layer_size(std::uint64_t bytes, const Settings& settings) {
  if (bytes <= settings.max_layer_size) return {};
  return invalid("it is larger than " + format_size(settings.max_layer_size) +
                 ", the limit `max_layer_size` under [images]");
}

Status check_entry_count(std::uint64_t entries, const Settings& settings) {
  if (entries <= settings.max_layer_entries) return {};
  return invalid("the layer has more than " + std::to_string(settings.max_layer_entries) +
                 " entries, the limit `max_layer_entries` under [images]");
}

Status apply_tar(const Host& host, Source tar, int root, Expansion& expansion,
                 const Proceed& proceed) {
  const auto reader = SBX_TRY(TarReader::open(std::move(tar)));
  return Unpacker(host, *reader, root, expansion, proceed).run();
}

Status apply_blob(const Host& host, int blob, const std::string& diff_id, int root,
                  Expansion& expansion, const std::function<Status(std::uint64_t)>& advance) {
  const Proceed proceed = [&] { return advance(0); };
  const Source packed = [&, read = source_of(blob)]() -> Result<std::string_view> {
    const std::string_view data = SBX_TRY(read());
    SBX_TRY(advance(data.size()));
    return data;
  };
  const auto apply = [&](const Source& tar) -> Status {
    Hasher hasher;
    std::uint64_t size = 0;
    const Source checked = [&]() -> Result<std::string_view> {
      const std::string_view data = SBX_TRY(tar());
      SBX_TRY(proceed());
      SBX_TRY(check_layer_size(size += data.size(), host.settings));
      SBX_TRY(check_expansion(expansion.packed, expansion.read += data.size()));
      if (!diff_id.empty()) hasher.add(data);
      return data;
    };
    SBX_TRY(apply_tar(host, checked, root, expansion, proceed));
    while (!SBX_TRY(checked()).empty()) {
    }
    const std::string found = hasher.finish();
    if (diff_id.empty() || found == diff_id) return {};
    return Error{Code::Corrupt, "its tar has the wrong digest, " + found +
                                    ", where the configuration's diff id is " + diff_id};
  };
  const Compression compression = compression_of(blob);
  if (compression == Compression::Xz || compression == Compression::Bzip2) {
    return Error{Code::Unsupported, "it is not a tar in gzip, zstd or plain"};
  }
  return compression == Compression::None ? apply(packed)
                                          : with_decompressed(compression, packed, apply);
}

}  // namespace sbx::image
