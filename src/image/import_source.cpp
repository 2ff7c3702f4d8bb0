#include "image/import_source.hpp"

#include <linux/openat2.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "image/unpack.hpp"

namespace sbx::image {
namespace {

// An archive with more is a root, whose entries need no index.
constexpr std::size_t kMostMembers = 20'000;
constexpr int kMostLinks = 8;

std::string normal_path(const std::string& path) {
  return std::filesystem::path("/" + path).lexically_normal().relative_path();
}

Result<Fd> decompressed(const Host& host, Draft& draft, int packed, std::uint64_t size) {
  Fd plain = SBX_TRY(draft.temporary_file());
  SpaceGuard space(host);
  std::uint64_t written = 0;
  draft.meter().expect(size);
  const Source source = [&, read = source_of(packed)]() -> Result<std::string_view> {
    const std::string_view data = SBX_TRY(read());
    SBX_TRY(draft.meter().advance(data.size()));
    return data;
  };
  SBX_TRY(decompress(compression_of(packed), source, [&](std::string_view data) -> Status {
    SBX_TRY(draft.meter().proceed());
    SBX_TRY(check_expansion(size, written += data.size()));
    SBX_TRY(space.take(data.size()));
    return write_all(plain.get(), data);
  }));
  SBX_TRY(check(::lseek(plain.get(), 0, SEEK_SET), "seek"));
  return plain;
}

// Links resolve as if the folder were the root.
Result<Fd> open_within(int folder, const std::string& path) {
  // The kernel gives up on a link with ".." if anything on the host is renamed meanwhile.
  for (int tries = 0;; ++tries) {
    auto file = open_resolving(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT);
    if (file || file.error().number != EAGAIN || tries == 1000) return file;
  }
}

}  // namespace

Status Slice::copy_to(const Sink& sink) const {
  std::string buffer(std::min<std::uint64_t>(size, 256 << 10), '\0');
  for (std::uint64_t done = 0; done < size;) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(file.get(), buffer.data(), std::min<std::uint64_t>(buffer.size(), size - done),
                static_cast<off_t>(offset + done)));
    SBX_TRY(check(got, "read"));
    if (got == 0) return store::corrupt("the file is cut short");
    SBX_TRY(sink({buffer.data(), static_cast<std::size_t>(got)}));
    done += static_cast<std::uint64_t>(got);
  }
  return {};
}

Result<ImportSource> ImportSource::open(const Host& host, Draft& draft, const std::string& path) {
  ImportSource source;
  source.fd_ = SBX_TRY(open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  const struct stat status = SBX_TRY(stat_of(source.fd_.get()));
  source.folder_ = S_ISDIR(status.st_mode);
  if (source.folder_) return source;
  if (!S_ISREG(status.st_mode)) return invalid("it is neither a regular file nor a folder");
  if (status.st_size == 0) return invalid("the file is empty");
  draft.set_archive_size(static_cast<std::uint64_t>(status.st_size));
  if (compression_of(source.fd_.get()) != Compression::None) {
    source.fd_ = SBX_TRY(
        decompressed(host, draft, source.fd_.get(), static_cast<std::uint64_t>(status.st_size)));
  }
  SBX_TRY(source.index(draft.proceed()));
  return source;
}

Status ImportSource::index(const Proceed& proceed) {
  const int fd = fd_.get();
  const off_t end = SBX_TRY(stat_of(fd)).st_size;
  const auto skip = [&](std::int64_t wanted) -> std::int64_t {
    const off_t step = std::clamp<off_t>(end - ::lseek(fd, 0, SEEK_CUR), 0, wanted);
    return ::lseek(fd, step, SEEK_CUR) < 0 ? 0 : step;
  };
  const auto tar = SBX_TRY(TarReader::open(source_of(fd, 4096), skip));
  for (std::size_t count = 0; count < kMostMembers; ++count) {
    SBX_TRY(proceed());
    const auto entry = SBX_TRY(tar->next());
    if (!entry) break;
    newest_ = std::max(newest_, static_cast<double>(entry->mtime.tv_sec));
    // No member of an image's archive has a longer name, and long ones would cost memory.
    if (entry->path.size() + entry->target.size() > 1024) continue;
    const std::string path = normal_path(entry->path);
    if (entry->type == TarEntry::Type::File) {
      members_[path] = {tar->position(), entry->size};
    } else if (entry->type == TarEntry::Type::HardLink) {
      members_[path] = {.link = normal_path(entry->target)};
    } else if (entry->type == TarEntry::Type::Symlink) {
      members_[path] = {.link = normal_path(path + "/../" + entry->target)};
    }
  }
  return {};
}

Result<Slice> ImportSource::find(const std::string& path) const {
  const Error missing{Code::NotFound, "it has no file " + quote(path)};
  if (folder_) {
    auto file = open_within(fd_.get(), normal_path(path));
    if (!file) return file.error().number == ENOENT ? missing : file.error();
    const struct stat status = SBX_TRY(stat_of(file->get()));
    if (!S_ISREG(status.st_mode)) return missing;
    return Slice{file.take(), 0, static_cast<std::uint64_t>(status.st_size)};
  }
  auto found = members_.find(normal_path(path));
  for (int links = 0; links < kMostLinks && found != members_.end(); ++links) {
    const Member& member = found->second;
    if (member.link.empty())
      return Slice{SBX_TRY(duplicate(fd_.get())), member.offset, member.size};
    found = members_.find(member.link);
  }
  return missing;
}

Result<std::string> ImportSource::read(const std::string& path, std::uint64_t most) const {
  Slice slice = SBX_TRY(find(path));
  slice.size = std::min(slice.size, most + 1);
  std::string bytes;
  SBX_TRY(slice.copy_to([&](std::string_view data) {
    bytes += data;
    return Status();
  }));
  return bytes;
}

Result<Slice> ImportSource::whole() const {
  const auto size = static_cast<std::uint64_t>(SBX_TRY(stat_of(fd_.get())).st_size);
  std::string last(kTarBlock, '?');
  if (::pread(fd_.get(), last.data(), kTarBlock, static_cast<off_t>(size - kTarBlock)) < 0 ||
      last != std::string(kTarBlock, '\0') || size % kTarBlock != 0) {
    return store::corrupt("the tar archive is cut short");
  }
  return Slice{SBX_TRY(duplicate(fd_.get())), 0, size};
}

}  // namespace sbx::image
