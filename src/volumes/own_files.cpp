#include "volumes/own_files.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"

namespace sbx::volumes {
namespace {

constexpr const char* kMachineId = "/run/machine-id";

// Unlike Debian's, it leaves PATH alone, so that a login shell keeps the tools.
constexpr const char* kProfile = R"(for script in /etc/profile.d/*.sh; do
  [ -r "$script" ] && . "$script"
done
unset script
if [ -n "${PS1-}" ] && [ -n "${BASH-}" ] && [ -r /etc/bash.bashrc ]; then . /etc/bash.bashrc; fi
)";

constexpr const char* kGitDefaults =
    "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n"
    "[init]\n\tdefaultBranch = main\n[safe]\n\tdirectory = *\n";

// The sections of git's configuration that say how to treat files. Others can hold a credential, or
// send git to another address.
constexpr std::array<std::string_view, 9> kGitSections{"filter", "diff", "merge", "pull", "push",
                                                       "rebase", "init", "user",  "color"};
constexpr std::array<std::string_view, 7> kGitCoreKeys{
    "autocrlf", "eol", "safecrlf", "filemode", "symlinks", "ignorecase", "quotepath"};

// For Java 9 and later.
constexpr const char* kJavaSecurity = R"(security.provider.1=SUN
security.provider.2=SunRsaSign
security.provider.3=SunEC
security.provider.4=SunJSSE
security.provider.5=SunJCE
security.provider.6=SunJGSS
security.provider.7=SunSASL
security.provider.8=XMLDSig
security.overridePropertiesFile=true
securerandom.source=file:/dev/random
securerandom.strongAlgorithms=NativePRNGBlocking:SUN
policy.expandProperties=true
policy.allowSystemProperty=true
policy.url.1=file:${java.home}/conf/security/java.policy
keystore.type=pkcs12
keystore.type.compat=true
ssl.KeyManagerFactory.algorithm=SunX509
ssl.TrustManagerFactory.algorithm=PKIX
crypto.policy=unlimited
jdk.certpath.disabledAlgorithms=MD2, MD5, RSA keySize < 1024, DSA keySize < 1024, EC keySize < 224
jdk.jar.disabledAlgorithms=MD2, MD5, RSA keySize < 1024, DSA keySize < 1024
jdk.tls.disabledAlgorithms=SSLv3, TLSv1, TLSv1.1, RC4, DES, 3DES_EDE_CBC, MD5withRSA, anon, NULL
)";

// What `openssl req` needs.
constexpr const char* kOpenSsl = R"([req]
default_bits = 2048
distinguished_name = subject
x509_extensions = v3_ca
[subject]
commonName = Common name
[v3_req]
basicConstraints = CA:FALSE
[v3_ca]
basicConstraints = critical, CA:TRUE
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid:always, issuer
)";

// Empty if there is no such file.
std::string text_in(const std::string& rootfs, const std::string& path) {
  const auto file = isolation::open_in_root(rootfs, path, O_RDONLY | O_NONBLOCK);
  auto text = file ? read_all(file->get(), 1 << 20) : file.error();
  return text ? text.take() : std::string();
}

// Adds the lines of a passwd or group file whose name and id are both new, less their passwords.
std::string with_accounts(std::string own, const std::string& more) {
  const auto name_of = [](std::string_view line) { return line.substr(0, line.find(':')); };
  const auto from_id = [](std::string_view line) {
    return line.substr(line.find(':', line.find(':') + 1) + 1);
  };
  const std::string first = own;
  const auto taken = split(first, '\n');
  for (const std::string_view line : split(more, '\n')) {
    const auto clashes = [&](std::string_view other) {
      return name_of(other) == name_of(line) || name_of(from_id(other)) == name_of(from_id(line));
    };
    if (std::ranges::count(line, ':') < 3 || std::ranges::any_of(taken, clashes)) continue;
    own.append(name_of(line)).append(":x:").append(from_id(line)).append("\n");
  }
  return own;
}

std::string harmless_git_settings(std::string_view config) {
  const auto word_at = [](std::string_view text) {
    return to_lower(text.substr(0, text.find_first_of(" \t.]=\"")));
  };
  config = without_bom(config);
  std::string kept;
  std::string section;
  bool keeping = false;
  bool continued = false;
  for (std::string_view line : split(config, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::string_view text = trim(line);
    if (!continued && text.starts_with('[')) {
      section = word_at(text.substr(1));
      keeping = std::ranges::count(kGitSections, section) != 0;
      if (section == "core") kept += "[core]\n";
    } else if (!continued && section == "core") {
      keeping = std::ranges::count(kGitCoreKeys, word_at(text)) != 0;
    }
    const bool comment = !continued && (text.starts_with('#') || text.starts_with(';'));
    if (keeping && !comment) kept.append(line).append("\n");
    continued = !comment && line.ends_with('\\');
  }
  return kept;
}

std::string git_config(const std::string& rootfs) {
  std::string config = kGitDefaults;
  if (isolation::has_program(rootfs, "git-lfs")) config += kLfsFilter;
  config += "[include]\n\tpath = " + std::string(kToolsGitConfig) + "\n";
  // The host's own is its administrator's.
  if (!rootfs.empty()) config += harmless_git_settings(text_in(rootfs, "/etc/gitconfig"));
  return config;
}

}  // namespace

std::vector<isolation::Entry> machine_files(std::uint32_t resolver) {
  std::array<char, INET_ADDRSTRLEN> address{};
  const in_addr inet{htonl(resolver)};
  ::inet_ntop(AF_INET, &inet, address.data(), address.size());
  const std::string hostname = isolation::kHostname;
  using enum isolation::Entry::Kind;
  return {
      {Link, "/etc/mtab", "/proc/self/mounts"},
      {File, "/etc/hostname", hostname + "\n"},
      {File, "/etc/hosts",
       "127.0.0.1 localhost\n127.0.0.1 " + hostname +
           "\n::1 localhost ip6-localhost ip6-loopback\n"},
      {File, "/etc/resolv.conf", "nameserver " + std::string(address.data()) + "\n"},
  };
}

std::vector<isolation::Entry> own_etc_files(const std::string& rootfs, std::uint32_t resolver) {
  const auto shell = isolation::find_shell(rootfs);
  // The accounts that programs expect. Of the host's, only those that every Debian system has.
  const auto accounts = [&](const std::string& name) {
    return text_in(rootfs,
                   rootfs.empty() ? "/usr/share/base-passwd/" + name + ".master" : "/etc/" + name);
  };

  using enum isolation::Entry::Kind;
  std::vector<isolation::Entry> files{
      {Directory, "/etc"},
      {Link, "/etc/machine-id", kMachineId},
      {File, "/etc/passwd",
       with_accounts("root:x:0:0:root:/root:/bin/sh\n"
                     "agent:x:1000:1000:agent:/home/agent:" +
                         (shell ? *shell : "/bin/sh") +
                         "\nnobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
                     accounts("passwd"))},
      {File, "/etc/group",
       with_accounts("root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n", accounts("group"))},
      {File, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
      {File, "/etc/gitconfig", git_config(rootfs)},
  };
  std::ranges::move(machine_files(resolver), std::back_inserter(files));
  if (rootfs.empty()) {
    files.push_back({File, "/etc/profile", kProfile});
    files.push_back({File, "/etc/shells", "/bin/sh\n/bin/bash\n/usr/bin/sh\n/usr/bin/bash\n"});
  }
  // pip reads both places, and the second gives way to the first.
  const bool has_pip_conf = !rootfs.empty() && !text_in(rootfs, "/etc/pip.conf").empty();
  if (has_pip_conf) files.push_back({Directory, "/etc/xdg/pip"});
  // Not `user = true`, which breaks every virtualenv: pip falls back to the home by itself.
  files.push_back({File, has_pip_conf ? "/etc/xdg/pip/pip.conf" : "/etc/pip.conf",
                   "[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n"});
  return files;
}

Result<isolation::Entry> new_machine_id() {
  return isolation::Entry{isolation::Entry::Kind::File, kMachineId, SBX_TRY(random_hex(16)) + "\n"};
}

std::optional<std::string> stand_in_for(const std::string& path) {
  const bool java_8 =
      path.find("/java-8") != std::string::npos || path.find("/java-1.8") != std::string::npos;
  if (path.ends_with("/java.security") && !java_8) return kJavaSecurity;
  if (path.ends_with("/openssl.cnf")) return kOpenSsl;
  return std::nullopt;
}

}  // namespace sbx::volumes
