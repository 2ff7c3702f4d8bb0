// Paths as text. Nothing here looks at a file, so a link is a name like any other.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sbx {

// From the root, with ".", ".." and repeated slashes resolved.
std::string normal_path(std::string_view path);
// Whether it is "~", or lies in that.
bool starts_at_home(std::string_view path);
// Whether `path` is `directory` or lies in it.
bool is_beneath(std::string_view path, std::string_view directory);
// What follows `top` in `path`, which is "" for `top` itself; nothing if it lies elsewhere. Both
// are normal.
std::optional<std::string> path_within(std::string_view top, std::string_view path);

}  // namespace sbx
