// The end of input on a terminal, which cannot be closed as a pipe can.
#pragma once

#include "exec/streams.hpp"

namespace sbx::exec {

// Types the end-of-file character, and again whenever the last one has been read. Once is not
// enough: in mid-line it only sends the line, and the kernel turns an unread one into a NUL when a
// line editor leaves line mode, and into plain data when it returns.
class InputEnder {
 public:
  InputEnder(loop::Loop& loop, Outlet& terminal) : loop_(loop), terminal_(terminal) {}

  // After what has been written so far.
  void start();
  void stop();

 private:
  void type();
  void rest();

  loop::Loop& loop_;
  Outlet& terminal_;
  loop::Timer next_;
  bool running_ = false;
  double pause_ = 0;
  int keystrokes_ = 0;  // since the terminal was last seen in line mode
};

}  // namespace sbx::exec
