// Appending to the audit log's files. For one thread at a time.
#pragma once

#include "control/audit/format.hpp"

namespace sbx::control {

class Chain {
 public:
  Chain(std::string directory, std::optional<std::uint64_t> max_size)
      : directory_(std::move(directory)), max_size_(max_size) {}

  // `batch` has a line of members for each event. It loses those that are on disk, even when a
  // later one fails.
  Status append(std::string_view& batch);
  [[nodiscard]] const Link& written() const { return written_; }

 private:
  struct OpenLog {
    Fd fd;
    std::uint64_t size = 0;
    bool torn = false;  // it does not end with a newline
  };

  static Result<OpenLog> open_log(int directory, std::uint64_t first);
  static Status resume(OpenLog& log, Link& last);
  Status fill(OpenLog& log, std::string_view& batch, Link& last) const;
  Status prune(int directory, std::vector<std::uint64_t>& logs, HeadFile& file, Head& head) const;
  [[nodiscard]] std::uint64_t file_size() const;

  const std::string directory_;
  const std::optional<std::uint64_t> max_size_;
  Link written_;  // by this runtime, which remembers it if the files are removed
};

}  // namespace sbx::control
