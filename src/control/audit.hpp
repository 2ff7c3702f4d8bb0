// The audit log: hash-chained JSON Lines files that every runtime of a state directory appends to.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/result.hpp"

namespace sbx {
class Fields;
}

namespace sbx::control {

// An event's "detail" object. Text is escaped, cut to a bound and cleared of tokens.
class Detail {
 public:
  static constexpr std::size_t kLongestText = 4096;

  Detail& text(std::string_view key, std::string_view value);
  Detail& texts(std::string_view key, std::span<const std::string> values);
  Detail& text_map(std::string_view key, const std::map<std::string, std::string>& values);
  Detail& integer(std::string_view key, std::int64_t value);
  Detail& real(std::string_view key, double value);
  Detail& flag(std::string_view key, bool value);
  // Without the braces.
  [[nodiscard]] const std::string& members() const { return members_; }

 private:
  void begin(std::string_view key);
  std::string members_;
};

struct Event {
  std::string_view tenant;   // empty for none
  std::string_view sandbox;  // empty for none
  std::string_view action;
  std::string_view outcome = "ok";
};

struct AuditConfig {
  std::optional<std::uint64_t> max_size = std::uint64_t{256} << 20;
  bool command_text = true;

  // The [audit] section.
  void read(Fields& section);
};

struct AuditFilter {
  std::optional<std::string> tenant;
  std::optional<std::string> sandbox;
  std::optional<std::string> action;  // "sandbox" also matches "sandbox.claim"
  std::optional<double> since;
  std::uint64_t after = 0;             // a seq
  std::optional<std::uint64_t> limit;  // the oldest that pass are kept
};

struct AuditHealth {
  std::uint64_t written = 0;
  std::uint64_t dropped = 0;
  std::string problem;  // why the last write failed, if it did
};

class Chain;

// For any thread.
class Audit {
 public:
  // Refuses a log of a newer version.
  static Result<std::unique_ptr<Audit>> open(const std::string& directory, AuditConfig config);
  Audit(const Audit&) = delete;
  Audit& operator=(const Audit&) = delete;
  ~Audit();

  // Only queues the event. If the queue is full it is counted, and the log then says so.
  void record(const Event& event, const Detail& detail = {});
  [[nodiscard]] AuditHealth health() const;
  [[nodiscard]] const AuditConfig& config() const { return config_; }

  // These wait for the disk, and cover all that was recorded before them.
  Status flush();
  // A JSON array, oldest first.
  Result<std::string> events(const AuditFilter& filter);
  Result<std::vector<std::string>> verify();

 private:
  Audit(const std::string& directory, AuditConfig config);
  void run();

  const std::string directory_;
  const AuditConfig config_;

  std::mutex writing_;  // taken before `mutex_`
  std::unique_ptr<Chain> chain_;
  std::string unwritten_;  // a batch that the disk has yet to take

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::string queue_;  // a line for each event
  std::uint64_t unreported_drops_ = 0;
  AuditHealth health_;
  bool stopping_ = false;
  std::thread writer_;
};

}  // namespace sbx::control
