#include "session/cell.hpp"

#include <algorithm>
#include <utility>

#include "base/json.hpp"
#include "base/text.hpp"

namespace sbx::session {
namespace {

constexpr std::size_t kLongestMime = 255;
// However small max_output is, an error keeps its name.
constexpr std::uint64_t kLongestErrorName = 255;
// What a form costs the host beyond its bytes, so that a flood of empty ones is bounded too.
constexpr std::uint64_t kFormOverhead = 64;

}  // namespace

std::uint64_t CellReport::frame_limit() const {
  return limit_ > UINT64_MAX / 2 ? UINT64_MAX : limit_ + (limit_ / 3) + 4096;
}

void CellReport::add(Frame frame) {
  switch (frame.type) {
    case Frame::Type::Value:
      value_ = bounded(std::move(frame));
      break;
    case Frame::Type::ErrorName:
      error_name_ = frame.text.substr(0, kLongestErrorName);
      break;
    case Frame::Type::ErrorMessage:
      error_message_ = bounded(std::move(frame));
      break;
    case Frame::Type::Traceback:
      traceback_ = bounded(std::move(frame));
      break;
    case Frame::Type::Output:
      output_pending_ = true;
      break;
    case Frame::Type::TextForm:
    case Frame::Type::BinaryForm:
      add_form(frame);
      break;
    default:
      break;
  }
}

std::string CellReport::bounded(Frame frame) {
  std::string text = std::move(frame.text);
  if (!frame.cut && text.size() <= limit_) return text;
  truncated_ = true;
  text.resize(std::min<std::uint64_t>(limit_, text.size()));
  text.resize(text.size() - unfinished_utf8(text));
  return text + "\n[... truncated ...]";
}

// Half a picture is of no use, so a form is kept whole or not at all.
void CellReport::add_form(const Frame& frame) {
  const std::size_t newline = frame.text.find('\n');
  if (newline > kLongestMime) return;
  const std::string_view data = std::string_view(frame.text).substr(newline + 1);
  const bool base64 = frame.type == Frame::Type::BinaryForm;
  const std::uint64_t cost = kFormOverhead + newline + (base64 ? data.size() / 4 * 3 : data.size());
  if (frame.cut || cost > room_) {
    truncated_ = true;
    return;
  }
  room_ -= cost;
  forms_.push_back({.mime = to_utf8(frame.text.substr(0, newline)),
                    .data = std::string(data),
                    .base64 = base64 && from_base64(data).has_value(),
                    .begins_output = std::exchange(output_pending_, false)});
}

std::string CellReport::to_json() const {
  Json report = {{"value", nullptr}, {"error", nullptr}, {"outputs", Json::array()}};
  if (value_) report["value"] = *value_;
  if (error_name_) {
    report["error"] = {
        {"name", *error_name_}, {"message", error_message_}, {"traceback", traceback_}};
  }
  Json& outputs = report["outputs"];
  for (const Form& form : forms_) {
    if (form.begins_output) outputs.push_back(Json::object());
    // An output with only such a key would read as bytes.
    if (form.mime == "base64") continue;
    outputs.back()[form.mime] = form.base64 ? Json{{"base64", form.data}} : Json(form.data);
  }
  return dump_json(report);
}

}  // namespace sbx::session
