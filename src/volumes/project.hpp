// A project that was set up on the host has host paths written in it: in a virtualenv's scripts, a
// build's cache, a linked worktree's .git. This makes them lead somewhere inside, or says why not.
//
// A sandbox may have written any file of the project, so no path in one is ever mounted on its
// word.
#pragma once

#include <string>
#include <vector>

#include "isolation/recipe.hpp"

namespace sbx::volumes {

struct Project {
  std::string files;      // the directory on the host that holds them
  std::string workdir;    // where the sandbox sees them
  std::string host_path;  // where they were set up; empty if that is not known
};

struct ProjectSupport {
  std::vector<isolation::Entry> links;   // from the host path to the workdir, if one can be made
  std::vector<isolation::Mount> mounts;  // its virtualenvs' Pythons, without their packages
  std::vector<std::string> warnings;     // what will not work, each with its cure
};

struct ProjectSetting {
  const isolation::Recipe& root;
  const std::vector<isolation::Mount>& mounts;  // all but the root's
  std::string blank;                            // an empty directory
  bool has_git_lfs = false;
  bool may_mount = false;  // the claim names the host's directory itself, and so may name others
};

// Blocks. It reads a bounded number of small files, and follows no link in the project.
ProjectSupport support_project(const Project& project, const ProjectSetting& setting);

}  // namespace sbx::volumes
