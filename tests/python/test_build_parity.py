"""Builds give what buildah's do, and other people's Dockerfiles plan."""

import hashlib
import io
import json
import os
import posixpath
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from bench.buildah import private_buildah
from dockerfiles import BASE, CASES, NONROOT, write_context
from hosts import NO_POOL

import statesandbox as ss
from statesandbox.build import build, plan

EVALS = Path(__file__).parents[2] / "build/inspect-evals/inspect_evals"
# Buildah leaves the mount points of its RUN in the image, as empty files and directories.
MOUNT_POINTS = {"proc", "sys", "dev", "run", "etc/hosts", "etc/hostname", "etc/resolv.conf"}


def apply_layer(tree, tar):
    """A hard link becomes the same list as its target."""
    for entry in tar:
        path = posixpath.normpath(entry.name).lstrip("/")
        folder, name = posixpath.split(path)
        if name.startswith(".wh."):
            gone = posixpath.join(folder, "" if name == ".wh..wh..opq" else name[4:])
            for each in [each for each in tree if f"{each}/".startswith(gone.rstrip("/") + "/")]:
                if each != folder:
                    del tree[each]
        elif entry.islnk():
            tree[path] = tree[posixpath.normpath(entry.linkname).lstrip("/")]
        elif path not in ("", "."):
            data = tar.extractfile(entry).read() if entry.isreg() else entry.linkname.encode()
            content = data if len(data) < 200 else hashlib.sha256(data).hexdigest()
            tree[path] = [entry.type, oct(entry.mode & 0o7777), entry.uid, entry.gid, content]


def describe(layers, config):
    """The files that the layers come to, each with all of its names, and the settings."""
    tree, names = {}, {}
    for data in layers:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            apply_layer(tree, tar)
    for path in sorted(tree):
        names.setdefault(id(tree[path]), []).append(path)
    files = {path: (*facts, names[id(facts)]) for path, facts in tree.items()}
    settings = {key: value for key, value in config["config"].items() if value}
    return files, {**settings, "Env": sorted(settings["Env"])}


def read_image(read, manifest):
    manifest = json.loads(manifest)
    layers = [read(each["digest"][7:]) for each in manifest["layers"]]
    return describe(layers, json.loads(read(manifest["config"]["digest"][7:])))


def ours(rt, context, **options):
    archive = context.with_suffix(".tar")
    rt.images.export(build(rt, context, "ours", **options), archive)
    with tarfile.open(archive) as tar:
        [listed] = json.load(tar.extractfile("index.json"))["manifests"]

        def read(digest):
            return tar.extractfile(f"blobs/sha256/{digest}").read()

        return read_image(read, read(listed["digest"][7:]))


def theirs(buildah, context, case):
    options = [f"--build-arg={name}={value}" for name, value in case.args.items()]
    buildah.build(context, "theirs", f"--target={case.target}", *options)
    saved = context.with_suffix(".saved")
    buildah("push", "--quiet", "--disable-compression", "theirs", f"dir:{saved}")
    files, settings = read_image(
        lambda digest: (saved / digest).read_bytes(), (saved / "manifest.json").read_text()
    )
    # These describe the container that Docker's format was once committed from.
    for key in ("Hostname", "Image", "ArgsEscaped"):
        settings.pop(key, None)
    return {path: facts for path, facts in files.items() if path not in MOUNT_POINTS}, settings


@pytest.fixture(scope="module")
def builder(tmp_path_factory, busybox_image, nonroot_image):
    with ss.Runtime(tmp_path_factory.mktemp("state"), NO_POOL) as rt:
        rt.images.import_(busybox_image, BASE)
        rt.images.import_(nonroot_image, NONROOT)
        yield rt


@pytest.fixture(scope="module")
def buildah(tmp_path_factory, busybox_image, nonroot_image):
    if os.geteuid() != 0 or not shutil.which("buildah"):
        pytest.skip("needs buildah, and root to keep it apart from the machine")
    with private_buildah(tmp_path_factory.mktemp("peer") / "buildah") as peer:
        peer.load(busybox_image, BASE)
        peer.load(nonroot_image, NONROOT)
        yield peer


@pytest.mark.parametrize("name", CASES)
def test_the_files_and_settings_equal_buildahs(builder, buildah, tmp_path, name):
    case = CASES[name]
    context = write_context(tmp_path / "context", case.text, case.ignore)
    files, settings = ours(builder, context, args=case.args, target=case.target, pull="never")
    (context / "Dockerfile").write_text(case.for_buildah or case.text)
    expected_files, expected_settings = theirs(buildah, context, case)
    assert files == expected_files
    assert settings == expected_settings


@pytest.mark.parametrize(
    "name", ["run", "dockerignore", "stages", "settings", "escape", "heredocs"]
)
def test_a_bom_crlf_and_lower_case_make_no_difference(builder, tmp_path, name):
    encoding = "utf-16" if name == "run" else "utf-8-sig"
    newline = "\r" if name == "stages" else "\r\n"
    case = CASES[name]
    context = write_context(tmp_path / "context", case.text, case.ignore)
    clean = ours(builder, context, pull="never")
    keywords = r"^(FROM|RUN|COPY|ARG|ENV|LABEL|WORKDIR|EXPOSE|HEALTHCHECK|CMD)\b| AS | CMD "
    lower = re.sub(keywords, lambda word: word[0].lower(), case.text, flags=re.MULTILINE)
    (context / "Dockerfile").write_text(lower, encoding, newline=newline)
    # Without its comment, so that the mark comes just before a pattern.
    (context / ".dockerignore").write_text(
        case.ignore.partition("\n")[2], encoding, newline=newline
    )
    assert ours(builder, context, pull="never", cache=False) == clean


def test_every_dockerfile_of_inspect_evals_plans():
    if not EVALS.exists():
        pytest.skip("needs inspect-evals, which `./dev test python` installs")
    # A Jinja template is not yet a Dockerfile.
    paths = [path for path in EVALS.rglob("*Dockerfile*") if path.suffix != ".j2"]
    assert len(paths) > 100
    for path in paths:
        text = path.read_text()
        stage = plan(text)
        last_from = list(re.finditer(r"(?mi)^FROM\s", text))[-1]
        assert stage.line == text.count("\n", 0, last_from.start()) + 1, path
        rest = text[last_from.start() :]
        runs = [step for step in stage.steps if step.text.startswith("RUN ")]
        assert len(runs) == len(re.findall(r"(?m)^ *RUN\s", rest)), path
