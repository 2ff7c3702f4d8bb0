"""What every subcommand shares: examples in its help, and the way to the runtime."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import click

import statesandbox as ss

Function = TypeVar("Function", bound=Callable[..., Any])

# As in env(1) and timeout(1), so that a script can tell our failures from its command's.
TIMED_OUT = 124
FAILED = 125
CANNOT_START = 126
NOT_FOUND = 127

TOKEN_VARIABLE = "STATESANDBOX_TOKEN"

# A process that claims one sandbox at most gains nothing from a warm pool.
_NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}

_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)\s*(ms|s|m|h|d|)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[f"statesandbox.{option.name}"] = value


class Command(click.Command):
    """Ends its help with examples, and takes the runtime's options at any depth."""

    def __init__(self, *args: Any, examples: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = inspect.cleandoc(examples).splitlines()
        for flag, metavar, text in (
            ("--state-dir", "DIR", "The state directory. Default: $STATESANDBOX_HOME."),
            ("--config", "FILE", "The runtime's configuration, in TOML or JSON."),
        ):
            self.params.append(
                click.Option(
                    [flag], metavar=metavar, help=text, expose_value=False, callback=_remember
                )
            )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for line in self.examples:
                formatter.write(f"  {line}\n")


class Group(Command, click.Group):
    command_class = Command


def runtime_options() -> dict[str, Any]:
    """The `state_dir` and `config` that the command line gave."""
    meta = click.get_current_context().meta
    return {
        "state_dir": meta.get("statesandbox.state_dir"),
        "config": meta.get("statesandbox.config", _NO_POOL),
    }


@contextlib.contextmanager
def connect() -> Iterator[ss.Client]:
    """The operator's handle on a new runtime, or a tenant's if the environment holds a token."""
    with ss.Runtime(**runtime_options()) as runtime:
        # An empty token is refused like any wrong one: it must not fall back to the operator.
        token = os.environ.get(TOKEN_VARIABLE)
        yield runtime if token is None else runtime.client(token)


def require_operator() -> None:
    if TOKEN_VARIABLE in os.environ:
        raise ss.Forbidden(f"only the operator can do this: unset {TOKEN_VARIABLE}")


@contextlib.contextmanager
def operate() -> Iterator[ss.Runtime]:
    """The operator's handle, for what no tenant may do."""
    require_operator()
    with ss.Runtime(**runtime_options()) as runtime:
        yield runtime


def duration(text: str) -> float | None:
    """Seconds from "90", "1.5m", "12h" or "7d"; None from "none"."""
    if text == "none":
        return None
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a time such as 90, 30s, 5m, 12h, 7d or none")
    return float(match[1]) * _SECONDS[match[2]]


def limit(text: str) -> float | str | None:
    """A number, or None from "none". Other text, such as a size, is for the core to judge."""
    if text == "none":
        return None
    if text.isdecimal():
        return int(text)
    return float(text) if re.fullmatch(r"\d*\.\d+", text) else text


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user typed, so that the core's defaults hold for the rest."""
    context = click.get_current_context()
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }


def flag_group(*flags: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """One decorator for several options, which the help lists in this order."""

    def decorate(function: Function) -> Function:
        for flag in reversed(flags):
            function = flag(function)
        return function

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
