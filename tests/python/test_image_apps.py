"""Images through the `statesandbox` command and the MCP server, and pulls through the binding."""

# ruff: noqa: F811 (a test names the fixtures that come from test_cli)

import io
import json

import pytest
from image_fixtures import busybox_layer, layer, symlink, write_image
from mcp_client import over_stdio, pictures, say
from registries import LOGIN, PASSWORD, USER, images_config, scripted
from test_cli import cli, start, terminal  # noqa: F401

import statesandbox as ss


@pytest.fixture
def registry(busybox_image, tmp_path, monkeypatch):
    """Serves BusyBox to USER. Gives its name, and a configuration file that lets it be pulled."""

    def challenge(request):
        known = request.headers["Authorization"] == f"Basic {LOGIN}"
        return not known and request.answer(401, WWW_Authenticate='Basic realm="test"')

    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with scripted(busybox_image, challenge) as server:
        config = tmp_path / "runtime.json"
        config.write_text(json.dumps(images_config(server.host)))
        yield f"{server.host}/team/box:1", config


def log_in_with_docker(name, config):
    auths = {name.partition("/")[0]: {"auth": LOGIN}}
    (config.parent / "config.json").write_text(json.dumps({"auths": auths}))


def test_pull_takes_a_pair_or_a_dict_and_a_claim_reports_its_pull(registry, make_runtime):
    name, config = registry
    rt = make_runtime(config)
    with pytest.raises(ss.SandboxError):
        rt.images.pull(name, (USER, "wrong"))
    with pytest.raises(ss.InvalidArgument, match="auth") as refusal:
        rt.images.pull(name, f"{USER}:{PASSWORD}")
    assert PASSWORD not in str(refusal.value)
    image = rt.images.pull(name, (USER, PASSWORD))
    assert {rt.images.pull(name, {"username": USER, "password": PASSWORD})} == {image}

    rt.images.delete(image)
    rt.images.gc()
    log_in_with_docker(name, config)
    reports = []
    assert rt.sandbox(image=image, on_progress=reports.append).options["image"] == name
    assert "pull" in {report.phase for report in reports}


def test_the_command_pulls_with_a_password_from_stdin(cli, registry):
    name, config = registry
    pull = ["image", "pull", "--config", config, name]
    cli(*pull, status=125)
    assert "--password-stdin" in cli(*pull, "--username", USER, status=2).stderr
    login = [*pull, "--username", USER, "--password-stdin"]
    assert "no password" in cli(*login, status=2).stderr
    assert cli(*login, input=PASSWORD + "\n").stdout == f"{name}\n"


def test_run_pulls_with_dockers_credentials_and_draws_a_bar(start, terminal, registry):
    name, config = registry
    log_in_with_docker(name, config)
    run = ["run", "--config", config, "--image", name, "echo ran as $USER"]
    for pulls in (True, False):
        process = start(*run, **terminal.streams())
        assert (name in terminal.expect("ran as root")) == pulls
        assert process.wait(60) == 0


def test_an_image_is_imported_run_moved_and_collected(cli, nonroot_image, tmp_path):
    assert cli("image", "import", nonroot_image, "app:1").stdout == "app:1\n"
    (listed,) = json.loads(cli("image", "list", "--json").stdout)
    assert (listed["user"], listed["workdir"]) == ("app", "/srv/app")
    assert listed["digest"] in cli("image", "list").stdout

    flags = ["--image", "app:1", "--pull", "never"]
    assert cli("run", *flags, "echo $USER $MODE").stdout == "app production\n"
    assert cli("shell", *flags, "--user", "root", input="echo $USER").stdout == "root\n"
    assert "stranger" in cli("run", *flags, "-u", "stranger", "true", status=125).stderr
    assert "image" in cli("run", "--user", "root", "true", status=125).stderr

    cli("image", "export", "app:1", "saved.tar", cwd=tmp_path)
    cli("image", "delete", "app:1")
    assert "app:1" in cli("run", *flags, "true", status=125).stderr
    assert json.loads(cli("image", "gc", "--json").stdout)["freed"] > 0
    again = cli("image", "import", "saved.tar", "app:2", "--json", cwd=tmp_path).stdout
    assert json.loads(again)["id"] == listed["id"]


def test_a_tenants_images_are_set_and_emptied(cli):
    cli("tenant", "create", "acme", "--image", "app:*", "--image", "debian:12")
    assert "app:*, debian:12" in cli("tenant", "list").stdout
    cli("tenant", "update", "acme", "--no-images", "--image", "app:*", status=2)
    cli("tenant", "update", "acme", "--no-images")
    assert "app:*" not in cli("tenant", "list").stdout


def test_doctor_says_which_users_images_get(cli):
    assert f"Images can run, with {ss.doctor()['images']['users']} users" in cli("doctor").stdout


@pytest.fixture
def drive(rt, state_dir):
    def run(scenario, layout, *flags):
        rt.images.import_(layout, "test:1")
        over_stdio(state_dir)(scenario, "--image", "test:1", "--pull", "never", *flags)

    return run


def test_mcp_tells_the_truth_about_root_in_an_image(drive, tmp_path):
    # The host's /usr brings bash and apt-get, and PATH hides the rest of it.
    programs = [symlink(f"bin/{name}", f"/usr/bin/{name}") for name in ("bash", "apt-get")]
    links = layer(symlink("lib", "usr/lib"), symlink("lib64", "usr/lib64"), *programs)
    layout = write_image(tmp_path / "image", [busybox_layer(), links], Env=["PATH=/bin"])

    async def scenario(client):
        for part in ("image test:1, and you are root", "apt-get install", "home is /root"):
            assert part in client.instructions
        assert "no root" not in client.instructions
        assert "Install it" in await say(client, "run_code", code="1", fails=True)
        assert await say(client, "write_file", path="~/f", content="") == "Wrote 0 bytes to /root/f"

        tools = {tool.name: tool.description for tool in (await client.list_tools()).tools}
        assert "installed packages and /tmp" in tools["checkpoint"]
        await say(client, "run_command", command="cd /tmp; echo kept >note")
        saved = await say(client, "checkpoint")
        await say(client, "run_command", command="rm note")
        await say(client, "restore", checkpoint_id=saved)
        assert (await say(client, "run_command", command="cat note")).startswith("kept\n")

    drive(scenario, layout, "--mount", "/usr", "--allow", "mirror.test")


def test_mcp_works_in_an_image_with_no_bash_python_or_root(drive, nonroot_image, tmp_path):
    picture = io.BytesIO()
    pytest.importorskip("PIL.Image").new("RGB", (2, 2)).save(picture, "PNG")
    (tmp_path / "a.png").write_bytes(picture.getvalue())

    async def scenario(client):
        for part in ("you are app, not root", "new sh each time", "python3 is not installed"):
            assert part in client.instructions
        assert "apt-get" not in client.instructions
        said = await say(client, "run_command", command="cat README")
        assert said.startswith("from the image\n[there is no bash")
        assert "You are app, not root" in await say(client, "read_file", path="/proc/1", fails=True)
        assert await pictures(client, "read_file", path="/a.png") == [
            ("image/png", picture.getvalue())
        ]

    drive(scenario, nonroot_image, "--mount", f"{tmp_path}/a.png:/a.png")
