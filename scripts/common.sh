# shellcheck shell=bash
# Builds and stages, for ./dev.

export PATH=$PWD/.venv/bin:$PATH
# Through the environment, so that the package tests' own builds use the cache too.
export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

say() { echo "$*" >&2; }
die() { say "dev: $*" && exit 1; }

# configure FLAVOUR: sets up build/FLAVOUR, and points Python and the tests at it.
configure() {
  local options=(-DSBX_TESTS=ON -DSBX_TEST_SWITCHES=ON) bindings=(-DSBX_PYTHON=ON)
  bindings+=("-DPython_EXECUTABLE=$PWD/.venv/bin/python")
  if [[ -f node_modules/.installed ]]; then bindings+=(-DSBX_NODE=ON); fi
  # Sanitizer builds spend far longer compiling than running, so they are not optimised.
  local quick=(-DCMAKE_BUILD_TYPE=Debug -DCMAKE_{C,CXX}_FLAGS_DEBUG=-g1 -DSBX_WERROR=OFF)
  case $1 in
  release) options=(-DSBX_TESTS=ON -DSBX_WERROR=OFF "${bindings[@]}") ;;
  test) options+=("${bindings[@]}") ;;
  arm64) options+=("--toolchain=$PWD/cmake/Arm64.cmake") ;;
  asan) options+=("${quick[@]}" "-DSBX_SANITIZE=address,undefined") ;;
  tsan) options+=("${quick[@]}" -DSBX_SANITIZE=thread) ;;
  files) options=(-DCMAKE_BUILD_TYPE=Debug -DCMAKE_{C,CXX}_FLAGS_DEBUG= -DSBX_UNITY=OFF) ;;
  fuzz)
    options+=("${quick[@]}" "-DSBX_SANITIZE=address,undefined" -DSBX_FUZZ=ON)
    options+=(-DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++)
    ;;
  esac
  export SBX_BUILD_DIR=$PWD/build/$1 PYTHONPATH=$PWD/build/$1/python
  if ! is_current "build/$1/options" "$PWD ${options[*]}"; then
    cmake -S . -B "build/$1" -G Ninja --log-level=WARNING "${options[@]}" >&2
    echo "$PWD ${options[*]}" >"build/$1/options"
  fi
}

# build FLAVOUR [TARGET...]
build() {
  configure "$1"
  ninja -C "build/$1" -k 0 -j "$(nproc)" "${@:2}" >&2
}

build_node() {
  build "$1" statesandbox_node
  npm run --silent build:js >&2
  export STATESANDBOX_NODE_ADDON=$SBX_BUILD_DIR/lib/statesandbox.node
}

# Whether this Node can run the Node package. Debian 12's own is too old.
have_node() {
  command -v npm >/dev/null && printf '%s\n' v20.5 "$(node --version)" | sort -VC
}

# Fails, and says why, where Node's stages have to be left out.
can_use_node() {
  have_node && return
  [[ -z ${SBX_REQUIRE_TESTS:-} ]] || die "this needs Node 20.5 or later, with npm"
  say "Skipped: this needs Node 20.5 or later, with npm."
  return 1
}

# is_current STAMP TEXT: whether the step that wrote STAMP was last done with TEXT.
is_current() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# run_stages PREFIX NAME...: runs each function PREFIX_NAME, even after one has failed, and then
# lists their results and times.
run_stages() {
  local prefix=$1 name start result summary=() status=0
  shift
  for name; do
    declare -F "${prefix}_$name" >/dev/null || die "$prefix has no stage $name; see ./dev help"
  done
  for name; do
    echo "==== $prefix $name"
    start=$SECONDS result=ok
    # As part of a condition, the stage would run on past its own failures.
    set +e
    (set -e && "${prefix}_$name")
    # shellcheck disable=SC2181
    (($? == 0)) || result=FAILED status=1
    set -e
    summary+=("$prefix $name" "$result" $((SECONDS - start)))
  done
  printf '==== %-16s %-6s %4d s\n' "${summary[@]}"
  return $status
}
