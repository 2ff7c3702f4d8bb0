"""Keeps each job's output and outcomes under build/parity, to be read and to resume from."""

import json
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "build/parity"


def path(job, ending):
    return FOLDER / f"{job.name.replace(':', '/')}.{ending}"


def write(job, ending, text):
    """Whole or not at all, since a run may be interrupted."""
    partial = path(job, ending + ".partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.write_text(text, encoding="utf-8", errors="replace")
    partial.replace(path(job, ending))


def save(job, step, value):
    write(job, f"{step}.json", json.dumps(value, indent=1))


def load(job, step):
    """None if that step has not been done."""
    file = path(job, f"{step}.json")
    return json.loads(file.read_text()) if file.exists() else None


def forget(job, *steps):
    for step in steps:
        path(job, f"{step}.json").unlink(missing_ok=True)
