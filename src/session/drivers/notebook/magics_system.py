"""Magics for programs, packages, files, the working directory and the environment."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from . import UsageError, commands, interpreter
from .expansion import expand
from .magics import options, split

ALIASES = {
    **{name: name for name in ("cat", "cp", "mv", "rm", "rmdir", "mkdir")},
    "ls": "ls -F",
    "ll": "ls -F -o",
    "less": "cat",
    "more": "cat",
    "pycat": "cat",
}
# The shell would take the rest of `numpy>=2` for a redirection.
REQUIREMENT = re.compile(r"(?<!\S)[A-Za-z][\w.\[\],-]*[<>]=?\d[\w.*,<>=!~]*(?!\S)")
SECRET_NAME = re.compile("key|token|secret", re.I)

_pushed: list[str] = []
_previous: list[str] = []


def run_alias(command: str, line: str) -> None:
    words = split("the alias", line) if "%s" in command else []
    if command.count("%s") > len(words):
        raise UsageError(f"the alias for `{command}` needs {command.count('%s')} arguments")
    if "%s" in command:
        command = re.sub("%s", lambda _: shlex.quote(words.pop(0)), command)
        line = shlex.join(words)
    commands.system(command.replace("%l", line) if "%l" in command else f"{command} {line}")


def alias(line: str) -> None:
    """%alias NAME COMMAND: makes %NAME run the command. %s is an argument, and %l all of them."""
    name, _, command = line.partition(" ")
    if not command:
        raise UsageError("write `%alias NAME COMMAND`")
    MAGICS[f"%{name}"] = partial(run_alias, command)


def install(program: list[str], line: str) -> None:
    words = REQUIREMENT.sub(lambda requirement: shlex.quote(requirement[0]), line)
    commands.system(f"{shlex.join(program)} {words}")


def pip(line: str) -> None:
    """%pip ARGUMENTS: runs the pip of this interpreter."""
    install([sys.executable, "-m", "pip"], line)


def other_installer(name: str, line: str) -> None:
    """Runs this package manager, if the sandbox has it."""
    if not shutil.which(name):
        raise UsageError(f"the sandbox has no {name}: write `%pip install PACKAGE`")
    # Nobody is there to answer a question.
    install(["env", "CONDA_ALWAYS_YES=true", "MAMBA_ALWAYS_YES=true", name], line)


def cd(line: str) -> None:
    """%cd [-q] [DIRECTORY | -]: changes the working directory, for later cells too."""
    flags, words = options("%cd", line, "q")
    target = os.path.expandvars(os.path.expanduser(" ".join(words) or "~"))
    if target == "-":
        if not _previous:
            raise UsageError("%cd -: there is no previous directory")
        target = _previous[0]
    try:
        here = [os.getcwd()]
    except FileNotFoundError:
        here = []
    os.chdir(target)
    _previous[:] = here
    if "-q" not in flags:
        print(os.getcwd())


def pushd(line: str) -> list[str]:
    """%pushd DIRECTORY: %cd, until %popd."""
    here = os.getcwd()
    cd(line)
    _pushed.insert(0, here)
    return list(_pushed)


def popd(_line: str) -> None:
    """%popd: goes back to where the last %pushd was made."""
    if not _pushed:
        raise UsageError("%popd needs a %pushd before it")
    cd(shlex.quote(_pushed.pop(0)))


def env(line: str) -> object:
    """%env [NAME[=VALUE]]: lists the variables, gives one, or sets one."""
    if not line:
        return {k: "<hidden>" if SECRET_NAME.search(k) else v for k, v in os.environ.items()}
    if re.search(r"[=\s]", line):
        set_env(line)
        return None
    if line not in os.environ:
        raise UsageError(f"the environment has no variable {line}")
    return os.environ[line]


def set_env(line: str) -> None:
    """%set_env NAME=VALUE: sets a variable. Quotes are part of the value."""
    setting = re.fullmatch(r"([^\s=]+)(?:\s*=\s*|\s+)(.*)", line)
    if not setting:
        raise UsageError("write `%env NAME=VALUE`")
    os.environ[setting[1]] = setting[2]
    print(f"env: {setting[1]}={setting[2]}")


def writefile(line: str, body: str) -> None:
    """%%writefile [-a] FILE: writes the cell to a file, or appends it."""
    words = split("%%writefile", line)
    names = [word for word in words if word not in ("-a", "--append")]
    if len(names) != 1:
        raise UsageError("write `%%writefile [-a] FILE`, with quotes if the name has spaces")
    path, append = os.path.expanduser(names[0]), names != words
    verb = "Writing" if not os.path.exists(path) else "Appending to" if append else "Overwriting"
    with open(path, "a" if append else "w", encoding="utf-8") as file:
        file.write(body)
    print(verb, path)


def script(program: list[str], line: str, body: str) -> None:
    """%%script PROGRAM [--out NAME] [--err NAME] [--bg] [--no-raise-error]: gives it the cell."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.error = refuse_script  # type: ignore[method-assign,assignment]
    for option in ("--out", "--err", "--proc"):
        parser.add_argument(option)
    for option in ("--bg", "--no-raise-error"):
        parser.add_argument(option, action="store_true")
    chosen, words = parser.parse_known_args(split("%%script", line))
    argv, names = program + words, vars(interpreter.main)
    if not argv:
        refuse_script("it needs a program")
    if not shutil.which(argv[0]):
        refuse_script(f"the sandbox has no program {argv[0]}")
    kept = {key: name for key, name in (("stdout", chosen.out), ("stderr", chosen.err)) if name}
    pipes: dict[str, Any] = dict.fromkeys(kept, subprocess.PIPE)
    if chosen.bg:
        with tempfile.TemporaryFile(buffering=0) as text:
            text.write(body.encode())
            text.seek(0)
            process = subprocess.Popen(argv, stdin=text, **pipes)
        names.update({name: getattr(process, key) for key, name in kept.items()})
        if chosen.proc:
            names[chosen.proc] = process
        return
    done = commands.run(argv, input=body.encode(), **pipes)
    names.update({name: getattr(done, key).decode(errors="replace") for key, name in kept.items()})
    if done.returncode and not chosen.no_raise_error:
        raise subprocess.CalledProcessError(done.returncode, shlex.join(argv))


def refuse_script(reason: str) -> None:
    raise UsageError(f"%%script: {reason}") from None


def capture_cell(_line: str, body: str) -> commands.SList:
    """%%sx: gives the lines that the cell prints as a shell script."""
    return commands.getoutput(expand(body))


MAGICS: dict[str, Callable[..., Any]] = {
    **{f"%{name}": partial(run_alias, command) for name, command in ALIASES.items()},
    **{
        f"%{name}": partial(other_installer, name)
        for name in ("uv", "conda", "mamba", "micromamba")
    },
    **{f"%%{name}": partial(script, [name]) for name in ("bash", "sh", "perl", "ruby")},
    **dict.fromkeys(("%%python", "%%python3"), partial(script, [sys.executable])),
    **dict.fromkeys(("%sx", "%system"), commands.getoutput),
    **dict.fromkeys(("%%sx", "%%system", "%%!"), capture_cell),
    **dict.fromkeys(("%%writefile", "%%file"), writefile),
    "%%script": partial(script, []),
    "%alias": alias,
    "%pip": pip,
    "%cd": cd,
    "%pwd": lambda _line: os.getcwd(),
    "%pushd": pushd,
    "%popd": popd,
    "%dirs": lambda _line: list(_pushed),
    "%env": env,
    "%set_env": set_env,
}
