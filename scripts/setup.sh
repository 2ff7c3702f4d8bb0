# shellcheck shell=bash
# Installs what is missing, for ./dev.

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "run this as root, and then try again: $*"
  fi
}

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"; }

update_apt() {
  [[ ${apt_updated:-} ]] || apt_get update >&2 || say "Going on with the package lists that apt has."
  apt_updated=yes
}

# Prints the first of a|b|c that apt can install.
first_available() {
  local name
  for name in ${1//|/ }; do
    if [[ $(LC_ALL=C apt-cache policy "$name") == *Candidate:\ [0-9]* ]]; then
      echo "$name"
      return
    fi
  done
  die "this distribution has no package $1"
}

# is_installed 'a|b': whether any of them is.
is_installed() {
  # shellcheck disable=SC2016,SC2086
  [[ $(dpkg-query -W -f ' ${db:Status-Status} ' ${1//|/ } 2>/dev/null) == *' installed '* ]]
}

# install_packages ENTRY...
install_packages() {
  local installed entry name missing=()
  # shellcheck disable=SC2016
  installed=$(dpkg-query -W -f ' ${db:Status-Status}:${Package} ')
  for entry; do
    [[ $installed != *" installed:${entry%%|*} "* ]] || continue
    is_installed "$entry" || update_apt
    name=$(first_available "$entry")
    is_installed "$name" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  apt_get install --no-install-recommends "${missing[@]}" >/dev/null
}

# install_requirements NAME LINES: installs the lines of a requirements file into .venv, once.
install_requirements() {
  # The system's Python, which other users can run too, unlike one in root's home.
  [[ -x .venv/bin/pip ]] || /usr/bin/python3 -m venv .venv
  if ! is_current ".venv/$1.txt" "$2"; then
    say "Installing the Python packages for $1 into .venv"
    .venv/bin/python -m pip install -q --disable-pip-version-check -r <(echo "$2") >&2 || return
    echo "$2" >".venv/$1.txt"
  fi
}

# unpack_program NAME 'a|b': puts the package's /usr/bin/NAME in .venv. It is not installed, since
# that would also start a server.
unpack_program() (
  if command -v "$1" >/dev/null || ! command -v apt-get >/dev/null; then return; fi
  update_apt
  package=$(first_available "$2")
  cd .venv || exit
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package"
  dpkg --fsys-tarfile "$package"_*.deb | tar -x --strip-components=2 "./usr/bin/$1"
  rm "$package"_*.deb
)

# install_conda FOLDER PACKAGE...: makes FOLDER an environment of conda-forge's packages, once.
install_conda() {
  # An environment holds its own path, so one that has been moved is made again.
  if is_current "$1/.installed" "$*"; then return; fi
  if ! command -v micromamba >/dev/null; then
    say "There is no micromamba here: install it, or put conda-forge's ${*:2} in $1 yourself."
    return
  fi
  say "Installing ${*:2} into $1"
  if [[ -f $1/.installed ]]; then rm -rf "$1"; fi
  (umask 022 && micromamba create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" </dev/null >&2) &&
    echo "$*" >"$1/.installed"
}

# Installs each line of conda.txt into a folder of $SBX_CONDA_DIR. The checkout will not do, since
# root's may lie where no other user can read.
install_conda_packages() {
  local folder package default=${XDG_CACHE_HOME:-$HOME/.cache}/statesandbox-conda
  if ((EUID == 0)); then default=/opt/statesandbox-conda; fi
  export SBX_CONDA_DIR=${SBX_CONDA_DIR:-$default}
  while read -r folder package; do
    install_conda "$SBX_CONDA_DIR/$folder" "$package"
  done < <(grep -v '^#' scripts/conda.txt)
}

# The oldest and the newest Python that cells are tested on, where tests/python/cell_fixtures.py looks
# for them. Without them those tests skip, or fail if SBX_REQUIRE_TESTS is set.
install_pythons() {
  local version
  for version in 3.8 3.14; do
    install_conda "$PWD/build/pythons/$version" "python=$version" pip ||
      say "Cells are not tested on Python $version: micromamba could not install it."
  done
}

# RHEL 9's, which is the oldest that is supported, where tests/python/test_other_hosts.py looks for it.
install_old_sqlite() {
  install_conda "$PWD/build/sqlite" sqlite=3.34.0 ||
    say "SQLite 3.34 is not tested: micromamba could not install it."
}

# install_frameworks FOLDER ARGUMENT...: pip installs into build/FOLDER, once, where their tests
# look. In .venv they would change the versions of other packages.
install_frameworks() {
  local wanted
  wanted="$* $(cat requirements-*agents.txt)"
  if is_current "build/$1/.installed" "$wanted"; then return; fi
  say "Installing the agent frameworks into build/$1"
  rm -rf "build/${1:?}"
  .venv/bin/python -m pip install -q --disable-pip-version-check --no-compile --no-warn-conflicts \
    --target "build/$1" "${@:2}" >&2 && echo "$wanted" >"build/$1/.installed"
}

# Where tests/python/image_fixtures.py looks for them. Without them those tests skip, or fail if
# SBX_REQUIRE_TESTS is set.
# Only for the Dockerfiles in it, so without its dependencies, and not where Inspect would load it.
install_inspect_evals() {
  local version=0.28.0
  [[ -d build/inspect-evals/inspect_evals-$version.dist-info ]] ||
    .venv/bin/python -m pip install -q --disable-pip-version-check --no-deps --no-compile --upgrade \
      --target build/inspect-evals "inspect-evals==$version"
}

make_test_images() {
  export SBX_TEST_IMAGES=${SBX_TEST_IMAGES:-$PWD/build/images}
  scripts/images.sh "$SBX_TEST_IMAGES" ||
    say "Debian images are not tested: scripts/images.sh could not make them."
}

# Where bench/rollouts looks for them.
prepare_rollouts() {
  local folder=$PWD/build/rollouts/nitrobox wanted=nitrobox==0.1.0
  bench/rollouts/prepare.sh build/rollouts
  install_conda "$folder" python=3.12 pip
  if [[ ! -x $folder/bin/python ]] || is_current "$folder/.requirements" $wanted; then return; fi
  (umask 022 && "$folder/bin/python" -m pip install -q --disable-pip-version-check $wanted >&2)
  echo $wanted >"$folder/.requirements"
}

harbor_requirement=harbor==0.26.0

install_harbor() {
  local folder=$PWD/build/harbor-python wanted
  install_conda "$folder" python=3.12 pip
  [[ -x $folder/bin/python ]] || die "Harbor needs Python 3.12"
  wanted=$(echo $harbor_requirement && grep -E '^(e2b-dockerfile|pybind11|pytest)' requirements-dev.txt)
  is_current "$folder/.requirements" "$wanted" && return
  say "Installing Harbor into $folder"
  "$folder/bin/python" -m pip install -q --disable-pip-version-check -r <(echo "$wanted") >&2
  echo "$wanted" >"$folder/.requirements"
}

# Harbor alone, for mypy to read. Its dependencies take minutes to install.
install_harbor_sources() {
  is_current build/harbor-sources/.installed $harbor_requirement && return
  rm -rf build/harbor-sources
  python -m pip install -q --disable-pip-version-check --no-deps --no-compile \
    --ignore-requires-python --target build/harbor-sources $harbor_requirement >&2
  echo $harbor_requirement >build/harbor-sources/.installed
}

# install_node_modules FOLDER
install_node_modules() (
  have_node || return 0
  cd "$1" || exit
  local wanted
  wanted=$(cat package.json package-lock.json | sha256sum)
  if ! is_current node_modules/.installed "$wanted"; then
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
    echo "$wanted" >node_modules/.installed
  fi
)

# setup PURPOSE...: the purposes are those of packages.txt.
setup() {
  local purposes=" $* " entries
  mapfile -t entries < <(awk -v wanted="$purposes" \
    'index(wanted, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' scripts/packages.txt)
  # A Node from elsewhere is left alone: Debian's packages would conflict with it.
  if [[ $purposes == *" test "* ]] && ! command -v node >/dev/null; then
    entries+=(nodejs npm)
  fi
  if [[ $purposes == *" test "* ]] && ! command -v go >/dev/null; then entries+=(golang-go); fi
  if command -v apt-get >/dev/null; then
    install_packages "${entries[@]}"
  else
    say "There is no apt here: install the equivalents of scripts/packages.txt yourself."
  fi
  install_requirements run "$(grep '^pybind11' requirements-dev.txt)"
  if [[ $purposes == *" test "* ]]; then
    install_requirements test "$(<requirements-dev.txt)"
    unpack_program promtool 'promtool|prometheus'
    unpack_program docker-registry docker-registry
    install_node_modules .
  fi
  if [[ $purposes == *" workflows "* ]]; then install_conda "$PWD/build/actionlint" actionlint=1.7.12; fi
  if [[ $purposes == *" wheel "* ]]; then
    install_requirements wheel "$(grep -E '^(auditwheel|patchelf)=' requirements-dev.txt)"
  fi
  if [[ $purposes == *" projects "* ]]; then install_conda_packages; fi
  if [[ $purposes == *" bench "* ]]; then
    install_requirements bench "$(<bench/peers.txt)" ||
      say "The benchmarks go on without sandlock and kern-sandbox."
  fi
}
