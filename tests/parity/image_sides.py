"""The two places where a job runs as root in an image: in a sandbox, and under runc.

runc runs in a user namespace whose ids own nothing on the machine. So neither it nor a job can make
a cgroup, set the clock or change a setting of the kernel.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import results
import sides

IMAGE = "parity:latest"
# The first of runc's 65,536 ids: past those that useradd hands out, and before the library's own.
FIRST_ID = 0x6FFF0000
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENV = {"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8"}
DOCKER_CAPABILITIES = [
    *("CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL"),
    *("CAP_MKNOD", "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID"),
    *("CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT"),
]
# What Docker adds to an image.
ETC = {
    "hostname": "parity\n",
    "hosts": "127.0.0.1 localhost parity\n::1 localhost ip6-localhost ip6-loopback\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
}
START_RUNC = """
    mkdir upper work rootfs
    mount -n -t overlay -o lowerdir=../root,upperdir=upper,workdir=work,userxattr,volatile - rootfs
    exec runc --root state --rootless true run --no-new-keyring parity
"""


@contextmanager
def runners(runtime, interrupted):
    """Like sides.runners, with the root that scripts/images.sh made."""
    archive = results.FOLDER / "root.tar"
    if not archive.exists():
        sys.exit(f"{archive} is missing: ./dev test parity-all --image makes it")
    runtime.images.import_(archive, IMAGE)
    with (
        tempfile.TemporaryDirectory(prefix="sbx-parity-", dir="/var/tmp") as scratch,
        _user_namespace() as enter,
    ):
        _unpack(archive, Path(scratch), enter)
        yield {
            "outside": partial(_run_under_runc, interrupted, Path(scratch), enter),
            "inside": partial(sides.run_inside, runtime, image=IMAGE, env=ENV),
        }


@contextmanager
def _user_namespace():
    """Gives the start of a command line that runs a program as that namespace's root."""
    hold = ["unshare", "--user", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            sys.exit("runc needs a user namespace, and unshare could not make one")
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {FIRST_ID} 65536")
        enter = ["nsenter", "--user", f"--target={holder.pid}"]
        # A shell starts a background job with SIGINT ignored, which every test would inherit.
        yield [*enter, "env", "-i", "--default-signal", f"PATH={PATH}"]


def _unpack(archive, scratch, enter):
    """Fills `scratch` with the folder "root", and runc's default config.json."""
    os.chown(scratch, FIRST_ID, FIRST_ID)
    lines = ["mkdir root", "tar -x -C root --numeric-owner --exclude='./dev/*'", "runc spec"]
    lines += [f"printf {shlex.quote(text)} >root/etc/{name}" for name, text in ETC.items()]
    with archive.open("rb") as content:
        argv = [*enter, "sh", "-ec", "\n".join(lines)]
        subprocess.run(argv, cwd=scratch, stdin=content, umask=0o022, check=True)


def _configuration(scratch, script):
    """runc's default, which has a network with only a loopback, changed to be as Docker's is."""
    config = json.loads((scratch / "config.json").read_text())
    config["hostname"] = ETC["hostname"].strip()
    config["root"]["readonly"] = False
    config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "cgroup"]
    del config["linux"]["resources"], config["process"]["rlimits"]
    config["process"] |= {
        # The first shell stays as pid 1, to reap orphans.
        "args": ["bash", "-c", 'setsid --wait bash -c "$0"; exit', script],
        "env": [f"{name}={value}" for name, value in ENV.items()],
        "cwd": "/workspace",
        "terminal": False,
        "noNewPrivileges": False,
        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), DOCKER_CAPABILITIES),
    }
    return config


def _run_under_runc(interrupted, scratch, enter, script, tools, timeout):
    """On an overlay of its own. No job that runs in an image has `tools`."""
    with tempfile.TemporaryDirectory(dir=scratch) as bundle:
        os.chown(bundle, FIRST_ID, FIRST_ID)
        config = Path(bundle, "config.json")
        config.write_text(json.dumps(_configuration(scratch, script)))
        config.chmod(0o644)
        unshare = ["setpriv", "--pdeathsig=KILL"]
        unshare += ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        argv = [*enter, *unshare, "sh", "-ec", START_RUNC]
        return sides.run_on_host(argv, bundle, timeout, interrupted)
