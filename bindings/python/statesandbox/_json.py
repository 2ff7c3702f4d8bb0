"""Options and reports as they cross the C ABI."""

from __future__ import annotations

import binascii
import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InvalidArgument
from ._values import checkpoint_id, image_name

_DEEPEST = 32
# Their keys are the user's, so one of them may well be "base64".
_USER_MAPS = ("metadata", "env")


def dump(arguments: Mapping[str, object]) -> str:
    return json.dumps(_plain(arguments, "", 0)) if arguments else "{}"


def _plain(value: object, name: str, depth: int) -> object:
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
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise InvalidArgument(f"{name or 'config'}: the key {key!r} is not a string")
        prefix = f"{name}." if name else ""
        return {key: _plain(item, prefix + key, depth + 1) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(item, f"{name}[{i}]", depth + 1) for i, item in enumerate(value)]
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
    if not isinstance(value, dict):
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
