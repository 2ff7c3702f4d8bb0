"""The default template: the host's own programs, with the user and home that E2B's clients assume.

It is a small image with no programs in it. The library lends it the host's, read-only, so it needs
no download, and yet has a root user and a writable root that checkpoints hold whole.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import shutil
import stat
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import statesandbox as ss
from statesandbox import aio

from .errors import log

NAME = "localhost/statesandbox/base:latest"
USER = "user"
HOME = "/home/user"

_LABEL = "statesandbox.host-programs"
_EXTRA_PROGRAMS = "run/statesandbox/bin"
_CONFIG = {
    "User": USER,
    "WorkingDir": HOME,
    "Env": [
        f"PATH={HOME}/.local/bin:/opt/sudo/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:"
        f"/{_EXTRA_PROGRAMS}",
        "LANG=C.UTF-8",
        "SHELL=/bin/bash",
        f"GEM_HOME={HOME}/.local",
        f"npm_config_prefix={HOME}/.local",
    ],
}
# With any of these, the operator has chosen what the default pool runs.
_OWN_ROOT = {"image", "checkpoint", "rootfs", "writable", "tools", "user", "workdir"}


async def configure(
    runtime: aio.Runtime, config_path: str | None, report: dict[str, Any]
) -> dict[str, Any]:
    """The operator's configuration, with this image as the default pool's.

    `runtime` has that configuration, and `report` is what its doctor says of images.
    """
    config = _read(config_path)
    pool = config.setdefault("pools", {}).setdefault("default", {})
    # Also when no pool runs it, since saved sandboxes may.
    config.setdefault("images", {})["host_image"] = NAME
    if _OWN_ROOT & pool.keys():
        return config
    try:
        await _store(runtime, report)
        pool["image"] = NAME
    except ss.Unsupported as error:
        log.warning("the default sandbox has the user `agent`, and no root: %s", error)
        pool["workdir"] = HOME
    return config


def _read(path: str | None) -> dict[str, Any]:
    text = Path(path).read_text("utf-8-sig") if path else ""
    if text.lstrip().startswith("{"):
        return dict(json.loads(text))
    return tomllib.loads(text)


async def _store(runtime: aio.Runtime, report: dict[str, Any]) -> None:
    """An image that is as it should be stays, so that its id does."""
    if not report["ok"]:
        raise ss.Unsupported(f"{report['detail']}; {report['cure']}")
    with tempfile.TemporaryDirectory() as scratch:
        root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
        await _copy_plain_root(runtime, root)
        # Where users are emulated, only uid 0 exists.
        _pack(root, archive, 1000 if report["users"] == "real" else 0)
        labels = {_LABEL: hashlib.sha256(archive.read_bytes() + repr(_CONFIG).encode()).hexdigest()}
        stored = {image.name: image.config.get("Labels") for image in await runtime.images.list()}
        if stored.get(NAME) == labels:
            return
        files = await runtime.images.import_(archive, NAME)
    async with runtime.sandbox(image=files, workdir="/") as sandbox:
        await sandbox.commit(NAME, config={**_CONFIG, "Labels": labels})


async def _copy_plain_root(runtime: aio.Runtime, root: Path) -> None:
    """From a sandbox with no image, whose /etc holds nothing that is private to the host."""
    async with runtime.sandbox() as plain:
        for folder in ("etc", _EXTRA_PROGRAMS):
            (root / folder).parent.mkdir(parents=True, exist_ok=True)
            await plain.files.download(f"/{folder}", root / folder)
    for name in ("bin", "sbin", "lib", "lib32", "lib64", "libx32"):
        if os.path.islink(f"/{name}"):
            (root / name).symlink_to(os.readlink(f"/{name}"))


def _pack(root: Path, archive: Path, uid: int) -> None:
    def rename_agent(name: str, line: str) -> bytes:
        others = [row for row in (root / name).read_text().splitlines() if row[:6] != "agent:"]
        return "\n".join([line, *others, ""]).encode()

    written = {
        "etc/passwd": rename_agent("etc/passwd", f"{USER}:x:{uid}:{uid}::{HOME}:/bin/bash"),
        "etc/group": rename_agent("etc/group", f"{USER}:x:{uid}:"),
        "etc/machine-id": b"",
        # The host's covers it. The library looks here to see that scripts can have bash.
        "usr/bin/bash": b"",
        f"{HOME[1:]}/.profile": b'[ -n "${BASH_VERSION-}" ] && [ -f ~/.bashrc ] && . ~/.bashrc\n',
        f"{HOME[1:]}/.bashrc": b"",
    }
    modes = {}
    if setpriv := shutil.which("setpriv", path="/usr/bin:/bin"):
        # E2B's user may become root, as any call may by naming it. No other user may.
        written["opt/sudo/setpriv"] = Path(setpriv).read_bytes()
        written["opt/sudo/bin/sudo"] = Path(__file__).with_name("sudo.sh").read_bytes()
        modes = {"opt/sudo/setpriv": 0o4750, "opt/sudo/bin/sudo": 0o755}
    folders = {"root": 0o700, "tmp": 0o1777, "var": 0o755, "var/tmp": 0o1777, "var/log": 0o755}
    folders |= dict.fromkeys(("usr", "usr/bin", "opt", "srv", "mnt", "home", HOME[1:]), 0o755)

    def entry(name: str, kind: bytes, mode: int) -> tarfile.TarInfo:
        info = tarfile.TarInfo(name)
        info.type, info.mode = kind, mode
        info.uid = info.gid = uid if f"/{name}/".startswith(f"{HOME}/") else 0
        return info

    def as_roots(found: tarfile.TarInfo) -> tarfile.TarInfo | None:
        found.mode = 0o755 if found.isdir() or found.mode & 0o100 else 0o644
        found.uid = found.gid = found.mtime = 0
        found.uname = found.gname = ""
        return None if found.name in written else found

    with tarfile.open(archive, "w") as tar:
        for path in sorted(root.iterdir()):
            tar.add(path, path.name, filter=as_roots)
        for name, mode in folders.items():
            tar.addfile(entry(name, tarfile.DIRTYPE, mode))
        for name, content in written.items():
            info = entry(name, tarfile.REGTYPE, modes.get(name, 0o644))
            info.gid = uid if info.mode & stat.S_ISUID else info.gid
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
