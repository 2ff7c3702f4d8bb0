"""Inside looks like a normal Linux machine: everyday tools work as typed."""

import json
import zipfile

import pytest

pytestmark = pytest.mark.isolation


def output(sb, script):
    return sb.run("set -e\n" + script, check=True).stdout


@pytest.fixture
def wheel(tmp_path):
    """A package `greet`, with a command of the same name."""
    path = tmp_path / "greet-1.0-py3-none-any.whl"
    files = {
        "greet.py": "def main():\n    print('hello')\n",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def test_user_has_a_name_a_home_and_scratch_space(sb):
    assert output(sb, "whoami; id -u; cd; pwd").split() == ["agent", "1000", "/home/agent"]
    output(sb, "mkdir -p ~/.cache/x; touch ~/.cache/x/f /tmp/f /var/tmp/f /dev/shm/f")


def test_shell_idioms_work(sb):
    script = "cat <(echo a); awk 'BEGIN {print \"b\"}'; head -c 3 /dev/urandom | wc -c"
    assert output(sb, script).split() == ["a", "b", "3"]


def test_grep_drains_a_pipe_that_it_may_not_splice(sb):
    script = "if ls /usr | grep bin >/dev/null; then echo yes; fi"
    assert (output(sb, script), sb.run(script).stderr) == ("yes\n", "")


def test_splice_and_sendfile_work_with_an_offset(sb):
    code = """if True:
        import os
        file, (out, into) = os.open("f", os.O_RDWR | os.O_CREAT), os.pipe()
        os.write(file, b"ab")
        os.splice(file, into, 1, offset_src=0)
        os.sendfile(into, file, 1, 1)
        os.splice(out, file, 2, offset_dst=2)
    """
    sb.run(["python", "-c", code], check=True)
    assert sb.files.read("f") == b"abab"


def test_venv_takes_a_local_package(sb, wheel, need):
    need("python3", "/usr/share/python-wheels")
    sb.files.upload(wheel, wheel.name)
    script = "python -m venv v; . v/bin/activate; pip install -q ./*.whl; greet; command -v greet"
    assert output(sb, script) == "hello\n/workspace/v/bin/greet\n"


def test_pip_installs_into_the_home(sb, wheel, need):
    need("pip")
    sb.files.upload(wheel, wheel.name)
    script = "pip install -q ./*.whl; greet; command -v greet"
    assert output(sb, script) == "hello\n/home/agent/.local/bin/greet\n"


def test_pip_installs_on_top_of_the_hosts_python(rt, wheel):
    pytest.importorskip("pip")
    sb = rt.sandbox(tools=["python"])
    sb.files.upload(wheel, wheel.name)
    script = "pip install -q ./*.whl; greet; python -c 'import greet, pytest; greet.main()'"
    assert output(sb, script) == "hello\nhello\n"


def test_npm_installs_a_global_command(sb, need):
    need("node", "npm")
    package = {"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}}
    sb.files.write("greet/package.json", json.dumps(package))
    sb.files.write("greet/greet.js", "#!/usr/bin/env node\nconsole.log('hello')\n")
    script = "npm install -g ./greet >&2; greet; command -v greet"
    assert output(sb, script) == "hello\n/home/agent/.local/bin/greet\n"


def test_pytest_reports_passes_and_failures(rt):
    sb = rt.sandbox(tools=["python"], env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    tests = (
        "def test_good(tmp_path):\n    assert tmp_path.is_dir()\ndef test_bad():\n    assert 0\n"
    )
    sb.files.write("test_it.py", tests)
    r = sb.run("pytest -q")
    assert r.exit_code == 1 and "1 failed, 1 passed" in r.stdout


def test_gcc_builds_a_threaded_program(sb, need):
    need("gcc", "make")
    source = """
        #include <pthread.h>
        #include <stdio.h>
        static void* greet(void* text) { puts(text); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, greet, "hi"); pthread_join(t, 0); }
    """
    sb.files.write("main.c", source)
    assert output(sb, "make -s main CC=gcc CFLAGS=-pthread && ./main") == "hi\n"


def test_git_commits_and_clones(sb, need):
    need("git")
    script = "git init -q a; cd a; echo x >f; git add f; git commit -qm First; git clone -q . ../b"
    assert output(sb, script + "; git -C ../b log --format=%s") == "First\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_works(sb, method):
    code = (
        f"import multiprocessing as m; print(m.get_context({method!r}).Pool(2).map(abs, [-1, 2]))"
    )
    assert sb.run(["python", "-c", code], check=True).stdout == "[1, 2]\n"


def test_threads_and_event_loops_work_with_the_network_off(sb):
    code = "import asyncio; print(asyncio.run(asyncio.to_thread(sum, [1, 2])))"
    assert sb.run(["python", "-c", code], check=True).stdout == "3\n"


def test_node_starts_programs(sb, need):
    need("node")
    code = "process.stdout.write(require('child_process').execFileSync('echo', ['hello']))"
    assert sb.run(["node", "-e", code], check=True).stdout == "hello\n"


def test_each_sandbox_serves_the_same_port_on_its_own_localhost(rt):
    fetch = (
        "import urllib.request as u; print(u.urlopen('http://localhost:8000/id').read().decode())"
    )
    sandboxes = [rt.sandbox(), rt.sandbox()]
    for sb in sandboxes:
        sb.files.write("id", sb.id)
        sb.spawn("python -u -m http.server 8000").expect("Serving HTTP", timeout=60)
    for sb in sandboxes:
        assert sb.run(["python", "-c", fetch], check=True).stdout == sb.id + "\n"


def test_own_host_name_resolves(sb):
    code = "import socket; print(socket.gethostbyname(socket.gethostname()))"
    assert sb.run(["python", "-c", code], check=True).stdout.startswith("127.")
