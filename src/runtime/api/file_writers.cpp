// The pieces gather in the sandbox's scratch directory, where its commands cannot see them, its
// disk limit counts them, and its end removes them. The close then does one ordinary write. A
// rename would be quicker, but would part the file from its hard links, its owner and its mode.
#include "runtime/api/file_writers.hpp"

#include <deque>

#include "base/text.hpp"
#include "files/files.hpp"
#include "files/spool.hpp"
#include "instance/checkpoints.hpp"
#include "instance/snapshots.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {

class FileWriter : public std::enable_shared_from_this<FileWriter> {
 public:
  // On a worker. It answers the call only by returning.
  using Step = std::function<Result<loop::Event>(FileWriter&, const Call&)>;

  FileWriter(const Call& call, FileRequest request, std::string spool, std::shared_ptr<void> place)
      : loop_(call.runtime.shared_loop()),
        sandbox_(call.sandbox),
        request_(std::move(request)),
        spool_(std::move(spool)),
        place_(std::move(place)) {}
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;
  ~FileWriter() {
    loop::contain([this] { abandon(loop::cancelled_error()); });
  }

  // Runs `step` once the calls before it have ended, so only one at a time touches the writer.
  void enqueue(const Call& call, Turn turn, bool moves_all, Step step) {
    const auto self = shared_from_this();
    loop::Task start = [self, call, turn, moves_all, step = std::move(step)]() mutable {
      const bool lengthy = moves_all && self->spool_.size() > kLargestQuickMove;
      call.reply.on_done([self](loop::Event& event) { self->end_turn(event); });
      call.sandbox->submit(call.reply, turn,
                           lengthy ? call.runtime.long_workers() : call.runtime.workers(),
                           [self, call, step = std::move(step)]() -> Status {
                             call.reply.done(SBX_TRY(self->perform(call, step)));
                             return {};
                           });
    };
    {
      const std::lock_guard lock(mutex_);
      if (std::exchange(busy_, true)) return waiting_.push_back(std::move(start));
    }
    start();
  }

  Result<loop::Event> open(const Call& call) {
    SBX_TRY(files_for(call).check_write(request_.path, request_.mode));
    SBX_TRY(spool_.create());
    return loop::Event{.delivery = std::make_shared<loop::Delivery>(loop::Delivery::Kind::Writer,
                                                                    shared_from_this())};
  }

  Result<loop::Event> write(const Call& call, std::string_view data) {
    if (ended_) return *ended_ ? Error{Code::Closed, "the writer is closed"} : ended_->error();
    const Sandbox& sandbox = *call.sandbox;
    const Fd disk = SBX_TRY(open_at(AT_FDCWD, sandbox.services().state.scratch(), O_PATH));
    DiskShare space(&sandbox.services().checkpoints->floor(), disk.get());
    SBX_TRY(space.reserve(data.size()));
    const limits::Admission admission = SBX_TRY(admit_write(sandbox, data.size()));
    SBX_TRY(spool_.append(data));
    sandbox.limiter().notice_change();
    return loop::Event{};
  }

  Result<loop::Event> close(const Call& call) {
    if (!ended_) end(call, write_file(call));
    SBX_TRY(Status(*ended_));
    return loop::Event{};
  }

  Result<loop::Event> abort(const Call& call) {
    if (!ended_) ended_ = Error{Code::Closed, "the writer was aborted"};
    release(*call.sandbox);
    return loop::Event{};
  }

 private:
  static constexpr std::uint64_t kLargestQuickMove = 16 << 20;

  [[nodiscard]] files::Files files_for(const Call& call) const {
    return {call.runtime.loop(), call.runtime.launcher(), call.sandbox->daemon(), call.reply,
            request_.user};
  }

  // After a failure a piece may be missing, so the file must never be written.
  Result<loop::Event> perform(const Call& call, const Step& step) {
    Result<loop::Event> event = step(*this, call);
    if (!event && !ended_) end(call, event.error());
    return event;
  }

  // Whatever can refuse it comes before the file loses its content.
  Status write_file(const Call& call) {
    const Sandbox& sandbox = *call.sandbox;
    files::Files files = files_for(call);
    SBX_TRY(files.check_write(request_.path, request_.mode));
    const Fd disk = SBX_TRY(disk_of(sandbox, request_.path));
    const bool on_state_disk = SBX_TRY(is_state_disk(sandbox, disk.get()));
    instance::Checkpoints& checkpoints = *sandbox.services().checkpoints;
    DiskShare space(on_state_disk ? &checkpoints.floor() : &checkpoints.no_floor(), disk.get());
    SBX_TRY(space.reserve(on_state_disk ? SBX_TRY(spool_.room_to_move()) : spool_.size(), 1));
    // The bytes are counted already. One more shows whether they still fit, as they may not if a
    // neighbour has taken the room of a shared quota.
    const limits::Admission admission =
        SBX_TRY(admit_write(sandbox, std::min<std::uint64_t>(spool_.size(), 1), on_state_disk));
    return files.write_with(
        request_.path, [this](int file) { return spool_.move_to(file); }, request_.mode);
  }

  // This call's outcome is logged as that of the whole write.
  void end(const Call& call, Status outcome) {
    ended_ = std::move(outcome);
    release(*call.sandbox);
    request_.size = spool_.size();
    (void)call.runtime.gate().admit_file(call, request_);  // which refuses no Write
  }

  void release(const Sandbox& sandbox) {
    spool_.remove();
    place_.reset();
    sandbox.limiter().notice_change();
  }

  // Ends it from any thread. A large file is slow to remove, so that is left to a worker.
  void abandon(Error why) {
    if (ended_) return;
    ended_ = std::move(why);
    place_.reset();
    loop_->post([weak = sandbox_, spool = spool_] {
      const auto sandbox = weak.lock();
      if (!sandbox || sandbox->close_reason() != nullptr) return;
      (void)sandbox->services().cleaners.post(
          [sandbox, spool, kept = sandbox->keep()] {
            spool.remove();
            sandbox->limiter().notice_change();
          },
          sandbox->owner()->tenant().name());
    });
  }

  // A call may fail before its step has begun, as when it is cancelled.
  void end_turn(const loop::Event& last) {
    if (last.error && last.error->code == Code::Cancelled) {
      abandon({Code::Closed, "the writer was aborted, since one of its calls was cancelled"});
    } else if (last.error) {
      abandon(*last.error);
    }
    std::unique_lock lock(mutex_);
    busy_ = !waiting_.empty();
    if (!busy_) return;
    loop::Task next = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    if (loop_->post(std::move(next))) return;
    // The runtime has stopped. Dropping the calls fails them.
    std::deque<loop::Task> dropped;
    lock.lock();
    dropped.swap(waiting_);
    lock.unlock();
  }

  const std::shared_ptr<loop::Loop> loop_;
  const std::weak_ptr<Sandbox> sandbox_;
  FileRequest request_;
  files::Spool spool_;
  std::shared_ptr<void> place_;
  std::optional<Status> ended_;  // what a close gives from now on

  std::mutex mutex_;
  bool busy_ = false;
  std::deque<loop::Task> waiting_;
};

Status open_writer(const Call& call, FileRequest request) {
  SBX_TRY(complete_request(*call.sandbox, request));
  std::string spool = call.sandbox->volumes().scratch() + "/spool-" + SBX_TRY(random_hex(8));
  auto place = SBX_TRY(call.sandbox->admit_writer());
  std::make_shared<FileWriter>(call, std::move(request), std::move(spool), std::move(place))
      ->enqueue(call, Turn::Shared, false, &FileWriter::open);
  return {};
}

Status write_piece(const Call& call, const WriterRef& writer, std::string data) {
  writer->enqueue(call, Turn::Shared, false,
                  [data = std::move(data)](FileWriter& self, const Call& each) {
                    return self.write(each, data);
                  });
  return {};
}

Status close_writer(const Call& call, const WriterRef& writer) {
  writer->enqueue(call, Turn::Shared, true, &FileWriter::close);
  return {};
}

Status abort_writer(const Call& call, const WriterRef& writer) {
  // The end of a sandbox removes its spools.
  call.reply.on_done([](loop::Event& event) {
    if (event.error && event.error->code == Code::Closed) event.error.reset();
  });
  writer->enqueue(call, Turn::Now, false, &FileWriter::abort);
  return {};
}

}  // namespace sbx::runtime
