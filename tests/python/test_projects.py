"""A `directory` that was set up on the host works inside, or the claim warns with the cure."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import pytest
from offline import COMMAND, child_environment

import statesandbox as ss

pytestmark = [
    pytest.mark.isolation,
    pytest.mark.filterwarnings("error::statesandbox.SandboxWarning"),
]

PYTHON = "/usr/bin/python3"
ACTIVATE = ". .venv/bin/activate; python -c 'import words'; greet"


def make_virtualenv(project, python=PYTHON):
    venv = project / ".venv"
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "words.py").write_text("print('hello')")
    (venv / "bin/greet").write_text(f"#!{venv}/bin/python\nimport words\n")
    (venv / "bin/greet").chmod(0o755)


def copy_python(prefix):
    """An installation of the system's Python at another place, with a private package."""
    real = Path(PYTHON).resolve()
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(real, prefix / "bin/python3")
    library = prefix / "lib" / real.name
    (library / "site-packages").mkdir(parents=True)
    for path in Path("/usr/lib", real.name).iterdir():
        (library / path.name).symlink_to(path)
    (library / "site-packages/private.py").touch()
    (prefix / "pip.conf").touch()
    return prefix / "bin/python3"


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, check=True)


@pytest.fixture
def worktree(tmp_path, need):
    need("git")
    git(tmp_path, "init", "main")
    git(tmp_path / "main", "commit", "--allow-empty", "-m", "First")
    git(tmp_path / "main", "worktree", "add", "../linked")
    return tmp_path / "linked"


@pytest.fixture(params=["in /tmp", "elsewhere"])
def project(request, tmp_path):
    """The sandbox has a /tmp of its own, so a host path there is a case apart."""
    if request.param == "in /tmp":
        yield tmp_path
        return
    # Whoever runs the tests can write beside the package that they test, or else in /var/tmp.
    beside = Path(ss.__file__).parents[2]
    with tempfile.TemporaryDirectory(dir=beside if os.access(beside, os.W_OK) else None) as path:
        yield Path(path)


def test_a_virtualenv_made_on_the_host_runs(rt, project):
    make_virtualenv(project)
    sb = rt.sandbox(directory=project)
    assert sb.warnings == []
    assert sb.run(ACTIVATE).stdout == "hello\nhello\n"
    sb.restore(sb.checkpoint(), overwrite_host=True)
    fork = sb.fork(workdir="/app")
    for each in (sb, fork):
        assert each.run(ACTIVATE).stdout == "hello\nhello\n"
    fork.run(["touch", project / "new"], check=True)
    assert not (project / "new").exists()


def test_what_a_mount_covers_stays_covered_at_the_host_path(rt, project):
    (project / "secret").write_text("canary")
    (project / "blank").touch()
    sb = rt.sandbox(directory=project, mounts=[ss.Mount(project / "blank", "/workspace/secret")])
    assert sb.run(["cat", project / "secret"], check=True).stdout == ""


def test_a_managed_python_comes_without_its_packages(rt, tmp_path, monkeypatch):
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    prefix = tmp_path / "pyenv/versions/3"
    make_virtualenv(tmp_path / "project", copy_python(prefix))
    sb = rt.sandbox(directory=tmp_path / "project")
    assert sb.run(ACTIVATE).stdout == "hello\nhello\n"
    found = sb.run(["find", prefix, "-name", "p*.*", "-type", "f", "-size", "0"], check=True)
    assert found.stdout == ""
    assert sb.fork().fork().run(ACTIVATE).stdout == "hello\nhello\n"

    # Only a claim that names a host directory may reach the host.
    scratch = rt.sandbox()
    scratch.files.write("v/pyvenv.cfg", f"home = {prefix}/bin\n")
    with pytest.warns(ss.SandboxWarning, match="its Python is in"):
        assert not scratch.fork().files.exists(prefix)


def test_any_other_python_is_named_and_not_taken(rt, tmp_path):
    python = copy_python(tmp_path / "own")
    make_virtualenv(tmp_path / "project", python)
    with pytest.warns(ss.SandboxWarning, match=f'add "{python}" to `tools`'):
        assert not rt.sandbox(directory=tmp_path / "project").files.exists(python)
    cured = rt.sandbox(directory=tmp_path / "project", tools=[python])
    assert cured.run(ACTIVATE).stdout == "hello\nhello\n"


@pytest.mark.parametrize("home", ["versions/3/../../../private/bin", "versions/link/bin"])
def test_a_forged_virtualenv_mounts_nothing(rt, tmp_path, monkeypatch, home):
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    for folder in ("pyenv/versions/3", "private/bin", "private/lib", "project/.venv"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "pyenv/versions/link").symlink_to(tmp_path / "private")
    (tmp_path / "private/lib/canary").touch()
    (tmp_path / "project/.venv/pyvenv.cfg").write_text(f"home = {tmp_path}/pyenv/{home}\n")
    with pytest.warns(ss.SandboxWarning, match="its Python is in"):
        sb = rt.sandbox(directory=tmp_path / "project")
    assert sb.run(["find", tmp_path, "-name", "canary"], check=True).stdout == ""


def test_a_virtualenv_that_has_moved_is_named(rt, tmp_path):
    make_virtualenv(tmp_path)
    saved = rt.sandbox(directory=tmp_path).checkpoint()
    with pytest.warns(ss.SandboxWarning, match=f'it was made at "{tmp_path}/.venv"'):
        rt.sandbox(checkpoint=saved)
    assert rt.sandbox(checkpoint=saved, workdir=tmp_path).run(ACTIVATE).stdout == "hello\nhello\n"


def test_a_virtualenv_made_inside_draws_no_warning(rt):
    sb = rt.sandbox()
    sb.run("python -m venv --without-pip .venv", check=True)
    assert sb.fork().warnings == []


def test_a_linked_worktree_gets_the_mount_to_add(rt, worktree):
    repository = worktree.parent / "main/.git"
    with pytest.warns(ss.SandboxWarning) as raised:
        sb = rt.sandbox(directory=worktree)
    assert [str(warning.message) for warning in raised] == sb.warnings == rt.get(sb.id).warnings
    assert raised[0].filename == __file__
    assert f'"{repository}"' in sb.warnings[0] and "`mounts`" in sb.warnings[0]
    assert not sb.files.exists(repository)

    cured = rt.sandbox(directory=worktree, mounts=[ss.Mount(repository, repository, writable=True)])
    script = "git commit -q --allow-empty -m Second && git worktree prune && git log --format=%s"
    assert cured.run(script).stdout == "Second\nFirst\n"


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        (".git", "gitdir: ../../.git/modules/part\r\n", "the directory that holds both"),
        (".git/objects/info/alternates", "/srv/objects\n", 'borrows the objects in "/srv/objects"'),
        (".git", "gitdir: /srv/\x1b[2J\udcff", r'"/srv/\\x1b\[2J\ufffd"'),
    ],
)
def test_other_paths_that_git_would_miss(rt, tmp_path, path, text, said):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_bytes(os.fsencode(text))
    with pytest.warns(ss.SandboxWarning, match=said):
        rt.sandbox(directory=tmp_path)


def test_a_link_that_leads_out_is_named_until_its_target_is_mounted(rt, tmp_path):
    for name, target in {"data": "/srv/data", "own": tmp_path / "data", "env": "/usr/bin"}.items():
        (tmp_path / name).symlink_to(target)
    with pytest.warns(ss.SandboxWarning, match='see: "data" to "/srv/data". If'):
        rt.sandbox(directory=tmp_path)
    assert rt.sandbox(directory=tmp_path, mounts=[ss.Mount("/usr", "/srv/data")]).warnings == []


def test_odd_files_in_a_project_neither_hang_the_claim_nor_lead_it_out(rt, tmp_path):
    (tmp_path / "project/.venv").mkdir(parents=True)
    os.mkfifo(tmp_path / "project/.git")
    (tmp_path / "private").write_text("home = /canary/bin\n")
    (tmp_path / "project/.venv/pyvenv.cfg").symlink_to(tmp_path / "private")
    assert rt.sandbox(directory=tmp_path / "project").warnings == []


def test_a_warning_that_is_made_an_error_leaves_no_sandbox(rt, worktree):
    with pytest.raises(ss.SandboxWarning):
        rt.sandbox(directory=worktree)
    assert rt.sandboxes() == []


def test_asyncio_raises_the_warnings_at_the_callers_line(state_dir, worktree):
    async def main():
        async with ss.aio.Runtime(state_dir) as rt:
            with warnings.catch_warnings(record=True) as raised:
                warnings.simplefilter("always")
                sb = await rt.sandbox(directory=worktree)
            assert [(str(w.message), w.filename) for w in raised] == [(sb.warnings[0], __file__)]

    asyncio.run(main())


def test_the_command_prints_each_warning_once(state_dir, worktree):
    argv = [*COMMAND, "run", "--directory", worktree, "echo ran"]
    done = subprocess.run(argv, env=child_environment(state_dir), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    [line] = done.stderr.splitlines()
    assert line.startswith("statesandbox: warning: git will not work")


def test_the_link_takes_the_place_of_the_pools_workdir(make_runtime, project):
    (project / "file").write_text("found")
    rt = make_runtime({"pools": {"default": {"min": 0, "workdir": project}}})
    sb = rt.sandbox(directory=project, workdir="/app")
    assert sb.run(["cat", project / "file"]).stdout == "found"
