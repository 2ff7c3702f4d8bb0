"""mini-swe-agent's own runners and agent. test_agents.py runs this file with no network."""

import gc
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import NO_POOL
from image_fixtures import busybox_layer, directory, file, layer, write_image
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments import get_environment
from minisweagent.exceptions import Submitted
from minisweagent.models.test_models import DeterministicModel, make_output
from minisweagent.run.benchmarks import swebench
from minisweagent.utils.serialize import recursive_merge

import statesandbox as ss
from statesandbox.minisweagent import Environment

CLASS = "statesandbox.minisweagent.Environment"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
# As in SWE-bench's images, the instance's tools are on the PATH only once ~/.bashrc has run.
BASH = '#!/bin/sh\n. "$BASH_ENV"\nexec sh "$@"\n'


def script(*commands):
    return [make_output("", [{"command": command}], cost=0) for command in commands]


def by_command(rows, config, folder):
    (folder / "data").mkdir()
    (folder / "data/test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "mine.yaml").write_text(json.dumps(config))
    argv = [sys.executable, "-m", swebench.__name__, "--environment-class", CLASS, "--workers", "4"]
    argv += ["--subset", folder / "data", "--split", "test", "--output", folder / "out"]
    argv += ["-c", "swebench.yaml", "-c", folder / "mine.yaml"]
    subprocess.run(argv, env={**os.environ, "HF_HUB_OFFLINE": "1"}, check=True)


def by_function(rows, config, folder):
    """What that command does once it has loaded the data set."""
    flag = {"environment": {"environment_class": CLASS}}
    config = recursive_merge(get_config_from_spec("swebench.yaml"), config, flag)
    out = folder / "out"
    out.mkdir()
    progress = swebench.RunBatchProgressManager(len(rows), out / "exit_statuses.yaml")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: swebench.process_instance(row, out, config, progress), rows))


@pytest.mark.parametrize("run", [by_command, by_function])
def test_the_swebench_runner_gives_each_instance_its_image(run, default_state_dir, tmp_path):
    images = {
        "Org__one-1": "swebench/sweb.eval.x86_64.org_1776_one-1",
        "org__two-2": "swebench/sweb.eval.x86_64.org_1776_two-2",
        "org__named-3": "example.com/named:3",
    }
    with ss.Runtime(default_state_dir, NO_POOL) as rt:
        for id, name in images.items():
            testbed = layer(
                file("bin/bash", BASH, 0o755),
                file("root/.bashrc", "export ACTIVE=testbed\n"),
                directory("testbed"),
                file("testbed/instance", f"{id}\n"),
            )
            rt.images.import_(write_image(tmp_path / id, [busybox_layer(), testbed]), name)
    rows = [{"instance_id": id, "problem_statement": "Fix it."} for id in [*images, "org__none-4"]]
    rows[2]["image_name"] = images["org__named-3"]
    outputs = script("echo $ACTIVE $PWD >>instance", f"{SUBMIT}; cat instance")
    config = {
        "model": {"model_class": "deterministic", "outputs": outputs},
        "environment": {"sandbox": {"pull": "never"}},
    }
    run(rows, config, tmp_path)

    predictions = json.loads((tmp_path / "out/preds.json").read_text())
    patches = {id: prediction["model_patch"] for id, prediction in predictions.items()}
    assert patches == {id: f"{id}\ntestbed /testbed\n" for id in images} | {"org__none-4": ""}
    (statuses,) = (tmp_path / "out").glob("exit_statuses*")
    assert "NotFound" in statuses.read_text()


def test_an_agent_works_without_an_image_and_leaves_no_sandbox(rt, monkeypatch):
    monkeypatch.setenv("FORWARDED", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    env = Environment(runtime=rt, env={"SET": "it's"}, forward_env=["FORWARDED", "ABSENT"])
    outputs = script("echo $SET $FORWARDED $PRIVATE $(whoami) >note", f"{SUBMIT}; cat note")
    templates = {"system_template": "{{system}}", "instance_template": "{{task}}"}
    agent = DefaultAgent(DeterministicModel(outputs=outputs), env, **templates)
    assert agent.run("Write a note.")["submission"] == "it's yes agent\n"
    assert len(rt.sandboxes()) == 1
    del agent, env
    gc.collect()
    assert rt.sandboxes() == []


def test_the_model_learns_why_a_command_failed(rt):
    env = Environment(runtime=rt, max_output=1000)

    def execute(command, **options):
        return env.execute({"command": command}, **options)

    assert execute("pwd; echo err >&2; exit 3", cwd="/tmp") == {
        "output": "/tmp\nerr\n",
        "returncode": 3,
        "exception_info": "",
    }
    slow = execute("sleep 60", timeout=0.2)
    assert slow["returncode"] == -1 and "timed out after 0.2 seconds" in slow["exception_info"]
    assert "NUL" in execute("echo \0")["exception_info"]
    assert execute(f"{SUBMIT}; false")["returncode"] == 1
    assert "submission is over 1000" in execute(f"{SUBMIT}; seq 9999")["exception_info"]
    with pytest.raises(Submitted):
        execute(f"{SUBMIT}; seq 9")
    env.cleanup()
    with pytest.raises(ss.SandboxClosed):
        execute("true")


def test_no_secret_reaches_a_prompt_or_a_trajectory(rt):
    secrets = {"TOKEN": {"value": "hunter2-hunter2", "hosts": ["example.com"]}}
    env = Environment(runtime=rt, sandbox={"allow": ["example.com"], "secrets": secrets})
    shown = json.dumps([env.serialize(), env.get_template_vars(), repr(env.config)])
    assert "example.com" in shown and "hunter2" not in shown
    assert "TOKEN" in env.sandbox.options["secrets"]


def test_an_unknown_key_is_refused_by_name():
    with pytest.raises(ValueError, match="run_args"):
        get_environment({"environment_class": CLASS, "run_args": ["--memory", "1g"]})
    with pytest.raises(ss.InvalidArgument, match="memmory"):
        get_environment({"environment_class": CLASS, "sandbox": {"memmory": "1G"}})
