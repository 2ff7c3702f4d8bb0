#include "base/descriptor_room.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <string>
#include <vector>

namespace sbx {
namespace {

// Descriptors are given out from the bottom up, so the highest are nearly always all unused, which
// one call can tell.
bool highest_are_free(int limit, int wanted) {
  std::vector<pollfd> probes(static_cast<std::size_t>(wanted));
  for (pollfd& probe : probes) probe.fd = --limit;
  return ::poll(probes.data(), probes.size(), 0) == wanted &&
         std::ranges::all_of(probes, [](const pollfd& probe) { return probe.revents == POLLNVAL; });
}

bool enough_are_free(int limit, int wanted) {
  for (int fd = limit - 1; fd >= 0 && wanted > 0; --fd) {
    if (::fcntl(fd, F_GETFD) < 0) --wanted;
  }
  return wanted == 0;
}

}  // namespace

std::size_t descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(limit.rlim_cur, INT_MAX);
}

Status admit_descriptors(Demand demand, const char* what) {
  const int limit = static_cast<int>(descriptor_limit());
  const int wanted = std::min(limit / 16, 128) * static_cast<int>(demand);
  if (highest_are_free(limit, wanted) || enough_are_free(limit, wanted)) return {};
  return Error{Code::System,
               std::string("no room for ") + what + ": the process has nearly all of its " +
                   std::to_string(limit) +
                   " descriptors open. Close some sandboxes or sessions, or raise the limit with "
                   "`ulimit -n`",
               EMFILE, "admit"};
}

}  // namespace sbx
