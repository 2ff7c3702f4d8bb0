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

std::optional<std::string> path_within(std::string_view top, std::string_view path) {
  if (path == top) return "";
  if (top == "/") top = "";
  if (!path.starts_with(top) || !path.substr(top.size()).starts_with('/')) return std::nullopt;
  return std::string(path.substr(top.size() + 1));
}

}  // namespace sbx
