#include "base/json.hpp"

#include "base/text.hpp"

namespace sbx {
namespace {

// Not through the parser's callback, with which it takes quadratic time over an array of objects.
bool is_too_deep(std::string_view text) {
  constexpr std::ptrdiff_t kDeepest = 64;
  std::ptrdiff_t depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size() && depth <= kDeepest; ++at) {
    const char letter = text[at];
    if (letter == '"') quoted = !quoted;
    if (quoted && letter == '\\') ++at;
    if (!quoted && (letter == '[' || letter == '{')) ++depth;
    if (!quoted && (letter == ']' || letter == '}')) --depth;
  }
  return depth > kDeepest;
}

}  // namespace

Result<Json> parse_json(std::string_view text) {
  if (is_too_deep(text)) return invalid("invalid JSON: nested deeper than 64 levels");
  try {
    return Json::parse(text);
  } catch (const Json::exception& failure) {
    // The library's own text opens with "[json.exception.kind.number] ".
    const std::string_view what = failure.what();
    return invalid("invalid JSON: " + to_utf8(what.substr(what.find(' ') + 1, 300)));
  }
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json json_from_bytes(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  return Json::object({{"base64", to_base64(bytes)}});
}

std::optional<std::string> bytes_from_json(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_object() || value.size() != 1) return std::nullopt;
  const auto encoded = value.find("base64");
  if (encoded == value.end() || !encoded->is_string()) return std::nullopt;
  return from_base64(encoded->get_ref<const std::string&>());
}

}  // namespace sbx
