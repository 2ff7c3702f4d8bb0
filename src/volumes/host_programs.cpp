#include "volumes/host_programs.hpp"

#include <sys/mman.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "link/spawn.hpp"

namespace sbx::volumes {

std::string find_program(std::string_view directories, const std::string& name) {
  for (const std::string_view directory : split(directories, ':')) {
    std::string path = std::string(directory) + "/" + name;
    struct stat status{};
    const bool runs = ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                      ::access(path.c_str(), X_OK) == 0;
    if (path.starts_with('/') && runs) return path;
  }
  return {};
}

Result<std::string> output_of_program(const std::vector<std::string>& argv,
                                      std::vector<std::string> more_env) {
  for (char** entry = environ; *entry != nullptr; ++entry) more_env.emplace_back(*entry);
  const Fd output =
      SBX_TRY(own([&] { return ::memfd_create("output", MFD_CLOEXEC); }, "memfd_create"));
  const Fd process =
      SBX_TRY(link::spawn_program(argv[0], argv, std::move(more_env), {-1, output.get(), -1}));
  link::reap_program(process.get(), 20);
  SBX_TRY(check(::lseek(output.get(), 0, SEEK_SET), "seek"));
  return read_all(output.get());
}

}  // namespace sbx::volumes
