"""Images to test with, and an apt repository to install from. conftest.py loads the fixtures.

Each image fixture is the path of an OCI layout that any user can read:

    rt.images.import_(busybox_image, "busybox:test")

The Debian ones come from scripts/images.sh. hosts.py runs a test as each kind of host user.
"""

import contextlib
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from origins import web_server

MADE = Path(os.environ.get("SBX_TEST_IMAGES") or Path(__file__).parents[2] / "build/images")
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MTIME = 1_700_000_000

PASSWD = """\
root:x:0:0:root:/root:/bin/sh
www-data:x:33:33:www-data:/var/www:/bin/false
app:x:1000:1000:app:/home/app:/bin/sh
nobody:x:65534:65534:nobody:/nonexistent:/bin/false
"""
GROUP = "root:x:0:\nwww-data:x:33:\nstaff:x:50:app\napp:x:1000:\nnogroup:x:65534:\n"


def _entry(name, kind, mode, data=b"", owner=(0, 0), target="", attributes=None):
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.size, entry.mtime = kind, mode, len(data), MTIME
    entry.uid, entry.gid = owner
    entry.linkname = target
    entry.pax_headers = {f"SCHILY.xattr.{key}": text for key, text in (attributes or {}).items()}
    return entry, data


def file(name, data="", mode=0o644, **more):
    """An entry for `layer`. Each kind also takes `owner=(uid, gid)` and `attributes={...}`."""
    data = data.encode() if isinstance(data, str) else data
    return _entry(name, tarfile.REGTYPE, mode, data, **more)


def directory(name, mode=0o755, **more):
    return _entry(name, tarfile.DIRTYPE, mode, **more)


def symlink(name, target, **more):
    return _entry(name, tarfile.SYMTYPE, 0o777, target=target, **more)


def hard_link(name, target, mode=0o644, **more):
    return _entry(name, tarfile.LNKTYPE, mode, target=target, **more)


def layer(*entries):
    """An uncompressed tar. `file("etc/.wh.name")` deletes a lower layer's /etc/name."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for entry, data in entries:
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def write_image(path, layers, **config):
    """Writes an OCI layout with the tag "latest" at `path`, and returns that.

    `layers` are uncompressed tars, as bytes or paths, bottom first. `config` has the keys of an
    image's configuration, such as `Env`, `WorkingDir` and `User`.
    """
    path = Path(path)
    blobs = path / "blobs/sha256"
    blobs.mkdir(parents=True)

    def blob(kind, content):
        data = json.dumps(content).encode() if isinstance(content, dict) else content
        digest = hashlib.sha256(data).hexdigest()
        (blobs / digest).write_bytes(data)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)}

    tars = [blob("layer.v1.tar", x.read_bytes() if isinstance(x, Path) else x) for x in layers]
    description = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "created": "2023-11-14T22:13:20Z",
        "config": {"Env": [PATH], **config},
        "rootfs": {"type": "layers", "diff_ids": [tar["digest"] for tar in tars]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": blob("config.v1+json", description),
        "layers": tars,
    }
    tagged = blob("manifest.v1+json", manifest)
    tagged["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    for written in (path, *path.rglob("*")):
        written.chmod(0o755 if written.is_dir() else 0o644)
    return path


def busybox_layer():
    """A root with the host's static BusyBox and no bash, and the accounts of PASSWD and GROUP."""
    program = shutil.which("busybox", path=os.defpath)
    if not program or b"/ld-linux" in (code := Path(program).read_bytes())[:4096]:
        pytest.skip("needs a static BusyBox (busybox-static)")
    applets = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    return layer(
        *map(directory, ("bin", "etc", "home", "usr", "var")),
        directory("home/app", owner=(1000, 1000)),
        directory("var/www", owner=(33, 33)),
        directory("root", 0o700),
        directory("tmp", 0o1777),
        file("etc/passwd", PASSWD),
        file("etc/group", GROUP),
        file("etc/shadow", "root:*:19000:0:99999:7:::\n", 0o600),
        file("bin/busybox", code, 0o755),
        *(symlink(f"bin/{name}", "busybox") for name in sorted(applets)),
    )


def made(name):
    """The path of "debian.tar", "python.tar" or "apt", which scripts/images.sh makes."""
    if not (MADE / ".made").exists():
        pytest.skip(f"the test images are missing: run scripts/images.sh {MADE}")
    return MADE.resolve() / name


@contextlib.contextmanager
def apt_server():
    """Serves the repository on the loopback, and gives the port.

    It has postgresql, nginx, sudo, jq, git, curl, wget, ca-certificates and python3. Claim with
    `host_ports=[port]`, and then call `use_apt_server`. In a test that runs on a host, start it in
    the test's body.
    """
    with web_server(made("apt")) as port:
        yield port


def apt_source(port, name="host.internal"):
    """The line of sources.list for `apt_server`."""
    return f"deb [trusted=yes] http://{name}:{port} ./\n"


def use_apt_server(sb, port):
    """After this, `apt-get update` and `apt-get install` work in a Debian sandbox."""
    sb.files.write("/etc/apt/sources.list", apt_source(port))


@pytest.fixture(scope="session")
def image_folder():
    """A folder for the session's images. Unlike pytest's own, any user can read it."""
    with tempfile.TemporaryDirectory(prefix="sbx-images-") as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture(scope="session")
def debian_image(image_folder):
    """Debian with apt and bash, and no Python."""
    return write_image(image_folder / "debian", [made("debian.tar")], Cmd=["bash"])


@pytest.fixture(scope="session")
def python_image(image_folder):
    """Debian with `python` and `python3`."""
    return write_image(image_folder / "python", [made("python.tar")], Cmd=["python3"])


@pytest.fixture(scope="session")
def busybox_image(image_folder):
    """`busybox_layer` alone, with no User or WorkingDir."""
    return write_image(image_folder / "busybox", [busybox_layer()], Cmd=["sh"])


@pytest.fixture(scope="session")
def nonroot_image(image_folder):
    """BusyBox and a second layer, with the User app, the WorkingDir /srv/app, and an Env."""
    application = layer(
        directory("srv"),
        directory("srv/app", owner=(1000, 1000)),
        file("srv/app/README", "from the image\n", owner=(1000, 1000)),
    )
    return write_image(
        image_folder / "nonroot",
        [busybox_layer(), application],
        User="app",
        WorkingDir="/srv/app",
        Env=["PATH=/srv/app/bin:/bin", "MODE=production", "GREETING=a b=c"],
        Entrypoint=["touch", "/tmp/entry-point-ran"],
    )
