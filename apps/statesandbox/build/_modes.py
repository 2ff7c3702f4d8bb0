"""The argument of --chmod."""

from __future__ import annotations

import re

import statesandbox as ss

_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_BITS = {"r": 0o444, "w": 0o222, "x": 0o111, "X": 0o111, "s": 0o6000, "t": 0o1000}


def changed_mode(mode: int, change: str, is_directory: bool) -> int:
    """`change` is empty, octal, or symbolic as in "u=rwX,go+r"."""
    if re.fullmatch("0*[0-7]{1,4}", change):
        return int(change, 8)
    for clause in change.split(",") if change else ():
        match = re.fullmatch("([ugoa]*)([-+=])([rwxXst]*)", clause)
        if not match:
            raise ss.InvalidArgument(f"--chmod: {change!r} is not a mode such as 755 or u+x")
        who = bits = 0
        for letter in match[1] or "a":
            who |= _WHO[letter]
        for letter in match[3]:
            if letter != "X" or is_directory or mode & 0o111:
                bits |= _BITS[letter] & who
        mode = {"+": mode | bits, "-": mode & ~bits, "=": mode & ~who | bits}[match[2]]
    return mode
