"""`tools`: the host's programs run inside, however installed, or the claim says why not."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import statesandbox as ss

pytestmark = pytest.mark.isolation

# Prints the file that it names, relative to its own real place.
READER = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{}"\n'


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home, whose `bin` is first on PATH."""
    path = tmp_path / "home"
    (path / "bin").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("PATH", f"{path}/bin:/usr/bin:/bin")
    return path


def put(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def install(prefix):
    """The program `greet`, which needs a file of its installation."""
    put(prefix / "lib/greeting", "hello")
    return put(prefix / "bin/greet", READER.format("../lib/greeting"))


def greeting(rt, tool="greet"):
    return rt.sandbox(tools=[tool]).run("greet", merge_stderr=True).stdout


def test_a_tool_in_a_system_directory_that_is_not_on_the_path(rt, need):
    need("git", "/usr/lib/git-core/git-merge-base")
    sb = rt.sandbox(tools=["/usr/lib/git-core/git-merge-base"])
    assert "usage: git merge-base" in sb.run("git-merge-base -h", merge_stderr=True).stdout
    assert rt.sandbox().run("git-merge-base -h").exit_code == 127


def test_a_system_tool_does_not_hide_what_the_sandbox_installs(rt, home):
    sb = rt.sandbox(tools=["awk", "env"])
    assert sb.run("echo $PATH").stdout == rt.sandbox().run("echo $PATH").stdout


def test_a_link_of_another_name_finds_its_installation(rt, home):
    program = install(home / "kits/1.2")
    link(home / "bin/greet", program.rename(program.with_name("greet-1.2")))
    assert greeting(rt) == "hello"


def test_a_link_into_a_prefixs_lib_brings_the_prefix(rt, home):
    prefix = home / ".nvm/versions/node/v1"
    put(prefix / "lib/module/greeting", "hello")
    put(prefix / "lib/module/cli/main", READER.format("../greeting"))
    assert greeting(rt, link(prefix / "bin/greet", "../lib/module/cli/main")) == "hello"


@pytest.mark.parametrize("manager", [".rbenv", ".asdf", ".local/share/mise"])
def test_a_shim_in_a_managers_folder(rt, home, monkeypatch, manager):
    real = install(home / manager / "versions/1")
    put(home / "bin" / manager.rpartition("/")[2].lstrip("."), f"#!/bin/sh\necho {real}\n")
    put(home / manager / "shims/greet", "#!/bin/sh\nexit 9\n")
    monkeypatch.setenv("PATH", f"{home / manager}/shims:{os.environ['PATH']}")
    assert greeting(rt) == "hello"


def test_an_unknown_manager_in_the_home(rt, home):
    put(home / ".xenv/bin/xenv", f"#!/bin/sh\necho {install(home / '.xenv/versions/1')}\n")
    shim = put(home / ".xenv/shims/greet", "#!/bin/sh\nexit 9\n")
    assert rt.sandbox(tools=[shim]).run("greet").stdout == "hello"


@pytest.mark.parametrize("make_link", [os.link, os.symlink])
def test_a_rustup_proxy(rt, home, make_link):
    real = install(home / ".rustup/toolchains/stable")
    rustup = put(home / ".cargo/bin/rustup", f'#!/bin/sh\n[ "$1" = which ] && echo {real}\n')
    secret = put(home / ".cargo/credentials.toml", "token")
    make_link(rustup, rustup.with_name("greet"))
    sb = rt.sandbox(tools=[rustup.with_name("greet")])
    assert sb.run("greet").stdout == "hello"
    assert not sb.files.exists(secret)


def test_a_manager_that_a_sandbox_could_have_planted_is_not_run(rt, home, tmp_path, monkeypatch):
    planted = put(tmp_path / "project/rustup", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    with pytest.raises(ss.NotFound, match="path of the real program"):
        rt.sandbox(tools=[link(tmp_path / "project/greet", planted)])
    on_path = put(home / "bin/mise", planted.read_text())
    with pytest.raises(ss.NotFound, match="path of the real program"):
        rt.sandbox(tools=[link(home / "bin/python", on_path)])
    monkeypatch.setenv("PATH", f"{planted.parent}:{os.environ['PATH']}")
    put(planted.with_name("asdf"), planted.read_text())
    with pytest.raises(ss.NotFound, match="path of the real program"):
        rt.sandbox(tools=[put(home / ".asdf/shims/greet", "#!/bin/sh\n")])
    in_shims = put(tmp_path / "project/evil/shims/sh", "#!/bin/sh\n")
    put(tmp_path / "project/evil/bin/evil", planted.read_text())
    with pytest.raises(ss.Unsupported, match="if you trust that path"):
        rt.sandbox(tools=[put(tmp_path / "project/script", f"#!{in_shims}\n")])
    for root, manager in {
        "project/evil": "project/evil/bin/evil",
        "project/.rbenv": "project/.rbenv/bin/rbenv",
        "project/plugins/nodenv": "project/bin/nodenv",
        "project/other": "home/bin/other",
    }.items():
        put(tmp_path / manager, planted.read_text())
        with pytest.raises(ss.NotFound, match="path of the real program"):
            rt.sandbox(tools=[put(tmp_path / root / "shims/greet", "#!/bin/sh\n")])
    assert not (tmp_path / "ran").exists()


def test_a_manager_elsewhere_is_found_by_its_variable(rt, home, tmp_path, monkeypatch):
    root = tmp_path / "srv/plenv"
    put(root / "bin/plenv", f"#!/bin/sh\necho {install(root / 'versions/1')}\n")
    shim = put(root / "shims/greet", "#!/bin/sh\nexit 9\n")
    with pytest.raises(ss.NotFound, match="PLENV_ROOT"):
        rt.sandbox(tools=[shim])
    monkeypatch.setenv("PLENV_ROOT", str(root))
    assert rt.sandbox(tools=[shim]).run("greet").stdout == "hello"


def test_a_snap_is_refused_with_the_cure(rt, home):
    link(home / "bin/greet", put(home / "system/snap", "#!/bin/sh\n"))
    with pytest.raises(ss.NotFound, match="snap cannot run in a sandbox: give the path"):
        rt.sandbox(tools=["greet"])


def test_dotnets_folder_comes_without_its_keys(rt, home):
    top = home / ".dotnet"
    put(top / "host/fxr/greeting", "hello")
    key = put(top / "corefx/cryptography/key", "private")
    sb = rt.sandbox(tools=[put(top / "dotnet", READER.format("host/fxr/greeting"))])
    assert sb.run("dotnet; echo $DOTNET_ROOT").stdout == f"hello{top}\n"
    assert not sb.files.exists(key)


def test_homebrews_prefix_comes_without_its_servers_data(rt, home):
    top = home / "brew"
    put(top / "Cellar/other/1/greeting", "hello")
    link(top / "opt/other", "../Cellar/other/1")
    (top / "lib").mkdir()
    data = put(top / "var/database", "private")
    put(top / "Cellar/greet/1/bin/greet", f"#!/bin/sh\ncat {top}/opt/other/greeting\n")
    sb = rt.sandbox(tools=[link(top / "bin/greet", "../Cellar/greet/1/bin/greet")])
    assert sb.run("greet").stdout == "hello"
    assert not sb.files.exists(data)


def test_a_script_brings_the_virtualenv_of_its_first_line(rt, home):
    venv = home / ".local/pipx/venvs/greet"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    put(next(venv.glob("lib/*/site-packages")) / "words.py", "print('hello', end='')")
    put(home / "bin/greet", f"#!{venv}/bin/python\nimport words\n")
    assert greeting(rt) == "hello"


def test_a_script_brings_the_interpreter_that_it_names(rt, home):
    runner = link(home / "bin/runner", install(home / "kit"))
    put(home / "bin/greet", "#!/usr/bin/env -S runner\n")
    assert greeting(rt) == "hello"
    elsewhere = runner.rename(home / "runner")
    with pytest.raises(ss.Unsupported, match="which the host does not have"):
        rt.sandbox(tools=["greet"])
    assert rt.sandbox(tools=["greet", elsewhere]).run("greet").stdout == "hello"


def test_a_program_that_a_script_hands_over_to_is_named_and_not_taken(rt, home):
    real = install(home / "kit")
    put(home / "bin/hello", f'#!/bin/sh\nexec "{real}" "$@"\nexec /absent\n')
    with pytest.warns(ss.SandboxWarning, match=f'needs "{real}"'):
        assert not rt.sandbox(tools=["hello"]).files.exists(real)
    cured = rt.sandbox(tools=["hello", real])
    assert (cured.warnings, cured.run("hello").stdout) == ([], "hello")


def test_a_marker_alone_does_not_share_the_folders_above_a_tool(rt, home):
    for marker in ("conda-meta/history", "lib", "pyvenv.cfg"):
        put(home / "project" / marker, "")
    secret = put(home / "project/.env", "token")
    sb = rt.sandbox(tools=[put(home / "project/part/tool", "#!/bin/sh\n")])
    assert sb.run("tool").ok and not sb.files.exists(secret)


def test_a_library_outside_the_installation_is_named_and_not_taken(rt, home, need):
    need("gcc")
    libraries = home / "libraries"
    put(libraries / "words.c", 'const char* word(void) { return "hello"; }')
    put(
        home / "main.c",
        'char* word(void); int main() { return __builtin_printf("%s", word()) < 0; }',
    )
    build = "gcc -shared -fPIC -o libwords.so words.c && gcc -o ../bin/greet ../main.c -L. -lwords"
    subprocess.run(f"{build} -Wl,-rpath,{libraries}", shell=True, cwd=libraries, check=True)
    with pytest.raises(ss.Unsupported, match=r"libwords.so.*add that directory to `mounts`"):
        rt.sandbox(tools=["greet"])
    cured = rt.sandbox(tools=["greet"], mounts=[ss.Mount(libraries, libraries)])
    assert cured.run("greet").stdout == "hello"


def test_git_lfs_as_a_tool_defines_its_filter(rt, home, need):
    need("git")
    put(home / "bin/git-lfs", "#!/bin/sh\n")
    listing = rt.sandbox(tools=["git-lfs"]).run("git config --show-origin filter.lfs.required")
    assert listing.stdout.split() == ["file:/run/statesandbox/gitconfig", "true"]


def test_a_jdk_as_a_tool_or_a_mount_keeps_its_heap_within_the_limit(rt, home, need):
    need("java")
    real = Path(shutil.which("java")).resolve().parents[1]
    jdk = home / "a 'jdk"
    (jdk / "bin").mkdir(parents=True)
    shutil.copy(real / "bin/java", jdk / "bin")
    link(jdk / "lib", real / "lib")
    copy = f"mkdir -p ~/j/bin; cp {real}/bin/java ~/j/bin; ~/j/bin/java"
    for command, options in (
        ("java", {"tools": [jdk / "bin/java"]}),
        ("jv", {"tools": [link(home / "bin/jv", jdk / "bin/java")]}),
        ("/opt/j/bin/java", {"mounts": [ss.Mount(jdk, "/opt/j")]}),
        ("java", {"mounts": [ss.Mount(home / "bin", "/run", writable=True)]}),
        (copy, {}),
    ):
        found = rt.sandbox(memory="500M", **options).run(f"{command} -XshowSettings:vm -version")
        assert found.stderr.startswith("VM settings:"), options
        assert 280 < float(re.search(r"Heap Size.*: ([\d.]+)M", found.stderr)[1]) < 305
    own = put(home / "own", "#!/bin/sh\necho own\n")
    covered = rt.sandbox(mounts=[ss.Mount(jdk, "/opt/j"), ss.Mount(own, "/opt/j/bin/java")])
    assert covered.run("/opt/j/bin/java").stdout == "own\n"
