#include "exec/backlog.hpp"

#include <algorithm>

namespace sbx::exec {

void Backlog::append(loop::Stream stream, std::string_view data) {
  constexpr std::size_t kLargestPiece = 262144;
  bytes_ += data;
  if (pieces_.empty() || pieces_.back().stream != stream ||
      pieces_.back().size + data.size() > kLargestPiece) {
    pieces_.push_back({stream, 0});
  }
  pieces_.back().size += static_cast<std::uint32_t>(data.size());
}

void Backlog::consume(std::size_t size) {
  start_ += size;
  while (size > 0) {
    const auto taken =
        static_cast<std::uint32_t>(std::min<std::size_t>(size, pieces_.front().size));
    size -= taken;
    pieces_.front().size -= taken;
    if (pieces_.front().size == 0) pieces_.pop_front();
  }
  // Only once half is spent, so that each byte moves once on average.
  if (start_ > bytes_.size() / 2) bytes_.erase(0, std::exchange(start_, 0));
}

void Backlog::trim(std::uint64_t limit) {
  if (bytes().size() <= limit) return;
  skipped_ += bytes().size() - limit;
  consume(bytes().size() - limit);
}

loop::Event Backlog::take(std::size_t size) {
  loop::Event event{.data = std::string(bytes().substr(0, size)),
                    .skipped = std::exchange(skipped_, 0)};
  consume(size);
  return event;
}

loop::Event Backlog::take_piece() {
  const Piece piece = pieces_.front();
  loop::Event event = take(piece.size);
  event.stream = piece.stream;
  return event;
}

}  // namespace sbx::exec
