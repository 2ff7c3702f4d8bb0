#include "net/event_reporter.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace sbx::net {

void EventReporter::record(Event event) {
  Page& page = pages_[event.kind];
  const double now = monotonic_now();
  page.credit = std::min(kBurst, page.credit + (now - page.credited_at) * kPerSecond);
  page.credited_at = now;
  if (page.credit >= 1) {
    page.credit -= 1;
    loop::contain([&] { observer_(event); });
    return;
  }
  if (page.merged.size() >= kMostMerged &&
      !page.merged.contains({event.destination, event.reason})) {
    event.destination = "*";
    if (event.kind != Event::Kind::SecretUsed)
      event.reason = event.kind == Event::Kind::Refused ? "too many refusals to list" : "";
  }
  const auto [entry, added] = page.merged.try_emplace({event.destination, event.reason}, event);
  if (!added) {
    entry->second.bytes_sent += event.bytes_sent;
    entry->second.bytes_received += event.bytes_received;
    entry->second.count += event.count;
  }
  if (!flusher_.pending()) flusher_.start(loop_, 1, [this] { flush(); });
}

void EventReporter::flush() {
  for (auto& page : pages_) {
    for (const auto& entry : std::exchange(page.second.merged, {})) {
      loop::contain([&] { observer_(entry.second); });
    }
  }
}

}  // namespace sbx::net
