#include "base/paths.hpp"

#include "base/text.hpp"

namespace sbx {

std::string normal_path(std::string_view path) {
  std::vector<std::string> names;
  for (const std::string_view name : split(path, '/')) {
    if (name == ".." && !names.empty()) names.pop_back();
    if (name != ".." && name != ".") names.emplace_back(name);
  }
  return "/" + join(names, "/");
}

bool starts_at_home(std::string_view path) { return path == "~" || path.starts_with("~/"); }

bool is_beneath(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (path.size() == directory.size() || directory == "/" || path[directory.size()] == '/');
}

std::optional<std::string> path_within(std::string_view top, std::string_view path) {
  if (!is_beneath(path, top)) return std::nullopt;
  path.remove_prefix(top.size());
  return std::string(path.starts_with('/') ? path.substr(1) : path);
}

}  // namespace sbx
