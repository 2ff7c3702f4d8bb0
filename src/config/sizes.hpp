// Bounds on the size of a call's arguments, which are checked before any work is spent on them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace sbx::config {

// As compact JSON.
inline constexpr std::size_t kLargestMetadata = 16384;

// A claim's options, or a method's arguments. One that is far too large is refused by its name,
// and the text is then not parsed.
Result<Json> parse_arguments(std::string_view text);

// E2BIG if the kernel would start no program with these. `reserved` is the room to leave for
// others.
Status check_exec_size(const std::vector<std::string>& argv,
                       const std::map<std::string, std::string>& env, std::size_t reserved = 0);

}  // namespace sbx::config
