#include "exec/input_ender.hpp"

#include <termios.h>
#include <unistd.h>

#include <algorithm>

namespace sbx::exec {
namespace {

constexpr double kFirstPause = 0.05;
constexpr double kLongestPause = 1;
// Outside line mode it is a key like any other, to which a program may give another meaning.
constexpr int kMostKeystrokes = 4;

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
  // Only once the terminal has taken it, so that they cannot pile up here.
  terminal_.write(std::string(1, static_cast<char>(key)), [this](const Status& taken) {
    if (taken && running_) rest();
  });
}

void InputEnder::rest() {
  next_.start(loop_, std::exchange(pause_, std::min(pause_ * 2, kLongestPause)),
              [this] { type(); });
}

}  // namespace sbx::exec
