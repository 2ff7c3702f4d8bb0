// The /etc of every sandbox that runs on the host's system directories.
#pragma once

#include <mutex>
#include <string>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

// It holds a thousand entries or more, so they wait in a file, which the launcher reads only when
// it has changed. For any thread.
class SharedEtc {
 public:
  // `file` is in a private directory. `resolver` is the address of each sandbox's name server.
  SharedEtc(std::string file, std::uint32_t resolver)
      : file_(std::move(file)), resolver_(resolver) {}

  // What stands for all of it in a recipe.
  [[nodiscard]] isolation::Entry entry() const {
    return {isolation::Entry::Kind::Stored, "/etc", file_};
  }
  // Before each sandbox is made: reads the host's /etc again if that has changed. Blocks.
  Status refresh();
  // As of the last refresh. Blocks.
  [[nodiscard]] Result<std::vector<isolation::Entry>> entries() const;

 private:
  const std::string file_;
  const std::uint32_t resolver_;
  std::mutex mutex_;
  std::string version_;
};

}  // namespace sbx::volumes
