#include "instance/trust.hpp"

#include "base/certificates.hpp"
#include "base/text.hpp"
#include "instance/sandbox.hpp"
#include "isolation/root.hpp"

namespace sbx::instance {
namespace {

// In an image, for what a mount of the caller's keeps from its usual place.
constexpr const char* kSpareTrustDirectory = "/var/lib/statesandbox";

exec::Environment variables_for(const std::string& bundle, const std::string& authority) {
  exec::Environment variables{{"NODE_EXTRA_CA_CERTS", authority}, {"DENO_CERT", authority}};
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                           "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"})
    variables[name] = bundle;
  return variables;
}

struct FoundBundle {
  TrustStore store;
  std::string path;  // with no link in it
  std::string roots;
};

// A root that has none gets the host's, since the variables replace a program's own.
FoundBundle find_bundle(const std::function<Result<Fd>(const char*)>& open) {
  for (const TrustStore& store : kTrustStores) {
    const auto file = open(store.bundle);
    auto path = file ? files::Files::real_path(file->get()) : file.error();
    auto roots = path ? read_all(file->get(), kLargestBundle) : path.error();
    if (roots && roots->size() < kLargestBundle) return {store, path.take(), roots.take()};
  }
  return {kDebianTrustStore, kDebianTrustStore.bundle, system_roots()};
}

std::string with_root(std::string roots, const std::string& certificate) {
  if (!roots.empty() && !roots.ends_with('\n')) roots += '\n';
  return roots + certificate;
}

// The root is read-only, so both files are mounted from the scratch directory.
Result<exec::Environment> mount_authority(Sandbox& sandbox, const std::string& certificate) {
  const std::string& rootfs = sandbox.pool().root.settings.rootfs;
  const FoundBundle found = find_bundle([&](const char* path) {
    return isolation::open_in_root(rootfs, path, O_RDONLY | O_NONBLOCK);
  });
  const std::string directory = sandbox.volumes().scratch() + "/trust";
  const std::string bundle = "/bundle.pem";
  const std::string authority = "/authority.pem";
  SBX_TRY(make_directories(AT_FDCWD, directory));
  SBX_TRY(write_file(AT_FDCWD, directory + bundle, with_root(found.roots, certificate)));
  SBX_TRY(write_file(AT_FDCWD, directory + authority, certificate));
  // Whatever the umask.
  for (const std::string& path : {directory, directory + bundle, directory + authority})
    SBX_TRY(check(::chmod(path.c_str(), path == directory ? 0755 : 0644), "chmod", path));

  const auto mount = [&](const std::string& source, const std::string& target) {
    return sandbox.services().launcher->attach(
        sandbox.daemon()->pidfd(),
        {.mounts = {{isolation::Mount::Kind::Private, source, target}}, .live = true});
  };
  SBX_TRY(mount(directory, isolation::kTrustDirectory));
  const std::string usual = found.path.substr(found.path.starts_with(rootfs) ? rootfs.size() : 0);
  if (!volumes::is_covered(sandbox.volumes().mounts(), usual)) {
    // EROFS: the sandbox has no such file.
    const Status covered = mount(directory + bundle, usual);
    if (!covered && covered.error().number != EROFS) return covered.error();
  }
  return variables_for(isolation::kTrustDirectory + bundle, isolation::kTrustDirectory + authority);
}

// Whole or not at all, and not at all if it is so already.
Status replace_file(files::Files& files, const std::string& path, const std::string& text) {
  if (const auto now = files.read(path, 0, text.size() + 1); now && *now == text) return {};
  const std::string draft = path + ".sbx-" + SBX_TRY(random_hex(8));
  Status written = files.write(draft, text, 0644);
  if (written) written = files.rename(draft, path);
  if (!written) files.discard(draft);
  return written;
}

// As an administrator would. A mount on the bundle would make update-ca-certificates fail.
Result<exec::Environment> write_authority(Sandbox& sandbox, const std::string& certificate) {
  files::Files files = sandbox.files("0");
  FoundBundle found = find_bundle(
      [&](const char* path) { return files.open({wire::OpenFile::Purpose::Read, path}); });
  const auto place = [&](const std::string& usual, const char* name) -> Result<std::string> {
    for (std::string path : {usual, kSpareTrustDirectory + std::string(name)}) {
      if (!volumes::is_covered(sandbox.volumes().mounts(), path)) return path;
    }
    return invalid("mounts cover both " + quote(usual) + " and " + kSpareTrustDirectory);
  };
  const char* const name = "/statesandbox.crt";
  const std::string authority = SBX_TRY(place(found.store.anchors + std::string(name), name));
  const std::string bundle = SBX_TRY(place(found.path, "/ca-bundle.crt"));
  // That of the sandbox whose checkpoint or image this is.
  if (const auto earlier = files.read(authority, 0, 4096); earlier && !earlier->empty()) {
    if (const std::size_t at = found.roots.find(*earlier); at != std::string::npos)
      found.roots.erase(at, earlier->size());
  }
  SBX_TRY(replace_file(files, bundle, with_root(found.roots, certificate)));
  SBX_TRY(replace_file(files, authority, certificate));
  sandbox.limiter().notice_change();
  return variables_for(bundle, authority);
}

}  // namespace

Result<exec::Environment> install_authority(Sandbox& sandbox, const std::string& certificate) {
  auto variables = sandbox.volumes().image() != nullptr ? write_authority(sandbox, certificate)
                                                        : mount_authority(sandbox, certificate);
  return variables ? std::move(variables)
                   : variables.error().within("add the secrets' certificate");
}

}  // namespace sbx::instance
