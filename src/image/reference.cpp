#include "image/reference.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx::image {
namespace {

constexpr std::string_view kOfficial = "library/";
constexpr std::size_t kLongestName = 255;
constexpr std::size_t kLongestTag = 128;
constexpr std::size_t npos = std::string_view::npos;

bool is_lower_or_digit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }
bool is_word_letter(char c) { return is_lower_or_digit(c) || (c >= 'A' && c <= 'Z') || c == '_'; }

// Runs of lower-case letters and digits, joined by hyphens or by one of `joints`.
bool is_joined(std::string_view text, std::initializer_list<std::string_view> joints) {
  if (text.empty() || !is_lower_or_digit(text.front()) || !is_lower_or_digit(text.back())) {
    return false;
  }
  for (auto at = text.begin(); at != text.end();) {
    const auto start = std::find_if_not(at, text.end(), is_lower_or_digit);
    at = std::find_if(start, text.end(), is_lower_or_digit);
    const std::string_view joint(start, at);
    if (joint.find_first_not_of('-') != npos && std::ranges::count(joints, joint) == 0)
      return false;
  }
  return true;
}

bool is_tag(std::string_view text) {
  return !text.empty() && text.size() <= kLongestTag && is_word_letter(text[0]) &&
         std::ranges::all_of(text,
                             [](char c) { return is_word_letter(c) || c == '.' || c == '-'; });
}

// Checks nothing, and gives no default tag.
Reference split_reference(std::string_view text) {
  Reference name{.registry = std::string(kDefaultRegistry)};
  if (const std::size_t at = text.find('@'); at != npos) {
    name.digest = text.substr(at + 1);
    text = text.substr(0, at);
  }
  if (const std::size_t slash = text.find('/'); slash != npos) {
    const std::string_view first = text.substr(0, slash);
    if (first.find_first_of(".:") != npos || first == "localhost") {
      name.registry = canonical_registry(first);
      text.remove_prefix(slash + 1);
    }
  }
  if (const std::size_t colon = text.rfind(':'); colon != npos) {
    name.tag = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  const bool official = name.registry == kDefaultRegistry && text.find('/') == npos && text != "*";
  name.repository = std::string(official ? kOfficial : "").append(text);
  return name;
}

bool glob_matches(const std::string& pattern, const std::string& text) {
  return pattern == text ||
         (pattern.find('[') == npos && ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0);
}

}  // namespace

bool is_digest(std::string_view text) {
  return text.size() == 71 && text.starts_with("sha256:") &&
         text.find_first_not_of("0123456789abcdef", 7) == npos;
}

bool is_registry(std::string_view text) {
  if (const std::size_t colon = text.rfind(':'); colon != npos && !text.ends_with(']')) {
    if (!parse_integer<std::uint16_t>(text.substr(colon + 1))) return false;
    text = text.substr(0, colon);
  }
  if (text.size() > 2 && text.starts_with('[') && text.ends_with(']')) {
    return text.find_first_not_of("0123456789abcdef:", 1) == text.size() - 1;
  }
  return is_joined(text, {"."});
}

std::string canonical_registry(std::string_view text) {
  std::string name = to_lower(text);
  if (name == "index.docker.io" || name == "registry-1.docker.io") name = kDefaultRegistry;
  return name;
}

Result<Reference> Reference::parse(std::string_view text) {
  const auto bad = [&](const char* why) {
    return invalid(quote(text) + " is not an image's name: " + why);
  };
  if (text.find("://") != npos) return bad(R"(leave out the scheme, as in "example.com/app:1")");
  Reference name = split_reference(text);
  if (!is_registry(name.registry)) return bad("its registry is not a host with an optional port");
  if (!is_joined(name.repository, {".", "_", "__", "/"})) {
    return bad(R"(a repository is lower-case letters and digits, joined by ".", "_", "-" or "/")");
  }
  if (name.registry.size() + name.repository.size() >= kLongestName) {
    return bad("it is longer than 255 characters");
  }
  if (name.tag.empty() ? text.substr(0, text.find('@')).ends_with(':') : !is_tag(name.tag)) {
    return bad(R"(a tag is 1 to 128 letters, digits and "_", with "." and "-" after the first)");
  }
  if (text.find('@') == npos) {
    if (name.tag.empty()) name.tag = "latest";
    return name;
  }
  if (!is_digest(name.digest)) return bad(R"(a digest is "sha256:" and 64 hex digits)");
  name.tag.clear();
  return name;
}

Result<Reference> Reference::parse_tagged(std::string_view text) {
  Reference name = SBX_TRY(parse(text));
  if (name.digest.empty()) return name;
  return invalid(quote(text) + " cannot name a new image: give a tag in place of the digest");
}

std::string Reference::full() const {
  return registry + "/" + repository + (digest.empty() ? ":" + tag : "@" + digest);
}

std::string Reference::familiar() const {
  if (registry != kDefaultRegistry) return full();
  const bool official = repository.starts_with(kOfficial) && repository.find('/', 8) == npos;
  std::string shorter = full().substr(registry.size() + 1 + (official ? kOfficial.size() : 0));
  // "docker.io/a.b/c" is not "a.b/c".
  return split_reference(shorter) == *this ? shorter : full();
}

Status check_pattern(std::string_view pattern) {
  std::string sample(pattern);
  std::ranges::replace(sample, '*', '0');
  if (Reference::parse(sample)) return {};
  return invalid(quote(pattern) +
                 R"( is not a pattern of images, like "python:3.*" or "example.com/team/*")");
}

bool matches(std::string_view pattern, const Reference& name) {
  if (pattern == "*") return true;
  const Reference wanted = split_reference(pattern);
  if (!glob_matches(wanted.registry, name.registry) ||
      !glob_matches(wanted.repository, name.repository)) {
    return false;
  }
  if (!wanted.digest.empty()) return wanted.digest == name.digest;
  return wanted.tag.empty() || (!name.tag.empty() && glob_matches(wanted.tag, name.tag));
}

}  // namespace sbx::image
