"""`statesandbox doctor` and `statesandbox host`."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import click

import statesandbox as ss

from .base import FAILED, Command, Group, json_option, runtime_options
from .display import as_text, note, print_json, print_table, printable


_HELPER = "statesandbox-helper"


def _print_claims(state: dict[str, Any], claims: dict[str, Any]) -> None:
    where = f"The state directory is {state['path']}" if state["ok"] else "No runtime can open"
    click.echo("\n" + printable(where + (f": {state['detail']}" if state["detail"] else ".")))
    if working := [name for name, tried in claims.items() if tried["ok"]]:
        click.echo(f"\nTried, and working: {', '.join(working)}.")
    for name, tried in claims.items():
        if not tried["ok"]:
            click.echo("\n" + printable(f"Not working: {name}: {tried['detail']}"))


def _print_images(report: dict[str, Any]) -> None:
    verdict = f"can run, with {report['users']} users" if report["ok"] else "cannot run"
    detail = f": {report['detail']}" if report.get("detail") else "."
    click.echo("\n" + printable(f"Images {verdict}{detail}"))
    if report.get("cure"):
        click.echo(printable(f"For images: {report['cure']}"))


@click.command(
    cls=Command,
    examples="""
        statesandbox doctor
        statesandbox doctor --config production.toml --json
    """,
)
@json_option
def doctor(as_json: bool) -> int:
    """Try each isolation layer, each kind of claim, and images, on this host.

    A layer is hard (the kernel enforces it), watched (the runtime does) or off. The exit status
    is 1 if sandboxes cannot run here, or a kind of claim fails.
    """
    report = ss.doctor(**runtime_options())
    if as_json:
        print_json(report)
    else:
        layers = [{"layer": name, **layer} for name, layer in report["layers"].items()]
        print_table(layers, dict.fromkeys(("layer", "state", "detail"), as_text), wrap=["detail"])
        cures: dict[str, list[str]] = {}
        for layer in layers:
            if layer.get("cure"):
                cures.setdefault(layer["cure"], []).append(layer["layer"])
        for cure, names in cures.items():
            click.echo("\n" + printable(f"For {', '.join(names)}: {cure}"))
        if withheld := report.get("etc", {}).get("withheld"):
            changed = "These files differ from their packages, so sandboxes do not see them: "
            click.echo("\n" + printable(changed + ", ".join(withheld)))
        if claims := report.get("claims"):
            _print_claims(report["state"], claims)
        if images := report.get("images"):
            _print_images(images)
        partly = any(tried["ok"] for tried in report.get("claims", {}).values())
        verdict = "can run" if report["ok"] else "lack something" if partly else "cannot run"
        click.echo(f"\nSandboxes {verdict} on this host.")
    return 0 if report["ok"] else 1


@click.group(cls=Group, examples="sudo statesandbox host install")
def host() -> None:
    """Prepare this machine."""


def _write(path: Path, data: bytes, mode: int) -> None:
    """By a rename, since the old helper may be running."""
    os.umask(0o022)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        draft.chmod(mode)
        draft.replace(path)


def _plain_path(text: str) -> Path:
    path = Path(os.path.abspath(text))
    # It goes into the profile, where most signs have a meaning.
    if not re.fullmatch(r"[\w/.+ -]+", str(path.resolve())):
        raise ValueError("a prefix may hold only letters, digits, spaces and / . _ + -")
    return path


@host.command(
    examples="""
        sudo statesandbox host install
        statesandbox host install --prefix /opt/statesandbox --dry-run
    """
)
@click.option(
    "--prefix",
    metavar="DIR",
    type=_plain_path,
    default="/usr/local",
    help="Write beneath DIR. Default: /usr/local, with the profile in /etc.",
)
@click.option("--dry-run", is_flag=True, help="Only say what it would do.")
def install(prefix: Path, dry_run: bool) -> int:
    """Write the helper program and its AppArmor profile, and load the profile.

    Ubuntu 24.04 needs both, and a host that runs no program from memory needs the helper. Run it
    again after an upgrade.
    """
    shipped = Path(ss.__file__).with_name("host")
    is_found = str(prefix) in ("/usr", "/usr/local")
    helper = prefix / "libexec" / _HELPER
    profile = (Path("/") if is_found else prefix) / "etc/apparmor.d" / _HELPER
    rules = (shipped / "apparmor" / _HELPER).read_text(encoding="utf-8")
    rules = rules.replace(f"/usr/{{,local/}}libexec/{_HELPER}", f'"{helper.resolve()}"')
    files = [(helper, (shipped / _HELPER).read_bytes(), 0o755)]
    # An AppArmor that does not know the profile's rule would fail at each boot, and needs none.
    load = ["/sbin/apparmor_parser", "--replace", str(profile)]
    is_older = Path(load[0]).exists() and not Path("/etc/apparmor.d/abi/4.0").exists()
    if not (is_found and is_older):
        files.append((profile, rules.encode(), 0o644))
    for path, data, mode in files:
        try:
            if not dry_run:
                _write(path, data, mode)
        except PermissionError:
            note(f"only root may write {path}: run this through sudo")
            return FAILED
        click.echo(f"{'would write' if dry_run else 'wrote'} {path}")
    if not is_found:
        note(
            f'set helper_path = "{helper}"; on Ubuntu 24.04, also put the profile in /etc/apparmor.d, and load it'
        )
    elif not is_older and Path(load[0]).exists():
        if not dry_run and subprocess.run(load, check=False).returncode != 0:
            note("the profile could not be loaded; in a container, run this on the machine itself")
            return FAILED
        click.echo(f"{'would load' if dry_run else 'loaded'} {profile}")
    return 0
