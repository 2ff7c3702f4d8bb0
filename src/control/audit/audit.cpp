#include "control/audit.hpp"

#include <algorithm>
#include <utility>

#include "base/clock.hpp"
#include "base/fields.hpp"
#include "base/text.hpp"
#include "base/thread.hpp"
#include "control/audit/chain.hpp"
#include "control/audit/detail.hpp"
#include "control/audit/reader.hpp"

namespace sbx::control {
namespace {

constexpr std::uint64_t kSmallestLog = std::uint64_t{64} << 10;
constexpr std::size_t kQueueBytes = std::size_t{32} << 20;
// Events wait this long for company, so that a busy runtime syncs a few times a second,
constexpr auto kBatchDelay = std::chrono::milliseconds(250);
// unless this much is waiting.
constexpr std::size_t kBatchBytes = std::size_t{1} << 20;

// All of a line's members after "time".
std::string event_members(const Event& event, const Detail& detail) {
  std::string text;
  text.reserve(160 + detail.members().size());
  const auto member = [&](const char* key, std::string_view value) {
    text += key;
    if (value.empty()) {
      text += "null";
    } else {
      append_text(text, value);
    }
  };
  member(R"(,"tenant":)", event.tenant);
  member(R"(,"sandbox":)", event.sandbox);
  member(R"(,"action":)", event.action);
  member(R"(,"outcome":)", event.outcome);
  text.append(R"(,"detail":{)").append(detail.members()).append("}\n");
  return text;
}

void append_event(std::string& queue, const std::string& members) {
  // Room first, so that a failed allocation cannot leave half a line.
  const std::size_t needed = queue.size() + members.size() + 48;
  if (needed > queue.capacity()) queue.reserve(2 * needed);
  queue += R"("time":)";
  append_real(queue, wall_now());
  queue += members;
}

}  // namespace

void AuditConfig::read(Fields& section) {
  if (section.size("max_size", max_size) && max_size && *max_size < kSmallestLog) {
    section.fail("max_size", "must be at least " + format_size(kSmallestLog));
  }
  section.flag("command_text", command_text);
}

Audit::Audit(const std::string& directory, AuditConfig config)
    : directory_(directory),
      config_(config),
      chain_(std::make_unique<Chain>(directory, config.max_size)) {}

Result<std::unique_ptr<Audit>> Audit::open(const std::string& directory, AuditConfig config) {
  if (const Result<Fd> existing = open_at(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY)) {
    const auto head = read_head(existing->get());
    if (!head) return head.error().within("the audit log in " + directory);
  }
  std::unique_ptr<Audit> audit(new Audit(directory, config));
  audit->writer_ = SBX_TRY(start_thread("sbx-audit", [self = audit.get()] { self->run(); }));
  return audit;
}

Audit::~Audit() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  if (writer_.joinable()) writer_.join();
}

void Audit::record(const Event& event, const Detail& detail) {
  const std::string members = event_members(event, detail);
  std::unique_lock lock(mutex_);
  const std::size_t before = queue_.size();
  if (before >= kQueueBytes) {
    ++unreported_drops_;
    ++health_.dropped;
    return;
  }
  append_event(queue_, members);
  const bool wake = before == 0 || (before < kBatchBytes && queue_.size() >= kBatchBytes);
  lock.unlock();
  if (wake) wake_.notify_one();
}

AuditHealth Audit::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

void Audit::run() {
  for (bool last = false; !last;) {
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return stopping_ || !queue_.empty() || !health_.problem.empty(); });
      wake_.wait_for(lock, kBatchDelay, [&] {
        return stopping_ || (queue_.size() >= kBatchBytes && health_.problem.empty());
      });
      last = stopping_;
    }
    try {
      (void)flush();  // a failure is kept in `health_`, and the batch is tried again
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      health_.problem = "out of memory";
    }
  }
}

Status Audit::flush() {
  const std::lock_guard writing(writing_);
  // Twice at most: a batch that failed earlier, then the queue.
  for (bool caught_up = false; !caught_up;) {
    if (unwritten_.empty()) {
      const std::lock_guard lock(mutex_);
      if (unreported_drops_ > 0) {
        const auto count = static_cast<std::int64_t>(unreported_drops_);
        append_event(queue_, event_members({.action = kDroppedAction, .outcome = "error"},
                                           Detail().integer("count", count)));
        unreported_drops_ = 0;
      }
      unwritten_ = std::exchange(queue_, {});
      caught_up = true;
    }
    std::string_view left = unwritten_;
    const Status status = left.empty() ? Status() : chain_->append(left);
    const std::string_view done(unwritten_.data(), unwritten_.size() - left.size());
    const auto count = static_cast<std::uint64_t>(std::ranges::count(done, '\n'));
    unwritten_.erase(0, done.size());

    const std::lock_guard lock(mutex_);
    health_.written += count;
    health_.problem.clear();
    if (!status) {
      const Error error = status.error().within("cannot write the audit log in " + directory_);
      health_.problem = error.message;
      wake_.notify_one();
      return error;
    }
  }
  return {};
}

Result<std::string> Audit::events(const AuditFilter& filter) {
  SBX_TRY(flush());
  return read_events(directory_, filter);
}

Result<std::vector<std::string>> Audit::verify() {
  const Status flushed = flush();
  const Link written = [&] {
    const std::lock_guard writing(writing_);
    return chain_->written();
  }();
  Result<std::vector<std::string>> problems = verify_log(directory_, written);
  if (flushed) return problems;
  if (!problems) problems = std::vector<std::string>();
  problems->push_back(flushed.error().message);
  return problems;
}

}  // namespace sbx::control
