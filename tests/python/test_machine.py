"""Inside looks like a normal Linux machine: everyday tools work as typed."""

import json
import os
import re
import shutil
import zipfile
from pathlib import Path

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


def test_a_script_finds_the_usual_variables_and_files(sb):
    script = "source ~/.bashrc; source ~/.profile; tput cols; echo $SHELL; hostname -f; id -u man"
    assert output(sb, script).split() == ["80", "/bin/bash", "sandbox", "6"]


def test_a_login_shell_reads_the_bashrc_and_keeps_the_path(sb):
    output(sb, "echo 'export STAGE=two' >>~/.bashrc")
    assert output(sb, "bash -lc 'echo $STAGE $PATH'") == output(sb, "echo two $PATH")


def test_each_sandbox_has_its_own_machine_id(rt):
    ids = {output(rt.sandbox(), "cat /etc/machine-id") for _ in range(3)}
    assert len(ids) == 3
    assert all(re.fullmatch("[0-9a-f]{32}\n", found) for found in ids)
    hosts = Path("/etc/machine-id")
    assert not hosts.exists() or hosts.read_text() not in ids


def test_a_server_can_take_port_80(sb):
    setting = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
    before = setting.read_text()
    sb.files.write("id", "served")
    sb.spawn("python -u -m http.server 80").expect("Serving HTTP", timeout=60)
    assert output(sb, "curl -sS localhost/id") == "served"
    assert setting.read_text() == before


def test_message_queues_work_and_are_the_sandboxs_own(rt):
    code = "import ctypes, sys; print(ctypes.CDLL(None).mq_open(b'/q', int(sys.argv[1]), 0o600, 0))"
    first, second = rt.sandbox(), rt.sandbox()
    assert first.run(["python", "-c", code, str(os.O_RDWR | os.O_CREAT)]).stdout == "3\n"
    assert second.run(["python", "-c", code, str(os.O_RDWR)]).stdout == "-1\n"


def test_a_memory_file_can_be_sized_as_dotnet_does(sb):
    code = "import os; os.ftruncate(os.memfd_create('code'), 2 << 40)"
    assert sb.run(["python", "-c", code]).ok


def test_a_huge_sparse_file_survives_a_checkpoint_and_a_fork(rt):
    sb = rt.sandbox(disk="10M")
    output(sb, "truncate -s 1T sparse; echo end >>sparse")
    saved = sb.checkpoint()
    for copy in (sb.fork(), rt.sandbox(checkpoint=saved, disk="10M")):
        assert output(copy, "stat -c %s sparse; tail -c 4 sparse") == f"{2**40 + 4}\nend\n"


def test_java_says_nothing_of_the_sandbox(rt, need):
    need("java")
    sb = rt.sandbox(memory="512M")
    assert output(sb, "java -version 2>&1 | head -1").startswith("openjdk version")


def test_java_keeps_its_heap_within_the_limit_unless_it_is_told_otherwise(rt, need):
    need("java")
    sb = rt.sandbox(memory="500M")

    def heap(command):
        settings = output(sb, f"{command} -XshowSettings:vm -version 2>&1")
        return float(re.search(r"Heap Size.*: ([\d.]+)M", settings)[1])

    real = output(sb, "readlink -f $(command -v java)").strip()
    assert real == os.path.realpath(shutil.which("java", path=os.defpath))
    assert f"java.home = {Path(real).parents[1]}\n" in output(
        sb, "java -XshowSettings -version 2>&1"
    )
    assert 280 < heap("java") == heap(real) < 305
    assert 90 < heap("java -Xmx100m") < 105
    assert 40 < heap("JAVA_TOOL_OPTIONS='-XX:MaxRAM=100m -XX:MaxRAMPercentage=50' java") < 55


def test_man_shows_a_page_without_a_warning(sb, need):
    need("man", "/usr/share/man/man1/man.1.gz")
    page = sb.run("man man", check=True)
    assert (page.stdout[:6], page.stderr) == ("MAN(1)", "")


def test_gem_installs_a_command_into_the_home(sb, need):
    need("gem")
    spec = "s.name = s.summary = 'greet'; s.version = '1'; s.author = 'A'; s.executables = 'greet'"
    sb.files.write("greet.gemspec", f"Gem::Specification.new {{ |s| {spec} }}")
    sb.files.write("bin/greet", "puts 'hello'")
    script = "gem build greet.gemspec >&2; gem install -l ./*.gem >&2; greet; command -v greet"
    assert output(sb, script) == "hello\n/home/agent/.local/bin/greet\n"


def test_npm_heeds_the_users_own_prefix(sb, need):
    need("node", "npm")
    assert output(sb, "npm config set prefix ~/own; npm prefix -g") == "/home/agent/own\n"


def test_git_lfs_stages_a_pointer(sb, need):
    need("git", "git-lfs")
    sb.files.write(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
    staged = output(sb, "git init -q; echo raw >a.bin; git add a.bin; git show :a.bin")
    assert "oid sha256:" in staged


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
