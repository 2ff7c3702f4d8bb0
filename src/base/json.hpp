// JSON as the C ABI writes it.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace sbx {

using Json = nlohmann::json;

// Refuses nesting deeper than 64 levels, since copying and printing a value recurse.
Result<Json> parse_json(std::string_view text);
// One line. Invalid UTF-8 in strings is replaced.
std::string dump_json(const Json& value);

// A string where the bytes are UTF-8, else {"base64": "..."}.
Json json_from_bytes(std::string_view bytes);
std::optional<std::string> bytes_from_json(const Json& value);

}  // namespace sbx
