"""What docs/compatibility.md says differs in an image. test_image_root.py covers emulated users."""

import struct

from hosts import on_every_host, on_one_host
from image_fixtures import directory, file, hard_link, layer, made, write_image

import statesandbox as ss

# A file capability, as setcap writes it: CAP_NET_BIND_SERVICE, permitted and effective.
CAPABILITY = struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0)
REFUSED = {
    "os.chroot('/')": "EPERM",
    "os.mknod('/null', 0o020666, os.makedev(1, 3))": "EPERM",
    "socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)": "EPERM",
    f"os.setxattr('/srv/one', 'security.capability', {CAPABILITY})": "EPERM",
    "os.getxattr('/srv/capable', 'security.capability')": "ENODATA",
    "socket.sethostname('other')": "EPERM",
    "os.symlink('/tmp', '/dev/log')": "EROFS",
    "os.mkdir('/sys/new')": "EROFS",
    "os.stat('/sys/class')": "ENOENT",
}


def outcome(sb, call):
    """The name of the errno that a line of Python fails with, or "ok"."""
    code = f"""import errno, os, socket
try: {call}; print("ok")
except OSError as error: print(errno.errorcode[error.errno])"""
    return sb.run(["python3", "-c", code], check=True).stdout.strip()


@on_every_host
def test_an_image_differs_from_a_machine_as_the_manual_says(host):
    files = layer(
        directory("srv"),
        directory("srv/folder"),
        file("srv/one", "first\n"),
        hard_link("srv/two", "srv/one"),
        file("srv/capable", attributes={"security.capability": CAPABILITY.decode()}),
    )
    rt = host.runtime()
    rt.images.import_(write_image("layout", [made("python.tar"), files]), "test:1")
    sb = rt.sandbox(image="test:1")
    as_root = host.name == "R"

    sb.run("echo second >>/srv/one; mkdir /new /saved", check=True)
    assert sb.files.read_text("/srv/two") == ("first\nsecond\n" if as_root else "first\n")
    assert outcome(sb, "os.rename('/new', '/moved')") == "ok"
    resumed = rt.sandbox(checkpoint=sb.checkpoint())
    for one, path in ((sb, "/srv/folder"), (resumed, "/saved")):
        assert outcome(one, f"os.rename('{path}', '/renamed')") == ("ok" if as_root else "EXDEV")

    assert {call: outcome(sb, call) for call in REFUSED} == REFUSED
    assert outcome(sb, "os.mkfifo('/dev/shm/fifo')") == "ok"
    assert outcome(sb, "os.chown('/srv/one', 65536, 0)") == ("EINVAL" if host.has_users else "ok")

    assert outcome(sb, "os.fsync(os.open('/srv/one', os.O_WRONLY))") == "ok"
    assert "volatile" in sb.run("grep ' / overlay ' /proc/mounts").stdout


@on_one_host
def test_a_jdk_in_an_image_runs_as_it_is_even_if_mounted(host, busybox_image):
    jdk = host.folder / "jdk"
    for part in ("bin", "lib/jli"):
        (jdk / part).mkdir(parents=True)
    (jdk / "bin/java").write_text('#!/bin/sh\necho "$@$JAVA_TOOL_OPTIONS"')
    (jdk / "bin/java").chmod(0o755)
    rt = host.runtime()
    rt.images.import_(busybox_image, "test:1")
    sb = rt.sandbox(image="test:1", mounts=[ss.Mount(jdk, "/jdk")])
    assert sb.run("/jdk/bin/java", check=True).stdout == "\n"
    hinted = sb.run("JAVA_TOOL_OPTIONS=$STATESANDBOX_JAVA_OPTIONS /jdk/bin/java").stdout
    assert hinted.startswith("-XX:MaxRAMPercentage=")
