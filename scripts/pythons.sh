# shellcheck shell=bash
# The oldest and the newest Python that cells are tested on, from conda-forge.

# Puts each in build/pythons/VERSION, where tests/python/cell_fixtures.py looks for it. Without
# them those tests skip, or fail if SBX_REQUIRE_TESTS is set.
install_pythons() {
  local version prefix
  for version in 3.8 3.14; do
    prefix=$PWD/build/pythons/$version
    # An installation holds its own path, so one that has been moved is made again.
    if is_current "$prefix/.installed" "$prefix"; then continue; fi
    if ! command -v micromamba >/dev/null; then
      say "Cells are not tested on Python $version: installing it needs micromamba."
      continue
    fi
    say "Installing Python $version into build/pythons"
    rm -rf "$prefix"
    if micromamba create -q -y -p "$prefix" --override-channels -c conda-forge \
      "python=$version" pip >&2; then
      echo "$prefix" >"$prefix/.installed"
    else
      say "Cells are not tested on Python $version: micromamba could not install it."
    fi
  done
}
