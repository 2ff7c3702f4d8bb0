"""Installs the project by each route that a user has, outside the checkout, and uses it.

The routes share one ccache, so only the first compiles the library. That needs every build
directory to be two levels under its sources, as build/<name> is.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

CHECKOUT = Path(__file__).parents[2]
CONSUMER = Path(__file__).parent / "consumer"
SCRIPT = "echo $(whoami) $PWD"
INSIDE = "agent /workspace\n"
PYTHON_USER = f"import statesandbox as ss; print(ss.Sandbox().run({SCRIPT!r}).stdout, end='')"
NODE_USER = f"Sandbox.create().then(s => s.run({SCRIPT!r})).then(r => console.log(r.stdout.trim()))"
CURE = "sudo apt-get install libseccomp-dev"


class Machine:
    """A directory outside the checkout, and an environment that knows nothing of the checkout."""

    def __init__(self, root):
        self.root = root
        (root / "tmp").mkdir()
        ours = ("PYTHONPATH", "SBX_", "STATESANDBOX_", "CCACHE_", "CMAKE_", "GIT_")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        self.env.update(
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            TMPDIR=str(root / "tmp"),
            STATESANDBOX_HOME=str(root / "state"),
            # Otherwise pip calls the same compiler by another name, and misses the cache.
            CXX=os.environ.get("CXX", "c++"),
            CMAKE_CXX_COMPILER_LAUNCHER="ccache",
            CMAKE_BUILD_PARALLEL_LEVEL=str(len(os.sched_getaffinity(0))),
            CCACHE_DIR=os.environ.get("CCACHE_DIR", str(root / "ccache")),
            CCACHE_BASEDIR=str(root),
            CCACHE_NOHASHDIR="1",
            SKBUILD_BUILD_DIR="build/wheel",
            PIP_NO_CACHE_DIR="1",
            npm_config_cache=str(root / "npm-cache"),
        )

    def run(self, *argv, cwd=None, fails=False, **env):
        """Gives stdout, and stderr with it where the command is meant to fail."""
        done = subprocess.run(
            list(map(str, argv)),
            cwd=cwd or self.root,
            env={**self.env, **env},
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode != 0) == fails, f"{argv}\n{done.stdout}\n{done.stderr}"
        return done.stdout + done.stderr if fails else done.stdout

    def clone(self, repository, name):
        self.run("git", "clone", "-q", repository, name)
        return self.root / name

    def virtualenv(self, name):
        self.run(sys.executable, "-m", "venv", name)
        return self.root / name / "bin"

    def node_project(self, name):
        project = self.root / name
        project.mkdir()
        (project / "package.json").write_text('{"private": true}')
        return project

    def assert_node_works(self, project):
        for kind, load in [
            ("commonjs", 'const { Sandbox } = require("statesandbox")'),
            ("module", 'import { Sandbox } from "statesandbox"'),
        ]:
            program = f"{load}; {NODE_USER}"
            assert self.run("node", f"--input-type={kind}", "-e", program, cwd=project) == INSIDE


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    root = tmp_path_factory.mktemp("packages")
    yield Machine(root)
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def repository(machine):
    """A git repository of the checkout's present files, committed or not."""
    target = machine.root / "repository"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in machine.run(*listing, cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, target / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (
        ["init", "-q"],
        ["add", "."],
        [*identity, "commit", "-qm", "Snapshot"],
    ):
        machine.run("git", *step, cwd=target)
    return target


@pytest.fixture(scope="module")
def without_libseccomp(machine):
    """The variables under which pkg-config knows every library but one."""
    folder = machine.root / "pkgconfig"
    folder.mkdir()
    for place in machine.run("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for file in Path(place).glob("*.pc"):
            if file.stem != "libseccomp":
                shutil.copy(file, folder)
    return {"PKG_CONFIG_LIBDIR": str(folder), "PKG_CONFIG_PATH": ""}


@pytest.fixture(scope="module")
def prefix(machine, repository):
    """An installation that has been moved, and whose sources and build are gone."""
    source = machine.clone(repository, "c-source")
    machine.run("cmake", "-S", source, "-B", source / "build/c")
    machine.run("cmake", "--build", source / "build/c")
    machine.run("cmake", "--install", source / "build/c", "--prefix", machine.root / "staged")
    shutil.rmtree(source)
    return (machine.root / "staged").rename(machine.root / "prefix")


@pytest.fixture(scope="module")
def wheel(machine, repository):
    """Built from the sdist, which shows that to be whole, and then repaired."""
    source = machine.clone(repository, "python-source")
    machine.run(sys.executable, "-m", "build", cwd=source)
    [raw] = source.glob("dist/*.whl")
    machine.run(sys.executable, "-m", "auditwheel", "repair", raw, "-w", "wheelhouse")
    [repaired] = machine.root.glob("wheelhouse/*.whl")
    shutil.rmtree(source)
    return repaired


@pytest.fixture(scope="module")
def tarball(machine, repository):
    source = machine.clone(repository, "node-source")
    machine.run("npm", "ci", "--ignore-scripts", cwd=source)
    machine.run("npm", "pack", "--pack-destination", machine.root, cwd=source)
    shutil.rmtree(source)
    [packed] = machine.root.glob("statesandbox-*.tgz")
    return packed


def test_a_c_program_builds_through_find_package(machine, prefix):
    build = machine.root / "consumer"
    machine.run("cmake", "-S", CONSUMER, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    machine.run("cmake", "--build", build)
    assert machine.run(build / "shared", SCRIPT) == INSIDE
    assert machine.run(build / "static", SCRIPT) == INSIDE
    assert "libsandbox.so.1 " in machine.run("ldd", build / "shared")
    assert "libsandbox" not in machine.run("ldd", build / "static")


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_a_c_program_builds_through_pkg_config(machine, prefix, linking):
    [description] = prefix.rglob("libsandbox.pc")
    query = ["pkg-config", "--cflags", "--libs", "libsandbox"]
    search = {"PKG_CONFIG_PATH": str(description.parent)}
    if linking == "static":
        flags = machine.run(*query, "--static", **search).replace("-lsandbox", "-l:libsandbox.a")
        loader = {}
    else:
        flags = machine.run(*query, **search)
        loader = {"LD_LIBRARY_PATH": str(description.parents[1])}
    program = machine.root / f"pkg-config-{linking}"
    machine.run(
        "cc",
        "-std=c99",
        "-Wall",
        "-Werror",
        CONSUMER / "main.c",
        *flags.split(),
        "-o",
        program,
    )
    assert machine.run(program, SCRIPT, **loader) == INSIDE


def assert_helper_works(machine, wheel, helper, profile):
    """A helper serves any library that was built from the same sources."""
    assert "profile statesandbox-helper" in profile.read_text()
    config = {"helper_path": str(helper)}
    code = PYTHON_USER.replace("ss.Sandbox()", f"ss.Runtime(config={config}).sandbox()")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(machine.root / "unpacked")
    assert machine.run(sys.executable, "-c", code, cwd=machine.root / "unpacked") == INSIDE


def test_each_package_provides_the_helper_and_its_profile(machine, prefix, wheel, tarball):
    name = "statesandbox-helper"
    assert_helper_works(
        machine, wheel, prefix / "libexec" / name, prefix / "share/libsandbox/apparmor" / name
    )
    project = machine.node_project("helper-user")
    machine.run("npm", "install", tarball, cwd=project)
    package = project / "node_modules/statesandbox"
    assert_helper_works(
        machine,
        wheel,
        package / "bindings/node/prebuilt" / name,
        package / "packaging/apparmor" / name,
    )


def test_the_wheel_needs_no_compiler(machine, wheel):
    scripts = machine.virtualenv("wheel-venv")
    machine.run(scripts / "pip", "install", "--only-binary=:all:", wheel, PATH=str(scripts))
    assert machine.run(scripts / "python", "-c", PYTHON_USER) == INSIDE
    assert machine.run(scripts / "statesandbox", "run", "--", "sh", "-c", SCRIPT) == INSIDE
    host = machine.root / "host"
    machine.run(scripts / "statesandbox", "host", "install", "--prefix", host)
    name = "statesandbox-helper"
    assert_helper_works(machine, wheel, host / "libexec" / name, host / "etc/apparmor.d" / name)


def test_the_wheel_holds_the_package_and_its_libraries_and_no_more(wheel):
    assert "manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    tops = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert tops == {"statesandbox", "statesandbox.libs"}
    assert any(name.startswith("statesandbox.libs/libre2") for name in names)
    apps = CHECKOUT / "apps"
    modules = {str(file.relative_to(apps)) for file in apps.rglob("*.py")}
    assert modules and modules <= set(names)


def test_pip_installs_from_git(machine, repository):
    scripts = machine.virtualenv("git-venv")
    machine.run(scripts / "pip", "install", f"git+file://{repository}")
    assert machine.run(scripts / "python", "-c", PYTHON_USER) == INSIDE


def test_the_npm_tarball_needs_no_compiler(machine, tarball):
    project = machine.node_project("tarball-user")
    machine.run("npm", "install", tarball, cwd=project, CXX="no-such-compiler")
    machine.assert_node_works(project)


def test_an_npm_addon_that_cannot_load_names_the_cure_and_can_be_rebuilt(
    machine, tarball, without_libseccomp
):
    project = machine.node_project("other-machine")
    machine.run("npm", "install", tarball, cwd=project)
    [addon] = project.rglob("prebuilt/*.node")
    machine.run("patchelf", "--replace-needed", "libseccomp.so.2", "libseccomp.so.99", addon)
    assert CURE in machine.run("node", "-e", 'require("statesandbox")', cwd=project, fails=True)

    rebuild = ["npm", "rebuild", "statesandbox"]
    assert "sudo apt-get install g++" in machine.run(
        *rebuild, cwd=project, fails=True, CXX="absent"
    )
    assert CURE in machine.run(*rebuild, cwd=project, fails=True, **without_libseccomp)
    machine.run(*rebuild, cwd=project)
    machine.assert_node_works(project)


def test_npm_installs_from_git(machine, repository):
    project = machine.node_project("git-user")
    machine.run("npm", "install", f"git+file://{repository}", cwd=project)
    machine.assert_node_works(project)


def test_cmake_names_the_cure_for_a_missing_library(machine, repository, without_libseccomp):
    configure = ["cmake", "-S", repository, "-B", "lacking"]
    assert CURE in machine.run(*configure, fails=True, **without_libseccomp)


def test_pip_names_the_cure_for_a_missing_library(machine, repository, without_libseccomp):
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        f"git+file://{repository}",
    ]
    assert CURE in machine.run(*build, fails=True, **without_libseccomp)
