"""What a coding agent does, without the model: write, build, see a test fail, fix it, commit."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import statesandbox as ss

PROJECT = {
    "calendar.h": "int is_leap_year(int year);\n",
    "calendar.c": """\
#include "calendar.h"

int is_leap_year(int year) { return year % 4 == 0; }
""",
    "test_calendar.c": r"""#include <stdio.h>

#include "calendar.h"

static int fails(int year, int leap) {
  const int wrong = is_leap_year(year) != leap;
  printf("%s %d is %sa leap year\n", wrong ? "FAIL" : "ok  ", year, leap ? "" : "not ");
  return wrong;
}

int main(void) { return fails(2024, 1) + fails(2023, 0) + fails(2000, 1) + fails(1900, 0); }
""",
    "Makefile": """\
CFLAGS = -Wall -Werror

test: test_calendar
\t./test_calendar

test_calendar: test_calendar.o calendar.o
""",
    ".gitignore": "*.o\ntest_calendar\n",
}


@contextmanager
def timed(what: str) -> Iterator[None]:
    print(what, flush=True)
    start = time.perf_counter()
    yield
    print(f"[{(time.perf_counter() - start) * 1000:.2f} ms]\n", flush=True)


def show(text: str) -> None:
    print(text, end="", flush=True)


def run(sb: ss.Sandbox, script: str, check: bool = True) -> ss.Result:
    with timed(f"$ {script}"):
        return sb.run(script, on_stdout=show, merge_stderr=True, check=check)


def work(sb: ss.Sandbox) -> None:
    with timed(f"Write {', '.join(PROJECT)}"):
        for name, text in PROJECT.items():
            sb.files.write(name, text)

    if "FAIL 1900" not in run(sb, "make test", check=False).stdout:
        sys.exit("Expected the test to fail on the year 1900. Are make and cc installed?")

    with timed("Fix calendar.c: a century is a leap year only if 400 divides it"):
        source = sb.files.read_text("calendar.c")
        fixed = source.replace("% 4 == 0", "% (year % 100 == 0 ? 400 : 4) == 0")
        sb.files.write("calendar.c", fixed)

    run(sb, "make test")
    run(sb, "git init -q -b main && git add . && git commit -q -m 'Add is_leap_year'")
    run(sb, "git log --stat --format='%h %s'")


def main() -> None:
    with timed("Open a runtime, and fill its pool"):
        runtime = ss.Runtime()
        runtime.wait_ready()
    with runtime:
        with timed("Claim a sandbox"):
            sb = runtime.sandbox()
        print(f"Sandbox {sb.id} was {'warm' if sb.warm else 'cold'}.\n")
        with sb:
            work(sb)


if __name__ == "__main__":
    try:
        main()
    except ss.SandboxError as error:
        sys.exit(f"{type(error).__name__}: {error}")
