"""Each wheel in build/wheelhouse, on a root that has only glibc 2.28, Python and BusyBox.

`./dev test wheel` runs this as root, in a network namespace with only a loopback.
"""

import bz2
import gzip
import json
import lzma
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from bare_root import BUILD, COMPILER, GLIBC, USER, WHEELS, BareRoot, python_version
from image_fixtures import busybox_layer, write_image
from registries import docker_registry, make_certificate, skopeo

assert WHEELS, "there is no wheel: run ./dev wheel"

STORES = {
    "Debian": "etc/ssl/certs/ca-certificates.crt",
    "RHEL": "etc/pki/tls/certs/ca-bundle.crt",
    "SUSE": "etc/ssl/ca-bundle.pem",
    "Alpine": "etc/ssl/cert.pem",
}
PULL = """
    try:
        print(rt.sandbox(image="{}/busybox:1").run("id -u").stdout, end="")
    except ss.SandboxError as error:
        print(error)
"""


def output_of(*argv: object) -> str:
    return subprocess.check_output(list(map(str, argv)), text=True)


@pytest.fixture(scope="module", params=WHEELS, ids=python_version)
def wheel(request: pytest.FixtureRequest) -> Path:
    return Path(request.param)


@pytest.fixture(scope="module")
def root(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[BareRoot]:
    path = tmp_path_factory.mktemp("root")
    yield BareRoot(path, wheel)
    shutil.rmtree(path)


@pytest.fixture(scope="module")
def binaries(root: BareRoot) -> list[Path]:
    [packages] = {path.resolve() for path in root.path.glob("opt/python/lib/*/site-packages")}
    [extension] = packages.glob("statesandbox/_native*.so")
    return [extension, *packages.glob("statesandbox.libs/*")]


@pytest.fixture(scope="module")
def registry(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[str, bytes]]:
    """Its address, and the certificate that no store holds yet."""
    folder = tmp_path_factory.mktemp("registry")
    make_certificate(folder)
    layout = write_image(folder / "layout", [busybox_layer()])
    with docker_registry(folder, tls=True) as host:
        skopeo("copy", "--dest-tls-verify=false", f"oci:{layout}", f"docker://{host}/busybox:1")
        yield host, (folder / "cert.pem").read_bytes()


@pytest.fixture
def put(root: BareRoot) -> Iterator[Callable[[str, bytes], None]]:
    """Writes a file into the root, for one test."""
    written = []

    def write(name: str, content: bytes) -> None:
        written.append(root.path / name)
        written[-1].parent.mkdir(parents=True, exist_ok=True)
        written[-1].write_bytes(content)

    yield write
    for path in written:
        path.unlink()


def test_auditwheel_agrees_with_the_tag(wheel: Path) -> None:
    tag = f"manylinux_2_28_{platform.machine()}"
    report = json.loads(output_of("auditwheel", "show", "--json", wheel))
    assert wheel.name.endswith(f"-{tag}.whl")
    assert report["overall_tag"] == tag


def test_the_root_has_the_oldest_glibc_and_none_of_the_libraries(root: BareRoot) -> None:
    assert root.python("import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.28\n"
    for name in ("stdc++", "ssl", "sqlite3", "archive", "curl", "git2"):
        assert not list(root.path.rglob(f"lib{name}.so*"))


def test_it_carries_every_library_but_glibcs(binaries: list[Path]) -> None:
    needed = {
        name for file in binaries for name in output_of("patchelf", "--print-needed", file).split()
    }
    assert needed - {file.name for file in (*binaries, *GLIBC.iterdir())} == {"libgcc_s.so.1"}


@pytest.mark.parametrize("uid", [0, USER])
def test_a_command_a_checkpoint_and_a_patch(root: BareRoot, uid: int) -> None:
    script = """
        sb = rt.sandbox()
        sb.run("echo one > notes", check=True)
        saved = sb.checkpoint()
        sb.run("echo two > notes", check=True)
        print(sb.patch(saved), end="")
        sb.restore(saved)
        print(sb.run("cat notes").stdout, end="")
    """
    assert root.python(script, uid).endswith("@@ -1 +1 @@\n-one\n+two\none\n")


def test_the_command_line(root: BareRoot) -> None:
    assert root.run("statesandbox", "run", "--", "sh", "-c", "echo $PWD") == "/workspace\n"


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_an_imported_image(
    root: BareRoot, put: Callable[[str, bytes], None], compress: Callable[[bytes], bytes]
) -> None:
    put("tmp/root.tar", compress(busybox_layer()))
    script = """
        rt.images.import_("/tmp/root.tar", "127.0.0.1/imported:1")
        print(rt.sandbox(image="127.0.0.1/imported:1", pull="never").run("id -un").stdout, end="")
    """
    assert root.python(script) == "root\n"


@pytest.mark.parametrize("store", STORES)
def test_a_pull_trusts_the_machines_own_store(
    root: BareRoot,
    put: Callable[[str, bytes], None],
    registry: tuple[str, bytes],
    store: str,
    tmp_path: Path,
) -> None:
    host, certificate = registry
    make_certificate(tmp_path)
    put(STORES[store], (tmp_path / "cert.pem").read_bytes())
    assert "to trust its authority" in root.python(PULL.format(host))
    (root.path / STORES[store]).write_bytes(certificate)
    assert root.python(PULL.format(host)) == "0\n"


def test_with_no_store_a_pull_needs_ssl_cert_file(
    root: BareRoot, put: Callable[[str, bytes], None], registry: tuple[str, bytes]
) -> None:
    host, certificate = registry
    put("etc/own.pem", certificate)
    assert "install the package ca-certificates" in root.python(PULL.format(host))
    assert root.python(PULL.format(host), SSL_CERT_FILE="/etc/own.pem") == "0\n"


def test_no_library_looks_in_a_folder_of_the_build(binaries: list[Path]) -> None:
    for binary in binaries:
        assert bytes(BUILD) not in binary.read_bytes(), binary
    [crypto] = (binary for binary in binaries if binary.name.startswith("libcrypto"))
    for setting in (b"OPENSSLDIR", b"ENGINESDIR", b"MODULESDIR"):
        assert setting + b': "/dev/null/' in crypto.read_bytes()


def test_no_symbol_clashes_with_another_libstdcxx_in_the_process(binaries: list[Path]) -> None:
    def exports(binary: Path) -> set[str]:
        listing = output_of("nm", "-D", "--defined-only", "--without-symbol-versions", binary)
        return {name for _, kind, name in map(str.split, listing.splitlines()) if kind != "A"}

    theirs = exports(COMPILER / "lib/libstdc++.so.6")
    assert "__cxa_throw" in theirs
    for binary in binaries:
        assert not exports(binary) & theirs, binary


def test_a_pattern_is_matched_by_the_carried_re2(root: BareRoot) -> None:
    script = """
        process = rt.sandbox().spawn("echo port 8080; cat")
        print(process.expect(r"port \\d{4}", timeout=30))
    """
    assert "port 8080" in root.python(script)


def test_a_forked_child_keeps_no_descriptor_of_the_carried_libuv(root: BareRoot) -> None:
    script = """
        import glob, os
        def kinds():
            links = filter(os.path.lexists, glob.glob("/proc/self/fd/*"))
            return [kind for kind in map(os.readlink, links) if "anon_inode" in kind]
        assert kinds()
        if os.fork() == 0:
            print(kinds(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert root.python(script) == "[]\n"


def test_the_licences_travel_with_the_libraries(binaries: list[Path]) -> None:
    [folder] = binaries[0].parents[1].glob("statesandbox-*.dist-info/licenses/bundled")
    for package, words in {
        "libarchive": "Tim Kientzle",
        "libcurl": "Daniel Stenberg",
        "libgit2": "LINKING EXCEPTION",
        "libseccomp": "Lesser General Public License",
        "libstdcxx": "GCC RUNTIME LIBRARY EXCEPTION",
        "libzlib": "Jean-loup Gailly",
        "openssl": "Apache License",
    }.items():
        assert any(words in text.read_text() for text in (folder / package).iterdir()), package
        assert f"\n{package} " in (folder / "PACKAGES.txt").read_text()
