// The destinations lately refused to one sandbox, for the results of its commands. Thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "net/settings.hpp"
#include "net/sockets.hpp"

namespace sbx::net {

// A connection to a port that is not allowed finds no listener, and the kernel refuses it unseen.
// This raw socket gets the kernel's refusals from the range, and no other packet.
Result<Fd> make_reset_tap(const SocketMaker& inside, const Range& range);

class Denials {
 public:
  static constexpr std::size_t kMostKept = 100;

  void add(const std::string& destination);
  // A point in time, to give to `since`.
  std::uint64_t mark();
  // Each destination once, in the order of their last refusals.
  std::vector<std::string> since(std::uint64_t mark);

  // The kernel tells a client before the loop hears of it, so `mark` and `since` read the tap too.
  // The caller keeps `tap` open until it has set another, or -1.
  void set_tap(int tap);
  void set_name(std::uint32_t address, const std::optional<std::string>& name);
  // What has been read from the tap, by anyone, and not yet taken.
  std::vector<std::string> take_tapped();

 private:
  void add_locked(const std::string& destination);
  void read_tap();

  std::mutex mutex_;
  std::uint64_t clock_ = 0;
  std::vector<std::pair<std::uint64_t, std::string>> kept_;  // oldest first
  int tap_ = -1;
  std::map<std::uint32_t, std::string> names_;
  std::vector<std::string> tapped_;
};

}  // namespace sbx::net
