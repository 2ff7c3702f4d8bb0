"""Checks on a two-node Ray cluster. test_ray.py runs this file in a network namespace."""

import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster as Machines

import statesandbox as ss
from statesandbox.ray import Cluster, NodeLost

POOL = {"pools": {"default": {"min": 1, "max": 2}}}
HOME = Path(os.environ["STATESANDBOX_HOME"])


def add_node(machines, name, **options):
    # Each node has a store of its own, as on separate machines, so checkpoints must travel.
    os.environ["STATESANDBOX_HOME"] = str(HOME / name)
    return machines.add_node(include_dashboard=False, node_ip_address="127.0.0.1", **options)


def stored_on(name):
    with ss.Runtime(HOME / name, POOL) as runtime:
        return {checkpoint.digest for checkpoint in runtime.checkpoints.list()}


def on_each_node(cluster, **options):
    claimed = [cluster.sandbox(**options) for _ in cluster.nodes]
    assert sorted(sb.node for sb in claimed) == sorted(cluster.nodes)
    return {sb.node: sb for sb in claimed}


def a_bad_configuration_raises_the_librarys_error():
    with pytest.raises(ss.InvalidArgument, match="poools"):
        Cluster(config={"poools": {}}, resource="head")
    with pytest.raises(ss.NotFound, match="absent"):
        Cluster(resource="absent")


def a_remote_sandbox_acts_like_a_local_one(cluster):
    with cluster.sandbox(env={"WHO": "me"}) as sb:
        assert sb.run("echo $WHO; cat", input="in").stdout == "me\nin"
        sb.files.write("a/b", b"\xff")
        assert [entry.name for entry in sb.files.list("a")] == ["b"]
        assert sb.run_code("6 * 7").value == "42"
        with sb.shell() as shell:
            shell.run("cd a")
            assert shell.run("pwd").stdout == "/workspace/a\n"
        with sb.fork() as child:
            assert child.files.read("a/b") == b"\xff"
        with pytest.raises(FileNotFoundError):
            sb.files.read("absent")
        with pytest.raises(ss.CommandFailed) as failed:
            sb.run("exit 3", check=True)
        assert failed.value.result.exit_code == 3
        with pytest.raises(ss.Unsupported, match="on_stdout"):
            sb.run("true", on_stdout=print)
    with pytest.raises(ss.SandboxClosed):
        sb.run("true")
    with pytest.raises(ss.InvalidArgument, match="memmory"):
        cluster.sandbox(memmory="1G")


def a_checkpoint_of_several_pieces_reaches_every_node(cluster):
    with cluster.sandbox() as sb:
        digest = sb.run("head -c 20M /dev/urandom >big; sha256sum big", check=True).stdout
        saved = sb.checkpoint("big")
    assert (saved.digest in stored_on("head")) != (saved.digest in stored_on("second"))
    with tempfile.TemporaryDirectory() as directory:
        saved.export(Path(directory, "file"))
        cluster.delete(saved)
        again = cluster.import_(Path(directory, "file"))
    assert (again.digest, again.label) == (saved.digest, "big")
    for sb in on_each_node(cluster, checkpoint=again).values():
        with sb:
            sb.run("rm big", check=True)
            assert sb.diff(again) == [("/workspace/big", "deleted")]
            sb.restore(again)
            assert sb.run("sha256sum big").stdout == digest
    assert saved.digest in stored_on("head") & stored_on("second")
    cluster.delete(again)
    assert saved.digest not in stored_on("head") | stored_on("second")


def restoring_over_a_directory_can_be_undone(cluster):
    with tempfile.TemporaryDirectory() as directory, cluster.sandbox(directory=directory) as sb:
        empty = sb.checkpoint()
        sb.files.write("mine", "kept")
        replaced = sb.restore(empty, overwrite_host=True)
        assert os.listdir(directory) == []
        sb.restore(replaced, overwrite_host=True)
        assert Path(directory, "mine").read_text() == "kept"


def tasks_claim_through_their_copy_of_the_cluster(cluster):
    @ray.remote(resources={"head": 1})
    def rollout(cluster, start, number):
        with cluster.sandbox(checkpoint=start) as sb:
            return sb.run(f"echo $(($(cat base) + {number}))").stdout

    with cluster.sandbox() as sb:
        sb.files.write("base", "100")
        start = sb.checkpoint()
    answers = ray.get([rollout.remote(cluster, start, number) for number in range(6)])
    assert answers == [f"{100 + number}\n" for number in range(6)]


def rollouts_survive_losing_a_node(cluster, machines, doomed):
    def step(sb, number):
        sb.run(f"echo {number} >>steps", check=True)
        sb.checkpoint()

    def finish(sb):
        try:
            sb.run(
                "echo unsaved >>steps; touch started; until [ -e go ]; do sleep .1; done",
                timeout=None,
            )
            assert sb.node != doomed.node_id
            sb.restore(sb.last_checkpoint)
        except NodeLost:
            sb.close()
            sb = cluster.sandbox(checkpoint=sb.last_checkpoint)
        with sb:
            step(sb, 3)
            return sb.node, sb.files.read_text("steps")

    rollouts = [cluster.sandbox() for _ in range(4)]
    assert sorted(Counter(sb.node for sb in rollouts).values()) == [2, 2]
    for sb in rollouts:
        step(sb, 1)
        step(sb, 2)
    with ThreadPoolExecutor(4) as threads:
        ends = threads.map(finish, rollouts)
        eventually(lambda: all(sb.files.exists("started") for sb in rollouts))
        machines.remove_node(doomed, allow_graceful=False)
        for sb in rollouts:
            if sb.node != doomed.node_id:
                sb.files.write("go", "")
        assert list(ends) == [(machines.head_node.node_id, "1\n2\n3\n")] * 4


def a_new_node_joins_at_refresh(cluster, machines):
    third = add_node(machines, "third", num_cpus=0)
    eventually(lambda: sum(node["Alive"] for node in ray.nodes()) == 2)
    cluster.refresh()
    assert set(cluster.nodes) == {machines.head_node.node_id, third.node_id}
    assert on_each_node(cluster)[third.node_id].run("echo new").stdout == "new\n"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def main():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "run this through test_ray.py, which takes the network away"
    machines = Machines()
    add_node(machines, "head", resources={"head": 1})
    second = add_node(machines, "second", num_cpus=0)
    ray.init(address=machines.address)
    a_bad_configuration_raises_the_librarys_error()
    with Cluster(config=POOL) as cluster:
        a_remote_sandbox_acts_like_a_local_one(cluster)
        a_checkpoint_of_several_pieces_reaches_every_node(cluster)
        restoring_over_a_directory_can_be_undone(cluster)
        tasks_claim_through_their_copy_of_the_cluster(cluster)
        rollouts_survive_losing_a_node(cluster, machines, second)
        a_new_node_joins_at_refresh(cluster, machines)
    with pytest.raises(ss.SandboxClosed, match="cluster is closed"):
        cluster.sandbox()
    ray.shutdown()
    machines.shutdown()
    print("all scenarios passed")


if __name__ == "__main__":
    main()
