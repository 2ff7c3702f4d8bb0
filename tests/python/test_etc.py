"""What a sandbox sees of the host's /etc. Each test changes a copy, in its own mount namespace."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

CANARY = "canary-7f3a"
SEARCH = f"grep -rsl {CANARY} /etc; find /etc -name '*{CANARY}*' -o -lname '*{CANARY}*'; env"


@pytest.fixture
def etc(tmp_path):
    """A copy of all that this user can read of /etc."""
    subprocess.run(["cp", "-a", "/etc", tmp_path], capture_output=True, check=False)
    return tmp_path / "etc"


@pytest.fixture
def on_host(etc, state_dir):
    """`on_host(code)` gives the JSON that it prints, with `rt` open and `etc` as the host's /etc.

    `covers` maps further paths of the host to what takes their place.
    """

    def run(code, covers=()):
        mounts = [f"mount --bind {new} {old}" for old, new in {"/etc": etc, **dict(covers)}.items()]
        namespace = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        start = f"import json, statesandbox as ss\nrt = ss.Runtime({str(state_dir)!r})\n"
        script = " && ".join([*mounts, 'exec "$@"'])
        python = [sys.executable, "-c", start + textwrap.dedent(code)]
        return json.loads(subprocess.check_output([*namespace, "sh", "-c", script, "sh", *python]))

    return run


@pytest.fixture
def inside(on_host):
    """`inside(script)` gives its output in a sandbox on that host."""
    run = "print(json.dumps(rt.sandbox().run({!r}, merge_stderr=True).stdout))"
    return lambda script, **covers: on_host(run.format(script), **covers)


def regular_files(top):
    return [path for path in top.rglob("*") if path.is_file() and not path.is_symlink()]


def test_what_an_administrator_adds_stays_out_of_sight(etc, inside):
    folders = [etc, *(path for path in etc.rglob("*") if path.is_dir() and not path.is_symlink())]
    for folder in folders:
        (folder / "local.conf").write_text(CANARY)
        (folder / "local.conf").chmod(0o644)
        (folder / f"{CANARY}.d").mkdir()
        (folder / "link").symlink_to(f"/srv/{CANARY}")
    (etc / CANARY).symlink_to("/usr/bin/env")
    assert CANARY not in inside(SEARCH)
    # The search finds one that is meant to be seen.
    assert CANARY in inside(f"export A={CANARY}; {SEARCH}")
    assert inside("cat /etc/protocols") == (etc / "protocols").read_text()


def test_what_an_administrator_changes_stays_out_of_sight(etc, inside, on_host):
    # The system's tools write these binary files, so no digest vouches for them.
    unchecked = {"ld.so.cache", "localtime", "cacerts"}
    for path in regular_files(etc):
        if path.name not in unchecked and os.access(path, os.W_OK) and "nsswitch" not in path.name:
            with path.open("a") as file:
                file.write(f"\n# {CANARY}\n")
    assert CANARY not in inside(SEARCH)
    report = on_host("print(json.dumps(rt.doctor()['etc']))")
    assert report["packages"] == "dpkg"
    assert "/etc/protocols" in report["withheld"]


def test_a_file_that_not_everyone_may_read_is_not_shown(etc, inside):
    (etc / "protocols").chmod(0o640)
    (etc / "apt").chmod(0o750)
    assert inside("ls -d /etc/protocols /etc/apt /etc/services 2>/dev/null") == "/etc/services\n"


def test_the_packages_own_version_replaces_a_changed_file(etc, inside):
    shutil.copy(etc / "protocols", etc / "protocols.dpkg-dist")
    (etc / "protocols").write_text(CANARY)
    assert inside("cat /etc/protocols") == (etc / "protocols.dpkg-dist").read_text()


def test_java_and_openssl_run_when_their_settings_were_changed(etc, inside, need):
    need("java", "keytool", "openssl")
    for path in [*etc.glob("java-*/security/java.security"), etc / "ssl/openssl.cnf"]:
        path.write_text(f"{path.read_text()}\n# {CANARY}\n")
    script = """
        set -e
        openssl req -x509 -newkey rsa:2048 -nodes -keyout key -subj /CN=localhost -out cert 2>log
        openssl s_server -key key -cert cert -accept 8443 -www >/dev/null 2>&1 &
        until (: </dev/tcp/localhost/8443) 2>/dev/null; do kill -0 $!; sleep 0.05; done
        keytool -printcert -sslserver localhost:8443
    """
    assert "Owner: CN=localhost" in inside(script)


def test_the_systems_git_configuration_stays_out_of_sight(etc, inside, need):
    need("git", "git-lfs")
    (etc / "gitconfig").write_text(
        f'[url "https://{CANARY}@example.com/"]\n\tinsteadOf = https://example.com/\n'
        f"[http]\n\textraHeader = Authorization: {CANARY}\n"
        f'[filter "lfs"]\n\tprocess = env TOKEN={CANARY} git-lfs filter-process\n'
    )
    settings = inside(f"git config --list; {SEARCH}")
    assert CANARY not in settings
    assert "filter.lfs.process=git-lfs filter-process" in settings


def test_trusted_certificates_come_without_the_keys_beside_them(etc, inside, tmp_path, need):
    need("openssl")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout key -out cert"
    subprocess.run(request.split(), cwd=tmp_path, capture_output=True, check=True)
    certificate = (tmp_path / "cert").read_text()
    # Red Hat's layout, and then SUSE's.
    bundle = etc / "pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    bundle.parent.mkdir(parents=True, exist_ok=True)
    bundle.write_text((tmp_path / "key").read_text() + certificate)
    links = ["pki/tls/certs/ca-bundle.crt", "pki/tls/cert.pem", "ssl/ca-bundle.pem"]
    for link in links:
        (etc / link).parent.mkdir(parents=True, exist_ok=True)
        (etc / link).symlink_to("/etc" / bundle.relative_to(etc))
    shutil.copy(tmp_path / "key", etc / "pki/tls/certs/server.key")
    subprocess.run(["chmod", "-R", "a+rX", etc / "pki"], check=True)
    assert inside(f"cd /etc; cat {' '.join(links)}; grep -rl 'PRIVATE KEY-' .") == certificate * 3


def test_a_change_on_the_host_reaches_later_sandboxes(on_host):
    code = """
        import os
        rt.pools.add("cold", min=0, max=0)
        ask = lambda: rt.sandbox(pool="cold").run("readlink /etc/alternatives/new").stdout
        before = ask()
        os.symlink("/usr/bin/env", "/etc/alternatives/new")
        print(json.dumps([before, ask()]))
    """
    assert on_host(code) == ["", "/usr/bin/env\n"]


SPEC = """
Name: greet
Version: 1
Release: 1
Summary: A test
License: MIT
BuildArch: noarch
%description
%install
mkdir -p %{buildroot}/etc/greet
echo kept >%{buildroot}/etc/greet/kept.conf
echo first >%{buildroot}/etc/greet/changed.conf
%files
%dir /etc/greet
%config /etc/greet/*.conf
"""


@pytest.fixture
def without_dpkg(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    # Debian's rpm keeps its database in the home.
    monkeypatch.setenv("HOME", str(tmp_path))
    return {"/var/lib/dpkg": tmp_path / "empty"}


def test_rpms_database_vouches_as_dpkgs_does(etc, inside, tmp_path, without_dpkg, need):
    need("rpm", "rpmbuild")
    (tmp_path / "greet.spec").write_text(SPEC)
    (tmp_path / ".rpmmacros").write_text(f"%_dbpath {tmp_path}/database\n")
    subprocess.run(["rpmbuild", "-bb", tmp_path / "greet.spec"], capture_output=True, check=True)
    [package] = tmp_path.rglob("greet-*.rpm")
    record = ["rpm", "--install", "--justdb", "--nodeps", "--noscripts", package]
    subprocess.run(record, capture_output=True, check=True)
    (etc / "greet").mkdir()
    for name, text in {"kept": "kept", "changed": CANARY, "added": CANARY}.items():
        (etc / f"greet/{name}.conf").write_text(text + "\n")
    found = inside("cat /etc/greet/*; ls /etc/protocols 2>/dev/null", covers=without_dpkg)
    assert found == "kept\n"


def test_without_a_database_only_a_short_list_is_shown(etc, inside, without_dpkg):
    (etc / "local.conf").write_text(CANARY)
    found = inside(f"head -c 1 /etc/protocols; ls /etc/apt; {SEARCH}", covers=without_dpkg)
    assert found.startswith(Path("/etc/protocols").read_text()[0] + "ls: cannot access")
    assert CANARY not in found
