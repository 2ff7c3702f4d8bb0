// The directory that holds an overlay's "upper" and "work".
#pragma once

#include <string>

#include "link/launcher.hpp"

namespace sbx::volumes {

// Makes it at `path`. An overlay's top is its upper's, so that gets the owner, mode, times and
// attributes of `like`, the topmost lower. Blocks.
Status make_overlay_directory(const std::string& path, const std::string& like,
                              const link::Launcher& launcher);

}  // namespace sbx::volumes
