"""Template builds, through the official Python client."""

import base64
import gzip
import http.client
import os
import shutil
import tarfile

import httpx
import pytest
from e2b import Sandbox, Template, wait_for_file
from e2b.exceptions import BuildException, SandboxException
from image_fixtures import apt_server, apt_source, file, hard_link, layer, symlink
from registries import scripted
from servers import NO_POOL, Server, eventually


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("e2b.template.main.TemplateBase._logs_refresh_frequency", 0.02)


@pytest.fixture(scope="module")
def registry(busybox_image):
    def check(request):
        known = request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:pw').decode()}"
        return not known and request.answer(401, WWW_Authenticate='Basic realm="test"')

    with scripted(busybox_image, check) as running:
        yield running


@pytest.fixture(scope="module")
def configured(shared_folder, registry, debian_image):
    """A second server, with Debian, and about 2 GiB of disk above its floor."""
    folder = shared_folder / "templates"
    folder.mkdir()
    config = {
        **NO_POOL,
        "disk_floor": f"{max(1, (shutil.disk_usage(folder).free >> 20) - 2000)}M",
        "images": {"insecure": [registry.host]},
        "network": {"hosts": {"mirror.test": "127.0.0.1"}},
        "policy": {"rules": [{"name": "no-uname", "program": "uname", "reason": "not in builds"}]},
    }
    with Server(folder, config=config) as running:
        with running.operator() as runtime:
            runtime.images.import_(debian_image, "debian:12")
        yield running
        assert running.stop() == 0 and running.log == ""


def base(context=None):
    return Template(file_context_path=context).from_template("base")


def build(template, name, **options):
    """Gives its log."""
    lines = []
    Template.build(template, name, on_build_logs=lambda one: lines.append(one.message), **options)
    return lines


def output(template, command, **options):
    sandbox = Sandbox.create(template, **options)
    try:
        return sandbox.commands.run(command).stdout
    finally:
        sandbox.kill(**options)


def outcome(started, **options):
    def ended():
        status = Template.get_build_status(started, **options)
        return status.status.value != "building" and status

    return eventually(ended)


def logged(started, text, **options):
    return text in Template.get_build_status(started, **options).logs


def upload_url(server, hash, key=None):
    return server.request("GET", f"/templates/any/files/{hash}", key).json()["url"]


def raw_build(server, steps, key=None):
    """As a client that checks nothing. Gives the last status."""
    ids = server.request("POST", "/v3/templates", key, json={"name": "raw"}).json()
    path = "/templates/{templateID}/builds/{buildID}".format(**ids)
    answer = server.request(
        "POST", f"/v2{path}", key, json={"fromTemplate": "base", "steps": steps}
    )
    if answer.status_code != 202:
        return answer.json()

    def ended():
        status = server.request("GET", f"{path}/status", key).json()
        return status["status"] != "building" and status

    return eventually(ended)


def copy_step(hash, source=".", destination="/out"):
    return {"type": "COPY", "args": [source, destination], "filesHash": hash}


def own_images(server, key):
    with server.operator() as runtime:
        listed = runtime.client(key).images.list()
    return [image.name for image in listed if "template" in image.name or "build" in image.name]


def test_steps_have_the_users_paths_and_owners_that_they_have_on_e2b(configured, folder):
    (folder / "src/deep").mkdir(parents=True)
    (folder / "src/deep/a.txt").write_text("a")
    (folder / "src/left.out").write_text("")
    (folder / "tool").write_text("#!/bin/sh\necho tool\n")
    (folder / "link").symlink_to("/etc/passwd")
    template = (
        Template(file_context_path=folder)
        .from_image("debian:12")
        .run_cmd("echo $(whoami) $PWD >/tmp/seen")
        .run_cmd("echo $(whoami) $PWD >/tmp/roots", user="root")
        .copy("src/**/*.txt", "texts")
        .copy("link", "accounts")
        .set_envs({"APP": "/srv/app", "PATH": "/opt/bin:$PATH"})
        .copy("tool", "/opt/bin/", user="root", mode=0o755)
        .set_user("maker")
        .set_workdir("$APP")
        .copy("src", ".")
        .run_cmd("echo $(whoami) $PWD $(tool) >seen")
        .set_start_cmd("echo $APP $(tool) >up.new; mv up.new up; sleep 600", wait_for_file("up"))
    )
    Template.build(template, "steps", cpu_count=1, memory_mb=256, **configured.options())
    sandbox = Sandbox.create("steps", **configured.options())
    seen = sandbox.commands.run("cat /tmp/seen /tmp/roots seen up; echo $(whoami) $PWD ${APP-no}")
    assert seen.stdout.splitlines() == [
        "user /home/user",
        "root /root",
        "maker /srv/app tool",
        "/srv/app tool",
        "maker /srv/app no",
    ]
    found = sandbox.commands.run(
        "find ~user/{texts,accounts} /opt/bin /srv/app/deep ! -type d -printf '%p %u:%g %l\n'"
    )
    assert [line.strip() for line in found.stdout.splitlines()] == [
        "/home/user/texts/deep/a.txt user:user",
        "/home/user/accounts user:user /etc/passwd",
        "/opt/bin/tool root:root",
        "/srv/app/deep/a.txt maker:maker",
    ]
    assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (1, 256)
    sandbox.kill()


def test_text_stays_text(server, folder):
    text = "a\\ \"b\" 'c' $(d) `e` $1 é\r\nRUN touch /tmp/injected\n<<EOF \u2028 #\\"
    name = 'we ird "$x\n.txt'
    (folder / name).write_text("found")
    template = (
        base(folder)
        .set_envs({"TEXT": text + "n \\$HOME", "OTHER": "${NONE:-$HOME}${TEXT:+!}"})
        .set_workdir("two\nlines")
        .copy(name, ".")
        .run_cmd("cat >made <<EOF\n$TEXT|$OTHER\nEOF\ncat we*>>made; [ ! -e /tmp/injected ]")
    )
    Template.build(template, "text")
    sandbox = Sandbox.create("text")
    assert sandbox.files.read("/home/user/two\nlines/made") == f"{text}n $HOME|/home/user\nfound"
    for step in (base().set_user("a\nRUN id"), base().set_envs({"A=b\nRUN id #": ""})):
        with pytest.raises(BuildException, match="is not a"):
            Template.build(step, "text")


def test_variables_that_double_are_refused(server):
    template = base().set_envs({"A": "a" * 50_000}).set_envs({"A": "$A" * 100_000})
    with pytest.raises(BuildException, match="expand to over 1 MiB"):
        Template.build(template, "doubling")


def test_the_cache_is_used_until_it_is_skipped_and_is_the_tenants_own(server):
    def drawn(skip_second=False, **options):
        template = base().run_cmd("echo first $RANDOM$RANDOM")
        template = (template.skip_cache() if skip_second else template).run_cmd("echo second")
        lines = build(template, "cached", **options)
        return [line.split()[0] for line in lines if line.startswith(("first", "second"))]

    assert drawn() == ["first", "second"]
    assert drawn() == []
    assert drawn(skip_second=True) == ["second"]
    assert drawn(skip_cache=True) == ["first", "second"]
    assert drawn(api_key=server.new_key("other-cache")) == ["first", "second"]


def test_a_failure_names_its_step_and_leaves_the_older_template(server):
    key = server.new_key("failing")
    Template.build(base().run_cmd("echo old >kept"), "app", api_key=key)
    failures = {
        "2": (base().set_envs({"A": "b"}).run_cmd("echo broken; exit 3").run_cmd("id"), "broken"),
        "base": (Template().from_template("missing"), "missing"),
        "finalize": (base().set_start_cmd("echo crashed >&2; exit 1", "false"), "crashed"),
    }
    for step, (template, words) in failures.items():
        started = Template.build_in_background(template, "app", api_key=key)
        reason = outcome(started, api_key=key).reason
        assert reason.step == step and words in reason.message and "line" not in reason.message
    assert output("app", "cat kept", api_key=key) == "old\n"
    assert len(own_images(server, key)) == 1


def test_a_rebuild_frees_the_old_image_but_its_sandboxes_come_back(configured):
    server, options = configured, configured.options(configured.new_key("rebuilding"))
    first = Template.build(base().run_cmd("echo 1 >version"), "app", **options)
    saved, running = Sandbox.create("app", **options), Sandbox.create("app", **options)
    saved.pause(**options)
    before = own_images(server, options["api_key"])
    second = Template.build(base().run_cmd("echo 2 >version"), "app", **options)
    after = own_images(server, options["api_key"])
    assert len(after) == 1 and after != before and first.template_id == second.template_id
    with server.operator() as runtime:
        runtime.client(options["api_key"]).images.gc()
    endless = Template.build_in_background(base().run_cmd("echo on; sleep 600"), "x", **options)
    eventually(lambda: logged(endless, "on", **options))
    assert server.stop() == 0
    server.start()
    for sandbox in (saved, running):
        assert Sandbox.connect(sandbox.sandbox_id, **options).files.read("version") == "1\n"
    assert output(first.template_id, "cat version", **options) == "2\n"
    assert Template.get_build_status(second, **options).status.value == "ready"
    assert not Template.exists("x", **options)


def test_templates_build_on_templates_and_snapshots(server):
    parent = base().set_envs({"FROM": "parent"}).set_workdir("/work")
    Template.build(parent.set_start_cmd("echo $FROM >>starts", "test -s starts"), "parent")
    Template.build(Template().from_template("parent").run_cmd("echo $FROM >child"), "child")
    sandbox = Sandbox.create("child")
    assert sandbox.commands.run("cat /work/child /work/starts").stdout == "parent\nparent\n"
    sandbox.files.write("mine", "snapshot\n")
    snapshot = sandbox.create_snapshot().snapshot_id
    Template.build(Template().from_template(snapshot).run_cmd("cp mine copy"), "grandchild")
    assert Sandbox.delete_snapshot(snapshot) and Template.delete("child")
    assert output("grandchild", "cat /work/copy") == "snapshot\n"


def test_names_tags_and_listings_are_the_tenants_own(server):
    mine = {"api_key": server.new_key("tagging")}
    one = Template.build(base().run_cmd("echo 1 >v"), "Tagged:v1", tags=["stable"], **mine)
    two = Template.build(base().run_cmd("echo 2 >v"), "tagged", **mine)
    Template.assign_tags("tagged", "stable", **mine)
    tags = {each.tag: each.build_id for each in Template.get_tags("tagged", **mine)}
    assert tags == {"v1": one.build_id, "stable": two.build_id, "default": two.build_id}
    assert output("tagged:v1", "cat v", **mine) == "1\n"
    assert [each.names for each in Template.list(**mine).next_items()] == [["tagged"]]
    assert Template.get_info("tagged", **mine).default_build.build_id == two.build_id
    builds = Template.list_builds("tagged", tags=["v1"], **mine).next_items()
    assert [each.build_id for each in builds] == [one.build_id]
    assert Template.exists("tagged", **mine) and Template.exists("base")
    assert not Template.exists("tagged") and not Template.delete(one.template_id)
    with pytest.raises(BuildException, match="not found"):
        Template.get_build_status(one)
    Template.remove_tags("tagged", "v1", **mine)
    assert len(own_images(server, mine["api_key"])) == 1
    assert Template.delete("tagged", **mine)
    assert own_images(server, mine["api_key"]) == []
    with pytest.raises(SandboxException, match="not found"):
        Sandbox.create("tagged", **mine)


def test_a_build_has_only_the_rights_of_its_key(server):
    with pytest.raises(Exception, match="scope 'images'"):
        Template.build(base(), "x", api_key=server.new_key("limited", ["run", "files"]))
    key = server.new_key("limited")
    with pytest.raises(BuildException, match="may not use the image"):
        Template.build(Template().from_image("debian:12"), "x", api_key=key)
    with pytest.raises(BuildException, match="max_memory"):
        Template.build(base(), "x", memory_mb=1 << 20, api_key=key)
    key = server.new_key("single", sandboxes=1)
    sandbox = Sandbox.create(api_key=key)
    with pytest.raises(BuildException, match="sandboxes"):
        Template.build(base(), "x", api_key=key)
    sandbox.kill()


def test_revoking_the_key_ends_its_build_and_its_upload_urls(server):
    key, watcher = server.new_key("revoked"), {"api_key": server.new_key("revoked")}
    url = upload_url(server, "abc", key)
    started = Template.build_in_background(base().run_cmd("echo on; sleep 600"), "x", api_key=key)
    eventually(lambda: logged(started, "on", **watcher))
    with server.operator() as runtime:
        runtime.tokens.revoke(key)
    assert outcome(started, **watcher).status.value == "error"
    assert httpx.put(url, content=layer(file("a"))).status_code == 401


def test_uploads_are_bounded_and_the_tenants_own(server):
    key = server.new_key("uploading", storage="1M")

    def present(hash, key):
        return server.request("GET", f"/templates/any/files/{hash}", key).json()["present"]

    url = upload_url(server, "first", key)
    assert httpx.put(url + "0", content=b"x").status_code == 401
    assert httpx.put(url, content=bytes(600_000)).status_code == 200
    assert httpx.put(url, content=b"x").status_code == 401
    assert present("first", key) and not present("first", None)
    assert "not uploaded" in raw_build(server, [copy_step("first")])["message"]
    assert httpx.put(upload_url(server, "big", key), content=bytes(2 << 20)).status_code == 413
    assert httpx.put(upload_url(server, "second", key), content=bytes(600_000)).status_code == 200
    assert present("second", key) and not present("first", key)


def test_an_upload_may_not_pass_the_disk_floor(configured):
    assert httpx.put(upload_url(configured, "small"), content=b"x").status_code == 200
    connection = http.client.HTTPConnection(configured.listen)
    path = upload_url(configured, "large").removeprefix(configured.url)
    connection.request("PUT", path, headers={"Content-Length": 4 << 30})
    assert connection.getresponse().status == 507
    connection.close()


def test_hostile_archives_reach_nothing_on_the_host(server, folder):
    (folder / "secret").write_text("secret")
    bomb, device = tarfile.TarInfo("bomb"), tarfile.TarInfo("null")
    bomb.size, device.type, device.devmajor, device.devminor = 2 << 30, tarfile.CHRTYPE, 1, 3
    archives = {
        "bomb": (gzip.compress(bomb.tobuf() + bytes(1 << 20)), "expands to more than"),
        "dots": (layer(file(f"{'../' * 20}{folder}/made")), '".."'),
        "hard": (layer(hard_link("a", f"{folder}/secret")), "No such file"),
        "junk": (b"not a tar", "not a tar archive"),
        "cut": (gzip.compress(layer(file("a", os.urandom(99_999))))[:60_000], "cannot unpack"),
    }
    for hash, (content, words) in archives.items():
        httpx.put(upload_url(server, hash), content=content).raise_for_status()
        reason = raw_build(server, [copy_step(hash)])["reason"]
        assert reason["step"] == "1" and words in reason["message"]
    links = layer(file("a"), (device, b""), symlink("out", str(folder)), file("out/made"))
    httpx.put(upload_url(server, "links"), content=links).raise_for_status()
    raw_build(server, [copy_step("links")])
    for source in ("null", "out/secret", "../../etc/passwd"):
        assert raw_build(server, [copy_step("links", source)])["status"] == "error"
    assert os.listdir(folder) == ["secret"]


def test_the_log_is_bounded_and_an_error_still_has_the_last_output(server):
    started = Template.build_in_background(base().run_cmd("seq 50000; false"), "loud")
    assert "50000" in outcome(started).reason.message
    end = Template.get_build_status(started, logs_offset=4990).logs
    assert len(end) < 20 and "The log is full" in end[-2]


def test_the_policy_applies_to_steps(configured):
    with pytest.raises(BuildException, match="not in builds"):
        Template.build(base().run_cmd(["id", "uname -a"]), "x", **configured.options())
    assert "user" in build(base().run_cmd("whoami"), "x", **configured.options())


def test_registry_credentials_reach_the_registry(configured, registry):
    name, options = f"{registry.host}/private:1", configured.options()
    with pytest.raises(BuildException, match=r"401|credentials"):
        Template.build(Template().from_image(name, "me", "wrong"), "x", **options)
    template = Template().from_image(name, "me", "pw").run_cmd("echo $(whoami) $PWD")
    assert "user /home/user" in build(template, "x", **options)
    with pytest.raises(BuildException, match="AWS and GCP"):
        Template.build(Template().from_aws_registry(name, "a", "b", "c"), "x", **options)


def test_a_build_reaches_what_its_tenant_may_and_the_user_gets_sudo(configured):
    with apt_server() as port:
        source = apt_source(port, "mirror.test").strip()
        template = (
            Template()
            .from_image("debian:12")
            .run_cmd(f"echo '{source}' >/etc/apt/sources.list", user="root")
            .run_cmd("echo 'Acquire::Retries 0;' >/etc/apt/apt.conf", user="root")
            .apt_install("sudo")
        )
        offline = configured.new_key(
            "apt", ["run", "files", "images"], allow=[f"mirror.test:{port}"], images=["*"]
        )
        with pytest.raises(BuildException, match="apt-get"):
            Template.build(template, "sudo", **configured.options(offline))
        options = configured.options(configured.new_key("apt"))
        Template.build(template, "sudo", **options)
    assert output("sudo", "whoami; sudo whoami", **options) == "user\nroot\n"
