// A cell's value, error and outputs, gathered from its frames within a bound.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "session/protocol.hpp"

namespace sbx::session {

class CellReport {
 public:
  // The value, each part of the error, and the outputs together may each take `limit` bytes.
  explicit CellReport(std::uint64_t limit) : limit_(limit), room_(limit) {}

  // The longest frame that could fit.
  [[nodiscard]] std::uint64_t frame_limit() const;
  void add(Frame frame);
  [[nodiscard]] bool truncated() const { return truncated_; }
  // {"value", "error", "outputs"}
  [[nodiscard]] std::string to_json() const;

 private:
  struct Form {
    std::string mime;
    std::string data;
    bool base64 = false;
    bool begins_output = false;
  };
  std::string bounded(Frame frame);
  void add_form(const Frame& frame);

  std::uint64_t limit_;
  std::uint64_t room_;
  bool truncated_ = false;
  bool output_pending_ = true;
  std::optional<std::string> value_;
  std::optional<std::string> error_name_;
  std::string error_message_;
  std::string traceback_;
  std::vector<Form> forms_;
};

}  // namespace sbx::session
