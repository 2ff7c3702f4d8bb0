# shellcheck shell=bash
# The stages of ./dev test.

# run_ctest FLAVOUR [OPTION...]
run_ctest() {
  ctest --test-dir "build/$1" --output-on-failure --no-tests=error --timeout 1500 -j "$(nproc)" "${@:2}"
}

test_cpp() {
  setup run test
  build test
  run_ctest test
}

test_python() {
  setup run test
  build test
  if have_node; then build_node test; fi
  install_pythons
  install_old_sqlite
  install_inspect_evals
  make_test_images
  install_frameworks agents --no-deps -r requirements-agents.txt ||
    say "The agent frameworks are not tested: pip could not install them."
  pytest tests --ignore=tests/{packages,wheel}
}

# offline COMMAND...: with a network that has only a loopback. Nothing of it outlives it.
offline() {
  local prefix
  mapfile -t prefix < <(PYTHONPATH=tests/python python -c \
    'import offline; print(*offline.offline_prefix(), sep="\n")')
  ((${#prefix[@]})) || die "cannot make a network namespace here"
  "${prefix[@]}" "$@"
}

test_serve() {
  setup run test
  build test statesandbox_python
  make_test_images
  install_node_modules tests/serve/js
  install_frameworks openai-agents --no-deps -r requirements-openai-agents.txt ||
    say "OpenAI's Agents SDK is not tested: pip could not install it."
  offline pytest tests/serve
}

test_agents() {
  setup run test
  build test statesandbox_python
  make_test_images
  install_frameworks agents-whole -c requirements-agents.txt deepagents mini-swe-agent \
    langchain-tests==1.1.9
  pytest -s tests/python/agent_suites.py
}

# Root and an ordinary user take different paths through the isolation code.
test_user() {
  if ((EUID != 0)); then
    echo "The other stages already run as an ordinary user. Run as root to cover both."
    return
  fi
  setup run test
  build test
  scratch=$(mktemp -d /var/tmp/sbx-user-XXXXXX)
  trap 'rm -rf --one-file-system "$scratch"' EXIT
  chmod 755 "$scratch"
  # The uid needs no account. It sees a copy, since the checkout may lie in root's home.
  local uid=61234 copy=$scratch/project
  install -d -o $uid -g $uid "$scratch"/{home,tmp} "$copy"
  tar -c --exclude={.git,./build,./.venv,./node_modules} . | tar -x -C "$copy"
  tar -c --exclude='*.a' build/test/{bin,lib,python} | tar -x -C "$copy"
  cp -al .venv "$copy" 2>/dev/null || cp -a .venv "$copy"
  # A script names its interpreter by its whole path. sed replaces the file, so the link breaks.
  find "$copy/.venv/bin" -type f -size -8 -exec sed -i "1,2s|$PWD/.venv/|$copy/.venv/|" {} +
  chmod -R a+rX "$copy"
  cd "$copy" || exit
  as_user() {
    setpriv --reuid $uid --regid $uid --clear-groups env -i LANG=C.UTF-8 \
      PATH="$copy/.venv/bin:/usr/local/bin:/usr/bin:/bin" HOME="$scratch/home" TMPDIR="$scratch/tmp" \
      SBX_BUILD_DIR="$copy/build/test" PYTHONPATH="$copy/build/test/python" \
      ${SBX_REQUIRE_TESTS:+SBX_REQUIRE_TESTS=1} "$@"
  }
  programs_as_user() {
    local program status=0
    for program in build/test/bin/test_*; do
      echo "-- $program"
      as_user timeout 900 "$program" || status=1
    done
    return $status
  }
  # Each keeps about one processor busy.
  programs_as_user &>"$scratch/programs.log" &
  local programs=$! status=0
  as_user python -m pytest tests --ignore=tests/{packages,wheel} -m isolation -p no:cacheprovider || status=1
  wait $programs || status=1
  cat "$scratch/programs.log"
  return $status
}

test_node() {
  setup run test
  can_use_node || return 0
  build_node test
  npm test
}

run_sanitized() {
  setup run test
  build "$1" cpp_tests
  # TSan would otherwise wait a second at the exit of each child that a test forks.
  UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0 \
    run_ctest "$1" -L cpp
}

test_asan() { run_sanitized asan; }
test_tsan() { run_sanitized tsan; }

test_fuzz() {
  setup run test clang
  build fuzz fuzzers
  run_ctest fuzz -L fuzz
}

# One unit for each folder would hide a file's missing include.
test_files() {
  setup run
  build files sandbox
}

test_parity() {
  setup run test parity
  build test statesandbox_python
  python tests/parity/main.py --quick
}

# parity_all [ARGUMENT...]: not a stage, since it takes arguments of its own.
parity_all() {
  if [[ " $* " == *" --image "* ]]; then
    setup run test parity
    scripts/images.sh build/parity/image python3 libglib2.0-tests stress-ng netbase procps tzdata \
      "$(first_available 'libpython3.11-testsuite|libpython3-testsuite')"
  else
    setup run test parity projects
  fi
  build test statesandbox_python
  python tests/parity/main.py "$@"
}

# Harbor needs a newer Python than the system's, so this has its own, and its own extension.
test_harbor() {
  setup run test
  install_harbor
  build harbor statesandbox_python
  make_test_images
  scripts/images.sh build/harbor-image gcc libc6-dev make python3-pip
  build/harbor-python/bin/python -m pytest tests/harbor
}

test_packages() {
  setup run test
  pytest tests/packages
}

# As root, to make a root of its own, and with no network but a loopback.
test_wheel() {
  source scripts/wheel.sh
  setup run test
  build_wheels
  as_root unshare --net env PATH="$PATH:/usr/sbin" PYTHONPATH=tests/python PYTHONDONTWRITEBYTECODE=1 \
    sh -c 'ip link set lo up && pytest tests/wheel -p no:cacheprovider'
}
