// An index of one file of the audit log, by which a reader passes over what it does not want.
//
// The log is not in the order of its times: each process writes its own batches, and a clock may
// step back. So the index divides the file into blocks, and holds the latest time in each. It is
// only a cache. Whoever finds it missing, short or wrong makes it anew, and needs no lock for that.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx::control {

// Of some events. The default is for those of which nothing is known.
struct Newest {
  std::uint64_t seq = UINT64_MAX;
  std::uint64_t milliseconds = UINT64_MAX;  // since the epoch, rounded up

  // Whether one of them may be an answer to this query.
  [[nodiscard]] bool may_pass(std::uint64_t after, std::optional<double> since) const;
};
// Reads only the start of the line.
Newest glance_at(std::string_view line);

// Whole lines, from the end of the block before.
struct Block {
  std::uint64_t end = 0;
  Newest newest = {};
  std::string mark = {};  // its last bytes in hex, which are part of the chain's hash
};

struct LogFile {
  int fd;
  std::uint64_t first;  // as in its name
  std::uint64_t size;   // that its writers had finished with
  bool is_last;         // and so may grow

  [[nodiscard]] Result<std::string> read(std::uint64_t from, std::uint64_t to) const;
};

// Blocks that cover the whole file. Stores the new ones, if it can.
Result<std::vector<Block>> index_log(int directory, const LogFile& log);
// For the files that begin before the event `first`.
void remove_indexes(int directory, std::uint64_t first);

}  // namespace sbx::control
