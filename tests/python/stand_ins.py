"""Other kinds of host, which root makes out of namespaces of its own."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from offline import offline_prefix

import statesandbox as ss

USER = 61237
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make these hosts")


class StandIn:
    """`folder` has the package and the programs where any user can read them, and `home`."""

    def __init__(self, folder, image):
        self.folder, self.home = folder, folder / "home"
        shutil.copytree(Path(ss.__file__).parent, folder / "statesandbox")
        shutil.copy(Path(__file__).with_name("every_feature.py"), folder)
        shutil.copytree(image, folder / "image")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        self.home.mkdir()
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "PYTHONPATH": str(folder),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def give_home(self, uid):
        os.chown(self.home, uid, uid)

    def every_feature(self, image=True):
        argv = ["python3", self.folder / "every_feature.py", self.home, self.folder / "image"]
        return list(map(str, argv if image else argv[:-1]))

    def run(self, script, *argv, uid=0):
        """Runs `script` as root, in which "$@" runs `argv` as `uid`. Gives what it printed."""
        __tracebackhide__ = True
        if uid:
            self.give_home(uid)
            argv = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *argv]
        done = subprocess.run(
            [*offline_prefix(), "sh", "-ec", script, "sh", *map(str, argv)],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{shlex.join(map(str, argv))}\n{done.stdout}{done.stderr}"
        return done.stdout

    def features(self, script, uid=0, image=True):
        return checked(self.run(script, *self.every_feature(image), uid=uid))


def checked(printed):
    """What every_feature.py printed, once the doctor's verdicts have been held against it."""
    found = json.loads(printed)
    doctor, tried = found["doctor"], found["tried"]
    works = {name: outcome == "works" for name, outcome in tried.items()}
    assert works.pop("images", doctor["images"]["ok"]) == doctor["images"]["ok"], found
    assert doctor["ok"] == all(works.values()), found
    for name, claim in doctor.get("claims", {}).items():
        assert works[name] or not claim["ok"], found
    return doctor, tried


def failures(tried):
    return {name: outcome for name, outcome in tried.items() if outcome != "works"}


@pytest.fixture
def stand_in(busybox_image):
    # Not beneath /var/tmp, which some of these hosts cover.
    folder = Path(tempfile.mkdtemp(prefix="sbx-host-", dir="/tmp"))
    yield StandIn(folder, busybox_image)
    subprocess.run(["rm", "-r", "--one-file-system", folder], check=True)
