// What the image store borrows from the runtime.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/ids.hpp"
#include "image/settings.hpp"

namespace sbx::image {

// Fails once the work should stop.
using Proceed = std::function<Status()>;

struct Host {
  std::string state;    // the state directory
  std::string scratch;  // in it, and swept after a kill
  std::uint64_t disk_floor = 0;
  std::function<void()> drop_caches;  // if set, frees disk that nothing is using
  Settings settings;

  std::string proxy;                         // "host:port", or empty
  std::string proxy_credentials;             // "user:password", or empty
  std::map<std::string, std::string> hosts;  // addresses by name, IPv6 ones in brackets
  std::string ca_file;

  // These four are link::Launcher's.
  IdMap ids;
  std::string flavour;
  std::function<Status(const std::function<Status()>& work)> as_owner;
  std::function<Result<Fd>(const std::vector<std::string>& lowers, const std::string& writable)>
      mount_layers;
  // The output of a program on the host's PATH.
  std::function<Result<std::string>(const std::vector<std::string>& argv, const std::string& input,
                                    const Proceed& proceed)>
      run_program;

  // Fails unless that many more bytes leave the state directory's disk above `disk_floor`, with
  // the caches dropped if need be.
  Status check_space(std::uint64_t bytes) const;
};

// Counts what a writer is about to write, and asks the disk only every few MiB.
class SpaceGuard {
 public:
  explicit SpaceGuard(const Host& host) : host_(&host) {}
  Status take(std::uint64_t bytes);

 private:
  const Host* host_;
  std::uint64_t granted_ = 0;
};

// Sleeps, unless the work should stop first.
Status pause_for(double seconds, const Proceed& proceed);

}  // namespace sbx::image
