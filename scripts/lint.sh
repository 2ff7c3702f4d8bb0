# shellcheck shell=bash
# The stages of ./dev lint.

# The project's files that match the patterns, committed or not.
sources() {
  git ls-files --cached --others --exclude-standard --deduplicate "$@" | while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}

# Version 22 is the reference. It is also many times faster, since it skips system headers.
clang_tool() { command -v "$1-22" || command -v "$1"; }

lint_format() {
  setup run lint
  sources '*.c' '*.h' '*.cpp' '*.hpp' | xargs -d '\n' "$(clang_tool clang-format)" --dry-run --Werror
}

# Each folder is checked as the one unit that it is compiled as. Deprecations are left to the build,
# since clang also reports those inside GCC's own standard library.
lint_tidy() {
  setup run test lint
  build test build.ninja
  python -c 'import json, sys; print(*{unit["file"] for unit in json.load(sys.stdin)}, sep="\n")' \
    <build/test/compile_commands.json | grep -v /embedded/ | sort |
    xargs -d '\n' -n 1 -P "$(nproc)" "$(clang_tool clang-tidy)" --quiet -p build/test \
      --extra-arg={-Wno-unknown-warning-option,-Qunused-arguments,-Wno-deprecated-declarations,-fno-caret-diagnostics}
}

lint_python() {
  setup run test
  ruff check .
  ruff format --check .
  sources '*.py' '*.pyi' ':!tests' | xargs -d '\n' mypy --strict
}

lint_node() {
  setup run test
  can_use_node || return 0
  npm run --silent lint
}

lint_shell() {
  setup run lint
  sources dev .ci/run '*.sh' '*.bash' | xargs -d '\n' shellcheck --external-sources
}

lint_workflows() {
  setup run lint workflows
  local PATH=$PWD/build/actionlint/bin:$PATH
  if command -v actionlint >/dev/null; then
    sources '.github/workflows/*.yml' | xargs -d '\n' actionlint
  else
    [[ -z ${SBX_REQUIRE_TESTS:-} ]] || die "this needs actionlint"
    say "Skipped: this needs actionlint."
  fi
}

lint_includes() {
  setup run
  python scripts/includes.py
  python scripts/imports.py
}

lint_header() {
  setup run
  cc -std=c99 -pedantic -Wall -Wextra -Wstrict-prototypes -Werror -fsyntax-only include/sandbox/sandbox.h
}

lint_abi() {
  setup run test lint
  build test sandbox
  python scripts/abi.py --library build/test/lib/libsandbox.so
}
