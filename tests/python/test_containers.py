"""The product under runc, set up as Docker sets it up, with and without the manual's flags."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from stand_ins import USER, checked, failures, needs_root, stand_in  # noqa: F401

pytestmark = needs_root

MANUAL = Path(__file__).parents[2] / "docs/hosts.md"
CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW
    SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"""
# Podman's allowlist has these. Docker's has the first only with SYS_ADMIN, and never the last.
ADMIN_CALLS = """clone clone3 fsconfig fsmount fsopen fspick mount mount_setattr move_mount
    open_tree setns umount umount2 unshare"""
BARRED_CALLS = "pivot_root keyctl"
NAMESPACE_FLAGS, ENOSYS = 0x7E020000, 38


def docker_seccomp(is_admin):
    podmans = json.loads(Path("/usr/share/containers/seccomp.json").read_text())["syscalls"]
    allowed = {
        name for rule in podmans if rule["action"] == "SCMP_ACT_ALLOW" for name in rule["names"]
    }
    allowed -= {*BARRED_CALLS.split(), *([] if is_admin else ADMIN_CALLS.split())}
    rules = [{"names": sorted(allowed), "action": "SCMP_ACT_ALLOW"}]
    if not is_admin:
        plain = {"index": 0, "value": NAMESPACE_FLAGS, "op": "SCMP_CMP_MASKED_EQ"}
        rules.append({"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [plain]})
        rules.append({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS})
    return {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules}


def docker_run(host, flags):
    """Like `docker run FLAGS`, with the home on a volume. The machine here has no AppArmor."""
    words = shlex.split(flags)
    given = list(zip(words[::2], words[1::2]))
    assert {flag for flag, _ in given} <= {"--security-opt", "--cap-add", "--user"}
    added = [value for flag, value in given if flag == "--cap-add"]
    uid = USER if "--user" in words else 0
    host.give_home(uid)
    subprocess.run(["runc", "spec"], cwd=host.folder, check=True)
    config = json.loads((host.folder / "config.json").read_text())
    linux = config["linux"]
    del linux["resources"], config["process"]["rlimits"]
    if "seccomp=unconfined" not in words:
        linux["seccomp"] = docker_seccomp("SYS_ADMIN" in added)
    if "systempaths=unconfined" in words:
        del linux["maskedPaths"], linux["readonlyPaths"]
    held = [f"CAP_{name}" for name in (*CAPABILITIES.split(), *added)]
    config["process"] |= {
        "args": host.every_feature(),
        "env": [f"{name}={value}" for name, value in host.env.items()],
        "user": {"uid": uid, "gid": uid},
        "terminal": False,
        "noNewPrivileges": False,
        "capabilities": dict.fromkeys(
            ("bounding", "effective", "permitted")[: 1 if uid else 3], held
        ),
    }
    config["root"]["readonly"] = False
    config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "cgroup"]
    for path, mode in (
        ("/usr", "ro"),
        ("/etc", "ro"),
        ("/var/lib/dpkg", "ro"),
        (str(host.folder), "rw"),
    ):
        config["mounts"].append({"source": path, "destination": path, "options": ["rbind", mode]})
    (host.folder / "config.json").write_text(json.dumps(config))
    # The machine's cgroups are read-only here, so runc goes on without one of its own.
    script = """
        findmnt -ln -o TARGET -t cgroup,cgroup2 | xargs -r -n 1 mount -n -o remount,bind,ro
        mkdir -p lower/tmp lower/var/tmp upper work rootfs
        chmod 1777 lower/tmp lower/var/tmp
        for name in bin sbin lib lib64; do ln -s usr/$name lower; done
        mount -n -t overlay -o lowerdir=lower,upperdir=upper,workdir=work - rootfs
        runc --root runc --rootless true run --no-new-keyring test
    """
    return checked(host.run(script))


def manual_flags(who):
    """Those of the manual's command that follows the comment "# As WHO"."""
    command = re.search(rf"# As {who}\ndocker run (.*?) -v ", MANUAL.read_text(), re.S)[1]
    return command.replace("\\\n", " ")


@pytest.mark.parametrize("flags", ["", "--user 1000", "--cap-add SYS_ADMIN"])
def test_dockers_defaults_are_refused_with_the_manuals_flags(stand_in, flags):  # noqa: F811
    doctor, tried = docker_run(stand_in, flags)
    cure = doctor["layers"]["namespaces"]["cure"]
    assert tried["commands"].startswith("Unsupported") and cure in tried["commands"]
    for flag in re.findall(r"--\S+ [^-\s]\S+", manual_flags("root")):
        assert flag in cure


@pytest.mark.parametrize("who", ["root", "an ordinary user"])
def test_all_works_with_the_manuals_flags(stand_in, who):  # noqa: F811
    doctor, tried = docker_run(stand_in, manual_flags(who))
    assert failures(tried) == {}
    assert doctor["images"]["users"] == ("real" if who == "root" else "emulated")


def test_root_without_sys_ptrace_is_told_so(stand_in):  # noqa: F811
    doctor, tried = docker_run(stand_in, manual_flags("root").replace("--cap-add SYS_PTRACE", ""))
    assert tried["commands"] == "works"
    for name in ("limits", "mounts", "network"):
        assert "--cap-add SYS_PTRACE" in doctor["claims"][name]["detail"]
        assert "--cap-add SYS_PTRACE" in tried[name]


def test_a_user_under_masked_paths_is_told_so(stand_in):  # noqa: F811
    flags = manual_flags("an ordinary user").replace("--security-opt systempaths=unconfined", "")
    _, tried = docker_run(stand_in, flags)
    assert "/proc/sys" in tried["commands"] and "systempaths=unconfined" in tried["commands"]
