// A spawned command's unread output: both streams, in the order that they came.
#pragma once

#include <deque>
#include <string>

#include "loop/operation.hpp"

namespace sbx::exec {

class Backlog {
 public:
  void append(loop::Stream stream, std::string_view data);
  // Drops the oldest bytes beyond `limit`. The next piece taken counts them.
  void trim(std::uint64_t limit);
  // The next piece of one stream. There must be one.
  loop::Event take_piece();
  // The first `size` bytes, of whichever streams.
  loop::Event take(std::size_t size);
  void clear() {
    *this = {};
    bytes_.shrink_to_fit();
  }

  [[nodiscard]] std::string_view bytes() const { return std::string_view(bytes_).substr(start_); }

 private:
  struct Piece {
    loop::Stream stream;
    std::uint32_t size;
  };
  void consume(std::size_t size);

  std::string bytes_;
  std::size_t start_ = 0;
  std::deque<Piece> pieces_;
  std::uint64_t skipped_ = 0;
};

}  // namespace sbx::exec
