// Images' names as Docker spells them, and the patterns that a tenant's `images` holds.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace sbx::image {

inline constexpr std::string_view kDefaultRegistry = "docker.io";

// Exactly one of `tag` and `digest` is set. A name with both means the digest.
struct Reference {
  std::string registry;    // "docker.io", "127.0.0.1:5000"
  std::string repository;  // "library/python"
  std::string tag;
  std::string digest;

  static Result<Reference> parse(std::string_view text);
  // For an image that is made here, whose digest cannot be chosen.
  static Result<Reference> parse_tagged(std::string_view text);

  [[nodiscard]] std::string full() const;      // "docker.io/library/python:3.12"
  [[nodiscard]] std::string familiar() const;  // "python:3.12"
  bool operator==(const Reference&) const = default;
};

// "sha256:" and 64 hex digits, which is safe to make a path of.
bool is_digest(std::string_view text);
// A host name or address, with an optional port.
bool is_registry(std::string_view text);
// In lower case, and "docker.io" for that registry's other names.
std::string canonical_registry(std::string_view text);

// A pattern is a name in which "*" stands for any text within the registry, the repository or the
// tag. One without a tag matches every tag and digest, and "*" alone matches everything.
Status check_pattern(std::string_view pattern);
bool matches(std::string_view pattern, const Reference& name);

}  // namespace sbx::image
