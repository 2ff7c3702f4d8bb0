// A real `bash -c` that is started before its script is known.
//
// Its script is a blank, and its start-up file makes it wait at a gate, once all its slow work is
// done. Bash reads a script from where the kernel put its arguments, so the keeper writes the real
// one over the blank, and opens the gate. Nothing is quoted or passed to `eval`, and so messages,
// line numbers, traps and the exec of a last command are all bash's own.
#pragma once

#include <memory>

#include "helper/helper.hpp"

namespace sbx::helper {

class GatedShell {
 public:
  static Result<std::unique_ptr<GatedShell>> start(wire::Start request, std::vector<Fd> given,
                                                   int null);
  GatedShell() = default;
  GatedShell(const GatedShell&) = delete;
  GatedShell& operator=(const GatedShell&) = delete;
  // Ends it and reaps it, unless it was resumed.
  ~GatedShell();

  // Readable once it has reached the gate, or ended; then call `arrive`. -1 after that.
  [[nodiscard]] int awaited() const { return memory_ ? -1 : gate_.get(); }
  Status arrive();
  // Gives it the script, and gives up its pid to the caller. 0, with nothing run, unless it is what
  // `request` would start now.
  pid_t resume(const wire::Start& request);
  // From here on it runs nothing.
  void kill() const;
  // For each child that the keeper reaps.
  void note_reaped(pid_t pid) { pid_ = pid == pid_ ? 0 : pid_; }

 private:
  // Where a path leads.
  struct Place {
    std::string path;
    dev_t device = 0;
    ino_t inode = 0;
    bool operator==(const Place&) const = default;
  };
  static Result<Place> find(const std::string& directory);
  Status open_gate(const wire::Start& request);
  [[nodiscard]] Status write_memory(std::string_view bytes, std::uint64_t address) const;

  wire::Start started_;
  Place directory_;
  pid_t pid_ = 0;
  Fd gate_;
  Fd file_;  // the start-up file, and then the script
  Fd memory_;
  std::uint64_t script_address_ = 0;
};

}  // namespace sbx::helper
