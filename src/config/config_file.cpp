#include "config/config_file.hpp"

#include <iconv.h>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::config {
namespace {

constexpr std::size_t kLargestConfigFile = 1 << 20;

// As PowerShell and Notepad's "Unicode" save it.
Result<std::string> from_utf16(std::string bytes) {
  const DelayForks delay;  // iconv loads its converter from a file
  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  if (reinterpret_cast<std::intptr_t>(converter) != -1) {
    ::iconv(converter, &in, &in_left, &out, &out_left);
    ::iconv_close(converter);
  }
  if (in_left != 0) return invalid("is not readable as UTF-16: save it as UTF-8");
  text.resize(text.size() - out_left);
  return text;
}

Result<std::string> plain_text(std::string bytes) {
  if (bytes.size() > kLargestConfigFile) return invalid("is larger than 1 MiB");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    bytes = SBX_TRY(from_utf16(std::move(bytes)));
  std::string text;
  for (std::size_t at = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r') {
      text += bytes[at];
    } else if (bytes[at + 1] != '\n') {
      text += '\n';
    }
  }
  if (text.find('\0') != std::string::npos) return invalid("holds NUL bytes: save it as UTF-8");
  return text;
}

std::string key_path(const std::string& parent, const std::string& key) {
  return parent.empty() ? key : parent + "." + key;
}

Json from_toml(const toml::node& node, const std::string& path, KeyLines& lines) {
  lines.try_emplace(path, static_cast<int>(node.source().begin.line));
  if (const auto* table = node.as_table()) {
    Json object = Json::object();
    for (const auto& [key, value] : *table) {
      const std::string name(key.str());
      lines[key_path(path, name)] = static_cast<int>(key.source().begin.line);
      object[name] = from_toml(value, key_path(path, name), lines);
    }
    return object;
  }
  if (const auto* array = node.as_array()) {
    Json items = Json::array();
    for (const toml::node& item : *array)
      items.push_back(from_toml(item, path + "[" + std::to_string(items.size()) + "]", lines));
    return items;
  }
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* number = node.as_floating_point()) return number->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  throw toml::parse_error("no key takes a date or a time: put it in quotes", node.source());
}

// toml++ bounds the nesting of values but not of dotted keys, and recurses over both. A key cannot
// span lines, and the thousands of dots that would overflow a stack fit no real line.
Status check_key_depth(std::string_view text) {
  constexpr int kMostDots = 1000;
  int line = 1;
  int dots = 0;
  for (const char letter : text) {
    if (letter == '\n') {
      ++line;
      dots = 0;
    } else if (letter == '.' && ++dots > kMostDots) {
      return invalid("line " + std::to_string(line) + ": more than " + std::to_string(kMostDots) +
                     " dots: shorten the key, or break the list into lines");
    }
  }
  return {};
}

Result<ConfigFile> parse_toml(const std::string& text) {
  SBX_TRY(check_key_depth(text));
  try {
    ConfigFile file;
    file.json = from_toml(toml::parse(text), "", file.lines);
    return file;
  } catch (const toml::parse_error& error) {
    return invalid("line " + std::to_string(error.source().begin.line) + ": " +
                   to_utf8(error.description()));
  }
}

// The parser keeps no positions, and lets a repeated key win silently. So this goes over text that
// it has accepted, and looks only at strings and brackets.
Result<KeyLines> locate_json_keys(std::string_view text) {
  struct Open {
    std::string path;
    bool array;
    std::size_t index = 0;
  };
  KeyLines lines;
  std::vector<Open> open;
  std::string member;
  int line = 1;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\n') ++line;
    if (letter == ',') ++open.back().index;
    if (letter == '}' || letter == ']') open.pop_back();
    if (letter == '{' || letter == '[') {
      const bool in_array = !open.empty() && open.back().array;
      open.push_back(
          {in_array ? open.back().path + "[" + std::to_string(open.back().index) + "]" : member,
           letter == '['});
    }
    if (letter != '"') continue;
    const std::size_t start = at++;
    while (text[at] != '"') at += text[at] == '\\' ? 2 : 1;
    if (!trim(text.substr(at + 1)).starts_with(':')) continue;
    member = key_path(open.back().path,
                      Json::parse(text.substr(start, at + 1 - start)).get<std::string>());
    if (!lines.try_emplace(member, line).second)
      return invalid("line " + std::to_string(line) + ": " + quote(member) + " is given twice");
  }
  return lines;
}

Result<ConfigFile> parse_config(const std::string& path, std::string bytes) {
  const std::string text = SBX_TRY(plain_text(std::move(bytes)));
  if (!trim(text).starts_with('{') && !to_lower(path).ends_with(".json")) return parse_toml(text);
  Json json = SBX_TRY(parse_json(text));
  KeyLines lines = SBX_TRY(locate_json_keys(text));
  return ConfigFile{std::move(json), std::move(lines)};
}

}  // namespace

Result<ConfigFile> read_config_file(const std::string& path) {
  auto bytes = read_file(AT_FDCWD, path, kLargestConfigFile + 1);
  if (!bytes) return volumes::host_path_error("configuration", path, bytes.error().number);
  auto file = parse_config(path, bytes.take());
  return file ? std::move(file) : file.error().within(to_utf8(path));
}

}  // namespace sbx::config
