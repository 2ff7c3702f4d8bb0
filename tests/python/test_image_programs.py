"""Real packages, installed in a Debian image with the commands that their manuals give."""

import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
from hosts import on_hosts, on_one_host
from image_fixtures import apt_server, apt_source, file, layer, made, use_apt_server, write_image

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/benchmark_attempts.py"


def out(sb, script, **options):
    __tracebackhide__ = True
    result = sb.run(script, **options)
    assert result.ok, f"{script}\n{result.stdout[-3000:]}{result.stderr[-3000:]}"
    return result.stdout


def install(rt, debian_image, packages):
    """A sandbox in which apt has installed these."""
    rt.images.import_(debian_image, "debian:test")
    with apt_server() as port:
        sb = rt.sandbox(image="debian:test", pull="never", host_ports=[port])
        use_apt_server(sb, port)
        said = out(sb, f"apt-get update && apt-get install -y {packages}", merge_stderr=True)
    assert [line for line in said.splitlines() if line.startswith(("W:", "E:"))] == []
    assert out(sb, "dpkg --audit") == ""
    return sb


def check_nginx(sb, worker):
    sb.files.write("/var/www/html/index.html", "served")
    out(sb, "service nginx start")
    with urlopen(sb.expose(80).url, timeout=30) as reply:
        assert reply.read() == b"served"
    owners = "for p in $(grep -l 'nginx: w[o]rker' /proc/*/cmdline); do stat -c%U ${p%/*}; done"
    assert set(out(sb, owners).split()) == {worker}
    out(sb, "service nginx stop")


def check_sudo(sb):
    assert out(sb, "sudo id -un; sudo -u postgres id -un", user="dev") == "root\npostgres\n"
    assert "Permission denied" in sb.run("touch /etc/by-dev", user="dev").stderr
    assert out(sb, "sudo touch /etc/by-dev && stat -c%U /etc/by-dev", user="dev") == "root\n"
    assert "password is required" in sb.run("sudo -n id", user="www-data").stderr
    sb.files.remove("/etc/by-dev")


@on_hosts("R", "S")
def test_postgresql_nginx_and_sudo_install_and_outlive_their_runtime(host, debian_image):
    rt = host.runtime()
    sb = install(rt, debian_image, "postgresql nginx sudo")
    out(sb, "useradd -m dev && echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev")
    check_sudo(sb)
    check_nginx(sb, worker="www-data")
    out(sb, "service postgresql start")
    table = "create table answers (n int); insert into answers values (42)"
    out(sb, f"su postgres -c \"psql -c '{table}'\"")
    # With the server running, so that the next start is a recovery.
    saved = sb.checkpoint().id
    rt.close()

    again = host.runtime().sandbox(checkpoint=saved, pull="never")
    out(again, "service postgresql start")
    assert out(again, "psql -Atc 'select n from answers'", user="postgres") == "42\n"
    check_sudo(again)
    check_nginx(again, worker="www-data")


@on_hosts("U")
def test_nginx_installs_and_serves_with_emulated_users(host, debian_image):
    check_nginx(install(host.runtime(), debian_image, "nginx"), worker="root")


@on_one_host
def test_the_benchmark_example_starts_each_attempt_afresh(host):
    with apt_server() as port, host.runtime() as rt:
        sources = layer(file("etc/apt/sources.list", apt_source(port, "apt.test")))
        rt.images.import_(write_image("image", [made("debian.tar"), sources]), "debian:test")
        Path("config.toml").write_text('[network]\nhosts = { "apt.test" = "127.0.0.1" }\n')
        options = ["--allow", f"apt.test:{port}", "--config", "config.toml"]
        with host.python(EXAMPLE, "debian:test", *options, stderr=subprocess.STDOUT) as example:
            printed = example.communicate()[0]
        assert example.returncode == 0, printed
        assert [line.split(None, 1) for line in printed.splitlines()[-4:]] == [
            ["failed", "no change"],
            ["failed", "skips the last item"],
            ["failed", "removes jq"],
            ["passed", "multiplies by the count"],
        ]
        assert rt.checkpoints.list() == []
