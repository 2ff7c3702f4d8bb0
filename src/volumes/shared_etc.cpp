#include "volumes/shared_etc.hpp"

#include <cstdio>

#include "base/fd.hpp"
#include "volumes/host_etc.hpp"
#include "volumes/own_files.hpp"
#include "wire/codec.hpp"

namespace sbx::volumes {

Status SharedEtc::refresh() {
  std::string version = host_etc_version();
  const std::lock_guard lock(mutex_);
  if (version == version_) return {};
  std::vector<isolation::Entry> entries = own_etc_files({}, resolver_);
  auto host = read_host_etc(entries);
  if (!host) return host.error().within("read the host's /etc");
  std::ranges::move(host->entries, std::back_inserter(entries));
  // The launcher may be reading the last one.
  const std::string draft = file_ + ".new";
  SBX_TRY(write_file(AT_FDCWD, draft, wire::encode(entries)));
  SBX_TRY(check(::rename(draft.c_str(), file_.c_str()), "rename", draft));
  version_ = std::move(version);
  return {};
}

Result<std::vector<isolation::Entry>> SharedEtc::entries() const {
  auto entries = wire::decode<std::vector<isolation::Entry>>(SBX_TRY(read_file(AT_FDCWD, file_)));
  if (!entries) return system_error("read", file_, EPROTO);
  return std::move(*entries);
}

}  // namespace sbx::volumes
