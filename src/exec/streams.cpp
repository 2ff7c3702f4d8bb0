#include "exec/streams.hpp"

#include <poll.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/thread.hpp"

namespace sbx::exec {
namespace {

constexpr std::size_t kDefaultPipe = 65536;
constexpr std::size_t kWidePipe = loop::Loop::kBufferSize;
constexpr std::size_t kBatch = 196608;
// The most that a pipe holds, by the kernel's default ceiling; a terminal holds less.
constexpr std::size_t kWidestPipe = 1 << 20;

Error reader_gone() { return system_error("write to", "the command's input", EPIPE); }

}  // namespace

Status Inlet::open(loop::Loop& loop, Fd fd, Sink sink) {
  loop_ = &loop;
  fd_ = std::move(fd);
  sink_ = std::move(sink);
  watch_ = SBX_TRY(loop::Watch::open(loop, fd_.get(), loop::Watch::kRead, [this](int) {
    if (read_once() < kDefaultPipe / 16 || sink_) return;
    pause(true);
    rest_.start(*loop_, 0.002, [this] { pause(false); });
  }));
  return {};
}

std::size_t Inlet::read_once() {
  if (!fd_) return 0;
  const std::span<char> buffer = loop_->buffer();
  const ssize_t size = ::read(fd_.get(), buffer.data(), buffer.size());
  if (size <= 0) {
    // A terminal ends with EIO.
    if (size == 0 || errno != EAGAIN) close();
    return 0;
  }
  const auto got = static_cast<std::size_t>(size);
  // A writer with much to say goes faster with a wider pipe.
  const std::uint64_t before = std::exchange(total_, total_ + got);
  if (before < kWidePipe && total_ >= kWidePipe) ::fcntl(fd_.get(), F_SETPIPE_SZ, kWidePipe);
  if (sink_) sink_({buffer.data(), got});
  return got;
}

void Inlet::drain() {
  if (read_once() == 0) return;
  const int capacity = ::fcntl(fd_.get(), F_GETPIPE_SZ);
  const std::size_t most = capacity > 0 ? static_cast<std::size_t>(capacity) : kWidestPipe;
  for (std::size_t total = 0, got = 1; got > 0 && total < most; total += got) got = read_once();
}

void Inlet::discard() {
  sink_ = nullptr;
  pause(false);
}

void Inlet::deliver(Sink sink) {
  sink_ = std::move(sink);
  rest_.stop();
  pause(false);
}

void Inlet::close() {
  rest_.stop();
  watch_.reset();
  fd_.reset();
}

void Outlet::open(loop::Loop& loop, Fd fd) {
  loop_ = &loop;
  fd_ = std::move(fd);
  (void)set_nonblocking(fd_.get());
}

void Outlet::write(std::string data, Done done) {
  if (!fd_ || finishing_) return done ? done(reader_gone()) : void();
  pending_.push_back({std::move(data), std::move(done)});
  if (pending_.size() == 1) flush();
}

void Outlet::finish() {
  finishing_ = true;
  if (pending_.empty()) close();
}

void Outlet::close() {
  watch_.reset();
  fd_.reset();
  for (const Pending& pending : std::exchange(pending_, {})) {
    if (pending.done) pending.done(reader_gone());
  }
}

void Outlet::flush() {
  while (!pending_.empty()) {
    const std::string_view rest = std::string_view(pending_.front().data).substr(written_);
    const ssize_t size =
        rest.empty() ? 0 : ::write(fd_.get(), rest.data(), std::min(rest.size(), kWidestPipe));
    if (size < 0 && errno != EAGAIN) {
      if (errno == EPIPE) forget_broken_pipe();
      return close();
    }
    written_ += static_cast<std::size_t>(std::max<ssize_t>(size, 0));
    if (written_ < pending_.front().data.size()) break;
    written_ = 0;
    const Done done = std::move(pending_.front().done);
    pending_.pop_front();
    if (done) done({});
  }
  if (pending_.empty()) return finishing_ ? close() : watch_.reset();
  if (watch_) return;
  auto watch = loop::Watch::open(*loop_, fd_.get(), loop::Watch::kWrite, [this](int) {
    // A terminal that nobody holds is always ready, and takes nothing.
    pollfd state{fd_.get(), 0, 0};
    ::poll(&state, 1, 0) > 0 ? close() : flush();
  });
  if (!watch) return close();
  watch_ = watch.take();
}

void OutputBuffer::append(std::string_view data) {
  total_ += data.size();
  const std::uint64_t tail_size = limit_ / 2;
  const auto fill = [&](std::string& part, std::uint64_t size) {
    const std::size_t taken = std::min<std::uint64_t>(data.size(), size - part.size());
    part.append(data.substr(0, taken));
    data.remove_prefix(taken);
  };
  fill(head_, limit_ - tail_size);
  fill(tail_, tail_size);
  if (data.size() > tail_size) data.remove_prefix(data.size() - tail_size);
  while (!data.empty()) {
    const std::size_t copied = data.copy(tail_.data() + oldest_, tail_.size() - oldest_);
    data.remove_prefix(copied);
    oldest_ = (oldest_ + copied) % tail_.size();
  }
}

loop::Output OutputBuffer::take() {
  loop::Output output{.total = total_, .head = head_.size()};
  output.data = std::move(head_);
  output.data.append(tail_, oldest_).append(tail_, 0, oldest_);
  std::string().swap(tail_);
  *this = OutputBuffer(limit_);
  return output;
}

Result<std::shared_ptr<Capture>> Capture::open(loop::Loop& loop, Fd pipe) {
  auto self = std::make_shared<Capture>();
  self->loop_ = &loop;
  SBX_TRY(self->inlet_.open(loop, std::move(pipe), {}));
  return self;
}

void Capture::begin(std::uint64_t limit, loop::Stream which, std::optional<loop::Reply> stream) {
  buffer_ = OutputBuffer(limit);
  which_ = which;
  stream_ = std::move(stream);
  inlet_.deliver([this](std::string_view data) { accept(data); });
}

void Capture::accept(std::string_view data) {
  buffer_.append(data);
  if (!stream_) return;
  // A torrent goes on in batches, since waking the caller costs more than copying a small write.
  const bool batching = buffer_.total() > kWidePipe && unsent_.size() + data.size() < kBatch;
  if (batching) unsent_.reserve(kBatch + kDefaultPipe);
  unsent_ += data;
  if (!batching) return send();
  if (!batch_timer_.pending()) batch_timer_.start(*loop_, 0.001, [this] { send(); });
}

void Capture::send() {
  const std::size_t end = unsent_.size() - unfinished_utf8(unsent_);
  std::string whole = std::exchange(unsent_, unsent_.substr(end));
  whole.resize(end);
  if (!whole.empty()) stream_->output(which_, std::move(whole));
  if (paused_) return;
  paused_ = stream_->congested([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->inlet_.pause(self->paused_ = false);
  });
  inlet_.pause(paused_);
}

loop::Output Capture::finish() {
  inlet_.drain();
  inlet_.discard();
  batch_timer_.stop();
  if (stream_ && !unsent_.empty()) stream_->output(which_, std::move(unsent_));
  stream_.reset();
  return buffer_.take();
}

}  // namespace sbx::exec
