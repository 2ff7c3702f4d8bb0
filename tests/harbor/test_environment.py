"""The calls that Harbor's agents make. Nothing here has a network."""

import asyncio
import functools
import json
import os

import pytest
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths
from image_fixtures import made

import statesandbox as ss
from statesandbox.harbor import Environment


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    with ss.Runtime(folder / "state") as rt:
        rt.images.import_(made("python.tar"), "base")
    values = {"state_dir": str(folder / "state"), "sandbox": {"pull": "never"}}
    (folder / "settings.json").write_text(json.dumps(values))
    return folder / "settings.json"


@pytest.fixture
def env(settings, tmp_path):
    (tmp_path / "shared").mkdir()
    return Environment(
        tmp_path / "environment",
        "task",
        "trial",
        TrialPaths(tmp_path / "trial"),
        EnvironmentConfig(docker_image="base", memory_mb=200, storage_mb=50, env={"A": "1"}),
        network_policy=NetworkPolicy(network_mode="no-network"),
        mounts=[{"type": "bind", "source": str(tmp_path / "shared"), "target": "/shared"}],
        config=str(settings),
    )


def started(body):
    @functools.wraps(body)
    def test(env, **fixtures):
        async def run():
            await env.start(force_build=False)
            sandbox = env.sandbox
            try:
                await body(env, **fixtures)
            finally:
                await env.stop(delete=True)
            assert sandbox.state == "closed"

        asyncio.run(run())

    return test


@started
async def test_commands_behave_as_in_harbors_docker(env):
    done = await env.exec("pwd; echo $A $B >&2; id -un; exit 3", env={"B": "2"}, user=33)
    assert (done.stdout, done.return_code) == ("/\n1 2\nwww-data\n", 3)
    missing = await env.exec("true", cwd="/nowhere")
    assert (missing.return_code, "/nowhere" in missing.stdout) == (126, True)
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        await env.exec("sleep 60", timeout_sec=1)
    pieces = []

    async def collect(text, stream):
        pieces.append(text)

    with env.scoped_output_callback(collect):
        await env.exec("echo streamed")
    assert "".join(pieces) == "streamed\n"


@started
async def test_the_jobs_own_mounts_lead_to_the_host(env, tmp_path):
    await env.exec("echo written >/shared/file")
    assert (tmp_path / "shared/file").read_text() == "written\n"


@started
async def test_the_tasks_limits_hold(env):
    hog = "python3 -c 'import time; x = b\"x\" * (400 << 20); time.sleep(60)'"
    assert "out_of_memory" in (await env.exec(hog)).stdout
    assert "disk_full" in (await env.exec("head -c 40M /dev/zero | tee /a >/b; sleep 60")).stdout


@started
async def test_transfers_merge_as_docker_cp_does(env, tmp_path):
    (tmp_path / "up/sub").mkdir(parents=True)
    (tmp_path / "up/sub/a b").write_text("1")
    with env.with_default_user("nobody"):
        await env.upload_dir(tmp_path / "up", "/opt")
        for target in ("/opt", "/opt/new/", "opt/named"):
            await env.upload_file(tmp_path / "up/sub/a b", target)
    (tmp_path / "down").mkdir()
    (tmp_path / "down/earlier").write_text("1")
    await env.download_dir("/opt", tmp_path / "down")
    await env.download_file("/opt/named", tmp_path / "down/deep/one")
    found = {
        str(x.relative_to(tmp_path / "down")) for x in tmp_path.glob("down/**/*") if x.is_file()
    }
    assert found == {"earlier", "sub/a b", "a b", "new/a b", "named", "deep/one"}
    with pytest.raises(FileNotFoundError):
        await env.download_file("/nothing", tmp_path / "nothing")


@started
async def test_a_download_brings_no_link_that_leads_out_of_its_folder(env, tmp_path):
    (tmp_path / "private").write_text("the host's")
    script = f"cd /opt; echo 1 >f; ln -s f near; ln -s {tmp_path}/private far; ln -s ../private up"
    assert (await env.exec(script)).return_code == 0
    for _ in range(2):
        await env.download_dir("/opt", tmp_path / "down")
        assert sorted(os.listdir(tmp_path / "down")) == ["f", "near"]
    assert (tmp_path / "down/near").read_text() == "1\n"


def test_bad_settings_are_reported_before_any_trial(tmp_path):
    (tmp_path / "bad.toml").write_text("internets = []")
    with pytest.raises(ss.InvalidArgument, match=r"(?s)bad\.toml.*internets"):
        Environment.preflight({"config": str(tmp_path / "bad.toml")})
