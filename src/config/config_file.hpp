// Reads a TOML or JSON file, remembering the line of each key.
#pragma once

#include <string>

#include "base/fields.hpp"

namespace sbx::config {

struct ConfigFile {
  Json json;
  KeyLines lines;
};

// JSON if it opens with a brace or its name ends in ".json". UTF-8, or UTF-16 with a BOM.
Result<ConfigFile> read_config_file(const std::string& path);

}  // namespace sbx::config
