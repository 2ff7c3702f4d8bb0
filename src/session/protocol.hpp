// What the host and a session's driver say to each other.
//
// A driver is the program in drivers/ that runs inside a shell or an interpreter. It has a stream
// socket to the host, the channel. Neither bash nor Node can receive a descriptor, so a step's
// pipes sit in a second process, the holder, and the driver opens them as /proc/HOLDER/fd/N.
//
// The host sends one short request for each step, and writes the code to its pipe. An
// interpreter's first code is preceded by the directory and the variables to take on, each ended
// by NUL, and one more NUL.
//
// The driver answers in frames: a letter, text, and NUL. A NUL in the text is written C0 80.
// A NUL goes before the first frame, to end whatever the program printed as it started.
// Sandboxed code can forge any frame, which lets it lie only about itself.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx::session {

enum class Kind : std::uint8_t { Shell, Python, JavaScript };

Result<Kind> parse_kind(std::string_view name);
const char* name_of(Kind kind);

// The holder's descriptors.
enum Slot : std::uint8_t { kCodeSlot = 3, kInputSlot, kOutSlot, kErrSlot };

struct Frame {
  enum class Type : char {
    Ready = 'R',    // at first, and after each step: the sandbox's newest pid
    Failed = 'F',   // why it cannot become ready
    Started = 'S',  // from here on the step can be interrupted
    Lost = 'L',     // the holder has gone, and the step did not run after all
    Done = 'D',     // the status
    // A shell, before each Done, and as it exits in a step:
    Directory = 'C',
    Exports = 'E',  // as `declare -px` prints them
    // A cell:
    Value = 'V',
    ErrorName = 'N',
    ErrorMessage = 'M',
    Traceback = 'T',
    Output = 'O',      // begins the next of the outputs
    TextForm = 'P',    // of that output: a MIME type, a newline, and text
    BinaryForm = 'B',  // the same, in base64
  };
  Type type = Type::Ready;
  std::string text;
  bool cut = false;  // the text was longer than the limit
};

class FrameReader {
 public:
  // Of one frame's text.
  void set_limit(std::uint64_t limit) { limit_ = limit; }
  // The frames that `bytes` completes.
  std::vector<Frame> feed(std::string_view bytes);

 private:
  std::uint64_t limit_ = 4096;
  bool open_ = false;
  Frame frame_;
};

// A driver starts with the channel as its descriptors 0 to 3, and its source as 4. Python's source
// is several files, with form feeds between them: see drivers/bundle.cmake.
std::string_view driver_source(Kind kind);
std::vector<std::string> driver_argv(Kind kind, const std::string& bash,
                                     const std::vector<std::string>& preload);
inline constexpr std::string_view kShellGreeting = "\\builtin . /proc/self/fd/4\n";

struct StepRequest {
  // What a driver does to its soft limit on the size of files, if it is able to.
  enum class Disk : char { Unchanged = '-', Full = 'F', Freed = 'R' };

  std::int32_t holder = 0;
  bool has_input = false;
  bool merge_stderr = false;
  bool jobs_killed = false;  // since the last step: the shell is not to report them in this one
  bool first = false;  // of this driver; an interpreter's code is preceded by the surroundings
  Disk disk = Disk::Unchanged;
};
std::string encode_request(Kind kind, const StepRequest& request);

// The variables in an Exports frame that another process should inherit.
std::map<std::string, std::string> parse_exports(std::string_view text);

}  // namespace sbx::session
