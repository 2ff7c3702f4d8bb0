"""Options and reports as they cross the C ABI."""

from __future__ import annotations

import binascii
import itertools
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InvalidArgument
from ._values import Secret, checkpoint_id, image_name

_DEEPEST = 32
_MOST_VALUES = 500_000
# In bytes, of which each value takes at least one.
_LARGEST_METADATA = 16384
# Their keys are the user's, so one of them may well be "base64".
_USER_MAPS = ("metadata", "env")


class _Allowance:
    """Counts one argument's values, since to convert millions would put off its refusal."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._left = _LARGEST_METADATA if name == "metadata" else _MOST_VALUES

    def take(self, count: int) -> None:
        self._left -= count
        if self._left >= 0:
            return
        if self._name == "metadata":
            raise InvalidArgument(f"metadata: is larger than {_LARGEST_METADATA >> 10} KiB")
        raise InvalidArgument(f"{self._name}: has more than {_MOST_VALUES:,} values")


def dump(arguments: Mapping[str, object]) -> str:
    if not arguments:
        return "{}"
    _check_keys(arguments, "config")
    return json.dumps(
        {key: _plain(item, key, 1, _Allowance(key)) for key, item in arguments.items()}
    )


def _check_keys(table: Mapping[Any, object], name: str) -> None:
    for key in table:
        if not isinstance(key, str):
            raise InvalidArgument(f"{name}: the key {key!r} is not a string")


def _plain(value: object, name: str, depth: int, allowance: _Allowance) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, (str, bytes)):
        return _text(value, name)
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidArgument(f"{name}: {value} is not a finite number; pass None for no limit")
    if value is None or isinstance(value, (int, float)):
        return value
    if depth > _DEEPEST:
        raise InvalidArgument(f"{name}: nested deeper than {_DEEPEST} levels")
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Secret) and name.startswith("secrets"):
        value = vars(value)
    if isinstance(value, Mapping):
        allowance.take(len(value))
        _check_keys(value, name)
        return {
            key: _plain(item, f"{name}.{key}", depth + 1, allowance) for key, item in value.items()
        }
    if isinstance(value, Iterable):
        items = list(itertools.islice(value, _MOST_VALUES + 1))
        allowance.take(len(items))
        return [_plain(item, f"{name}[{i}]", depth + 1, allowance) for i, item in enumerate(items)]
    raise InvalidArgument(f"{name}: cannot take a value of type {type(value).__name__}")


def _text(value: str | bytes, name: str) -> object:
    try:
        data = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
        return data.decode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{name}: holds a lone surrogate, which has no UTF-8 form") from None
    except UnicodeDecodeError:
        return {"base64": binascii.b2a_base64(data, newline=False).decode()}


def load(text: str | None) -> Any:
    """Bytes that are not UTF-8 come back as `os.fsdecode` gives them."""
    if not text:
        return None
    value = json.loads(text)
    return _decoded(value) if '"base64"' in text else value


def _decoded(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    # An image's `config` is its author's JSON, as it stands.
    if not isinstance(value, dict) or key == "config":
        return value
    if len(value) == 1 and isinstance(value.get("base64"), str) and key not in _USER_MAPS:
        return binascii.a2b_base64(value["base64"]).decode("utf-8", "surrogateescape")
    return {name: _decoded(item, name) for name, item in value.items()}


def sandbox_options(options: Any) -> Any:
    """A claim's or a pool's options, with each of this package's values as the library names it."""
    if not isinstance(options, Mapping):
        return options
    named = dict(options)
    if "checkpoint" in named:
        named["checkpoint"] = checkpoint_id(named["checkpoint"])
    if "image" in named:
        named["image"] = image_name(named["image"])
    if type(named.get("user")) is int:
        named["user"] = str(named["user"])
    return with_own_python(named)


def with_own_python(options: dict[str, Any]) -> dict[str, Any]:
    """Points the tool "python" at the running interpreter, which an image has no part in."""
    tools = options.get("tools")
    if not isinstance(tools, (list, tuple, set, frozenset)) or not sys.executable:
        return options
    if options.get("image") is not None:
        return options
    own = {"name": "python", "path": sys.executable}
    return {**options, "tools": [own if tool == "python" else tool for tool in tools]}


def split_config(config: object) -> tuple[str | None, object]:
    """A runtime's configuration as (JSON, path), of which at most one is set."""
    if not isinstance(config, Mapping):
        return None, config
    pools = config.get("pools")
    if isinstance(pools, Mapping):
        config = {**config, "pools": {name: sandbox_options(pool) for name, pool in pools.items()}}
    return dump(config), None
