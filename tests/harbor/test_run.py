"""An unmodified `harbor run`, in a network that has only a loopback."""

import json
import sys
from pathlib import Path

import pytest
import tasks
from image_fixtures import apt_source, file, layer, made, write_image
from offline import run_offline
from origins import add_wheel

import statesandbox as ss

COMPILER = Path(__file__).parents[2] / "build/harbor-image/root.tar"
PORT = 8080
SETTINGS = f"""
internet = ["mirror.test:{PORT}"]
sandbox.pull = "never"
[runtime.network.hosts]
"mirror.test" = "127.0.0.1"
"""
PIP = f"[global]\nindex-url = http://mirror.test:{PORT}/simple\ntrusted-host = mirror.test\n"
# Runs its arguments beside a web server for the folder `mirror`.
WITH_MIRROR = f"""
import subprocess, sys
sys.path.insert(0, {str(Path(__file__).parents[1] / "python")!r})
from origins import web_server
with web_server("mirror", port={PORT}):
    sys.exit(subprocess.call(sys.argv[1:]))
"""

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has the mirror, the settings, and a state directory with the base images."""
    folder = tmp_path_factory.mktemp("harbor")
    add_wheel(folder / "mirror")
    for entry in made("apt").iterdir():
        (folder / "mirror" / entry.name).symlink_to(entry)
    (folder / "settings.toml").write_text(SETTINGS)
    mirrors = layer(
        file("etc/apt/sources.list", apt_source(PORT, "mirror.test")), file("etc/pip.conf", PIP)
    )
    with ss.Runtime(folder / "state") as rt:
        for name, root in {"base": made("python.tar"), "compiler": COMPILER}.items():
            rt.images.import_(write_image(folder / name, [root, mirrors]), name)
    return folder


def harbor_run(folder, job, agent, files_by_task):
    """Gives each task's trial folder, by name."""
    for name, files in files_by_task.items():
        tasks.write(folder / "tasks" / job / name, files)
    argv = [sys.executable, "-c", WITH_MIRROR, "env", "HARBOR_TELEMETRY=0", "harbor", "run"]
    argv += ["--path", f"tasks/{job}", "--agent", agent, "--job-name", job, "--n-concurrent", "3"]
    argv += ["--env", "statesandbox.harbor:Environment", "--ek", "config=settings.toml"]
    run_offline(argv, folder / "state", folder, timeout=1700)
    return {
        x.parent.name.split("__")[0]: x.parent for x in folder.glob(f"jobs/{job}/*/result.json")
    }


def result(trial):
    return json.loads((trial / "result.json").read_text())


def assert_reward(trial, reward):
    outcome = result(trial)
    assert outcome["exception_info"] is None, outcome["exception_info"]["exception_traceback"]
    logs = "\n".join(path.read_text()[-2000:] for path in trial.glob("*/*.txt"))
    assert outcome["verifier_result"]["rewards"] == {"reward": reward}, logs


@pytest.fixture(scope="module")
def solved(folder):
    return harbor_run(folder, "solved", "oracle", tasks.TASKS)


@pytest.fixture(scope="module")
def untouched(folder):
    return harbor_run(folder, "untouched", "nop", tasks.TASKS)


@pytest.mark.parametrize("name", tasks.TASKS)
def test_the_oracle_passes(solved, name):
    assert_reward(solved[name], 1)


@pytest.mark.parametrize("name", tasks.TASKS)
def test_doing_nothing_fails(untouched, name):
    assert_reward(untouched[name], 0)


def test_artifacts_reach_the_trials_folder(solved):
    found = {x.name: x.read_text() for x in solved["artifacts"].glob("artifacts/**/[nr]*t*")}
    assert (found["note"], found["report"]) == ("kept\n", "kept\n")


def compose(text):
    return tasks.task("true", "true", compose=text, Dockerfile="FROM base")


FAULTS = {
    "sidecar": (compose("services: {db: {image: base}}"), "several services (db, main)"),
    "privileged": (compose("services: {main: {privileged: true}}"), "privileged"),
    "context": (compose("services: {main: {build: ..}}"), "outside the task's folder"),
    "build": (tasks.task("", "", Dockerfile="FROM base\nRUN echo why; false"), "line 2"),
    "host": (
        tasks.task(
            "",
            "",
            '[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["other.test"]',
            Dockerfile="FROM base",
        ),
        "other.test",
    ),
    "slow-build": (
        tasks.task(
            "", "", "[environment]\nbuild_timeout_sec = 3", Dockerfile="FROM base\nRUN sleep 9999"
        ),
        "timed out",
    ),
}


@pytest.fixture(scope="module")
def faulty(folder):
    return harbor_run(folder, "faulty", "oracle", {name: x[0] for name, x in FAULTS.items()})


@pytest.mark.parametrize("name", FAULTS)
def test_a_task_that_cannot_run_says_why(faulty, name):
    assert FAULTS[name][1] in result(faulty[name])["exception_info"]["exception_message"]
