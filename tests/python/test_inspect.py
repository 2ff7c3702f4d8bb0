"""The Inspect provider: Inspect's own self-check, and whole evaluations with its mock model."""

import asyncio
from pathlib import Path

import pytest

import statesandbox as ss

inspect_ai = pytest.importorskip("inspect_ai")

from inspect_ai import dataset, log, model, scorer, solver, tool, util  # noqa: E402
from inspect_ai.util._sandbox import self_check  # noqa: E402

from statesandbox.inspect import Config, StateSandboxEnvironment  # noqa: E402

# docs/inspect.md names these.
NEED_A_SECOND_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
# They sleep for seconds on end, so they run side by side.
SLEEPERS = {name for name in self_check.__all__ if "timeout_kills" in name} | {"test_exec_timeout"}


async def in_a_sample(check, **options):
    config = Config(sandbox=options, runtime={"pools": {"default": {"min": 0, "max": 0}}})
    provider = StateSandboxEnvironment
    await provider.task_init("task", config)
    try:
        environments = await provider.sample_init("task", config, {})
        await check(environments["default"])
        await provider.sample_cleanup("task", config, environments, False)
        assert environments["default"].sandbox.state == "closed"
    finally:
        await provider.task_cleanup("task", config, True)


@pytest.mark.parametrize("name", sorted(set(self_check.__all__) - NEED_A_SECOND_USER - SLEEPERS))
def test_self_check(name):
    asyncio.run(in_a_sample(getattr(self_check, name)))


def test_self_checks_of_timeouts(need):
    need("ps")

    async def together():
        await asyncio.gather(*(in_a_sample(getattr(self_check, name)) for name in SLEEPERS))

    asyncio.run(together())


@pytest.mark.parametrize("name", sorted(NEED_A_SECOND_USER))
def test_self_checks_that_need_a_second_user_are_refused(name):
    with pytest.raises(util.SandboxUserUnsupportedError):
        asyncio.run(in_a_sample(getattr(self_check, name)))


def test_in_an_image_each_call_takes_a_user(busybox_image):
    with ss.Runtime() as rt:
        image = rt.images.import_(busybox_image, "inspect:1")

    async def check(environment):
        await environment.write_file("~/f", "mine", user="app")
        assert await environment.read_file("~/f", user="app") == "mine"
        assert (await environment.exec(["sh", "-c", "cat ~/f"], user="app")).stdout == "mine"
        with pytest.raises(util.SandboxUserUnsupportedError, match="stranger"):
            await environment.exec(["true"], user="stranger")

    asyncio.run(in_a_sample(check, image=image, pull="never"))


def test_failures_arrive_in_inspects_terms():
    async def check(environment):
        missing = await environment.exec(["no-such-program"])
        assert (missing.returncode, "no-such-program" in missing.stderr) == (127, True)
        with pytest.raises(util.SandboxTimeoutError) as late:
            await environment.exec(["sh", "-c", "echo so far; sleep 60"], timeout=2)
        assert late.value.truncated_output == "so far\n"
        with pytest.raises(util.OutputLimitExceededError):
            await environment.exec(["head", "-c", "11M", "/dev/zero"])
        await environment.sandbox.close()
        with pytest.raises(util.SandboxUnavailableError):
            await environment.exec(["true"])

    asyncio.run(in_a_sample(check))


def test_a_configuration_that_is_not_ours_is_refused():
    with pytest.raises(ss.InvalidArgument, match=r"sandbox\.ini"):
        asyncio.run(StateSandboxEnvironment.task_init("task", "sandbox.ini"))
    with pytest.raises(ValueError, match="memory"):
        Config(memory="1G")


def test_the_entry_point_names_the_module_that_registers_the_provider():
    import tomllib

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["inspect_ai"] == {
        "statesandbox": StateSandboxEnvironment.__module__
    }


def evaluate(tmp_path, config, tools, *calls):
    """The log of a sample in which a scripted model makes `calls`."""
    outputs = [model.ModelOutput.for_tool_call("mockllm/model", *call) for call in calls]
    outputs.append(model.ModelOutput.from_content("mockllm/model", "done"))
    for output in outputs:
        output.usage = model.ModelUsage()  # or the mock downloads a tokenizer to count with
    task = inspect_ai.Task(
        dataset=[dataset.Sample("Go.", target="done", files={"a": "1\n"}, setup="echo 2 >b")],
        solver=[solver.use_tools(tools), solver.generate()],
        scorer=scorer.includes(),
        sandbox=util.SandboxEnvironmentSpec("statesandbox", config),
    )
    scripted = model.get_model("mockllm/model", custom_outputs=outputs)
    (outcome,) = inspect_ai.eval(task, scripted, log_dir=str(tmp_path), display="none")
    assert outcome.status == "success", outcome.error
    return log.read_eval_log(outcome.location)


def answers(outcome):
    return [m.error or m.text for m in outcome.samples[0].messages if m.role == "tool"]


@pytest.fixture(autouse=True)
def inspects_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_an_evaluation_runs_tools_and_its_log_keeps_the_configuration(tmp_path):
    shown = tmp_path / "shown"
    shown.mkdir()
    (shown / "c").write_text("3\n")
    config = Config(sandbox={"env": {"D": "4"}, "mounts": [ss.Mount(shown, "/data")]})
    outcome = evaluate(
        tmp_path,
        config,
        [tool.bash(), tool.python()],
        ("bash", {"command": "cat a b /data/c; echo $D; whoami"}),
        ("python", {"code": "print(6 * 7)"}),
    )
    assert answers(outcome) == ["1\n2\n3\n4\nagent\n", "42\n"]
    assert outcome.eval.sandbox.config == config


def test_the_tools_that_inspect_injects_work(tmp_path):
    config = tmp_path / "sandbox.toml"
    config.write_text('[sandbox]\nworkdir = "/task"\n')
    edit = {"command": "str_replace", "path": "/task/a", "old_str": "1", "new_str": "one"}
    outcome = evaluate(
        tmp_path,
        str(config),
        [tool.text_editor(), tool.bash()],
        ("text_editor", edit),
        ("bash", {"command": "cat a"}),
    )
    assert answers(outcome)[1] == "one\n"
