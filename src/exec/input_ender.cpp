#include "exec/input_ender.hpp"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>

namespace sbx::exec {
namespace {

constexpr double kFirstPause = 0.05;
constexpr double kLongestPause = 1;
// Outside line mode it is a key like any other, to which a program may give another meaning.
constexpr int kMostKeystrokes = 4;

// Only a poll of the command's side counts an end-of-file character as input.
bool has_read_all(int master) {
  const DelayForks delay;
  const Fd side(::ioctl(master, TIOCGPTPEER, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  return side && !wait_readable(side.get(), 0);
}

}  // namespace

void InputEnder::start() {
  running_ = true;
  pause_ = kFirstPause;
  keystrokes_ = 0;
  type();
}

void InputEnder::stop() {
  running_ = false;
  next_.stop();
}

void InputEnder::type() {
  termios modes{};
  if (::tcgetattr(terminal_.fd(), &modes) != 0) return stop();
  const bool by_line = (modes.c_lflag & ICANON) != 0;
  const cc_t key = modes.c_cc[VEOF];
  if (key == _POSIX_VDISABLE || (!by_line && keystrokes_ == kMostKeystrokes)) return rest();
  keystrokes_ = by_line ? 0 : keystrokes_ + 1;
  terminal_.write(std::string(1, static_cast<char>(key)), [this](const Status& taken) {
    if (taken && running_) rest();
  });
}

void InputEnder::rest() {
  next_.start(loop_, std::exchange(pause_, std::min(pause_ * 2, kLongestPause)),
              [this] { has_read_all(terminal_.fd()) ? type() : rest(); });
}

}  // namespace sbx::exec
