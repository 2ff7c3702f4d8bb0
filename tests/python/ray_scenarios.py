"""Checks on a two-node Ray cluster. test_ray.py runs this file in a network namespace."""

import contextlib
import os
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import ray
from image_fixtures import busybox_layer, file, layer, write_image
from ray.cluster_utils import Cluster as Machines

import statesandbox as ss
from statesandbox.ray import Cluster, NodeLost

POOL = {"pools": {"default": {"min": 1, "max": 2}}}
HOME = Path(os.environ["STATESANDBOX_HOME"])
MIB = 1 << 20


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


def on_node(cluster, node, **options):
    """Nodes take turns, so a claim without options passes over the other one."""
    while True:
        with cluster.sandbox() as sb:
            if sb.node != node:
                break
    sb = cluster.sandbox(**options)
    assert sb.node == node
    return sb


@contextlib.contextmanager
def moving(what, at_least=0, at_most=float("inf")):
    """Counts every byte that the nodes send each other: the loopback is this test's own."""

    def sent():
        lines = Path("/proc/net/dev").read_text().splitlines()
        return next(int(line.split(":")[1].split()[0]) for line in lines if " lo:" in line)

    before = sent()
    yield
    moved = sent() - before
    print(f"{what}: {moved / MIB:.2f} MiB")
    assert at_least <= moved <= at_most, what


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


def only_the_changed_parts_move(cluster, far):
    """The caller is on the head, so all that goes to or from the node `far` is counted."""
    size, small = 64 * MIB, 8 * MIB
    fill = "import random; r = random.Random(1); [open(f'f{n}', 'wb').write(r.randbytes(4 << 20))"
    head = next(node for node in cluster.nodes if node != far)
    with on_node(cluster, far) as sb:
        sb.run(["python3", "-c", fill + " for n in range(16)]"], check=True)
        with moving("a first checkpoint", at_least=size):
            sb.checkpoint()
        sb.run("echo one >>f3", check=True)
        with moving("a checkpoint after an edit", at_most=small):
            first = sb.checkpoint("with a label of over 127 bytes " * 5)
    with on_node(cluster, head, checkpoint=first) as sb:
        digests = sb.run("sed -i '1i two' f9; sha256sum *", check=True).stdout
        second = sb.checkpoint()
    with moving("a claim from another node's edit", at_most=small):
        sb = on_node(cluster, far, checkpoint=second)
    with sb:
        assert sb.run("sha256sum *").stdout == digests

    @ray.remote(resources={"head": 1})
    def edit(sb):
        sb.run("echo three >>f12", check=True)
        return sb.checkpoint()

    with on_node(cluster, far, checkpoint=second) as sb, moving("a task's edit", at_most=small):
        ray.get(edit.remote(sb))


def a_checkpoint_outlives_the_process_that_took_its_parent(cluster):
    @ray.remote(resources={"head": 1})
    class Taker:
        def take(self, cluster):
            with cluster.sandbox() as sb:
                sb.run("head -c 4M /dev/urandom >data", check=True)
                return sb.checkpoint()

    taker = Taker.remote()
    theirs = ray.get(taker.take.remote(cluster))
    with cluster.sandbox(checkpoint=theirs) as sb:
        mine = sb.checkpoint()
    ray.kill(taker)

    def is_lost(checkpoint):
        try:
            checkpoint.export(HOME / "bundle")
        except ray.exceptions.ObjectLostError:
            return True
        return False

    eventually(lambda: is_lost(theirs))
    assert not is_lost(mine)


def a_damaged_bundle_is_refused(cluster):
    with cluster.sandbox() as sb:
        sb.run("head -c 1M /dev/urandom >data", check=True)
        sb.checkpoint().export(HOME / "bundle")
    whole = (HOME / "bundle").read_bytes()
    # The node has every one of these objects, and must not make up for what the file lacks.
    for damaged in (b"", whole[:25], whole[:-1], whole[:9999] + bytes(99) + whole[10098:]):
        (HOME / "bundle").write_bytes(damaged)
        with pytest.raises(ss.Corrupt):
            cluster.import_(HOME / "bundle")


def images_reach_every_node(cluster, far):
    size, small = 24 * MIB, 4 * MIB
    layers = [busybox_layer(), layer(file("data", random.Random(2).randbytes(size)))]
    with moving("an import", at_least=size):
        base = cluster.images.import_(write_image(HOME / "layout", layers), "base:1")
    with on_node(cluster, far, image=base, pull="never") as sb:
        sb.run("echo committed >/etc/motd", check=True)
        with moving("a commit", at_most=small):
            mine = sb.commit("base:1")
    assert cluster.images.get("base:1").id == mine.id != base.id
    for sb in on_each_node(cluster, image="base:1", pull="never").values():
        with sb:
            assert sb.files.read_text("/etc/motd") == "committed\n"

    cluster.images.export("base:1", HOME / "base.tar")
    cluster.images.delete("base:1")
    with pytest.raises(ss.NotFound, match="base:1"):
        cluster.images.delete("base:1")
    with pytest.raises(ss.NotFound, match="base:1"):
        cluster.sandbox(image="base:1", pull="never")
    with pytest.raises(ss.InvalidArgument, match="not an OCI layout"):
        cluster.images.import_(HOME / "layout/blobs", "folder:1")

    with ss.Runtime(HOME / "caller", POOL) as runtime:
        runtime.images.import_(HOME / "base.tar", "callers:1")
        with runtime.sandbox(image="callers:1") as sb:
            sb.files.write("/etc/motd", "the caller's")
            callers = sb.commit("callers:2")
        runtime.images.export(callers, HOME / "callers.tar")
    with pytest.raises(ss.NotFound, match=r"cluster\.images\.import_"):
        cluster.sandbox(image=callers)
    assert cluster.images.import_(HOME / "callers.tar", callers.name).id == callers.id
    with on_node(cluster, far, image=callers) as sb:
        assert sb.files.read_text("/etc/motd") == "the caller's"

    # As `statesandbox image import` on one node would.
    with ss.Runtime(HOME / "second", POOL) as runtime:
        assert runtime.images.import_(HOME / "base.tar", "local:1").id == mine.id
    for sb in on_each_node(cluster, image="local:1", pull="never").values():
        with sb:
            assert sb.files.read_text("/etc/motd") == "committed\n"


def save_an_image_that_one_node_has(cluster, node):
    """Gives a checkpoint whose image is on that node alone, and has lost its name there."""
    root = write_image(HOME / "rare", [busybox_layer(), layer(file("rare", "image\n"))])
    with ss.Runtime(HOME / "second", POOL) as runtime:
        runtime.images.import_(root, "rare:1")
    with on_node(cluster, node, image="rare:1", pull="never") as sb:
        sb.run("echo newer >/rare", check=True)
        sb.commit("rare:1")
        sb.run("echo checkpoint >/etc/motd", check=True)
        with ss.Runtime(HOME / "head", POOL) as runtime, pytest.raises(ss.NotFound):
            runtime.images.get(sb.checkpoint().image_id)
        return sb.last_checkpoint


def a_checkpoint_brings_its_image(cluster, saved):
    for sb in on_each_node(cluster, checkpoint=saved, pull="never").values():
        with sb:
            assert sb.files.read_text("/etc/motd") == "checkpoint\n"
            assert sb.checkpoint().image_id == saved.image_id
    for sb in on_each_node(cluster, image="rare:1", pull="never").values():
        with sb:  # the name still means the newer image
            assert sb.files.read_text("/rare") == "newer\n"
    saved.export(HOME / "bundle")
    saved.export_image(HOME / "image.tar")
    assert cluster.import_(HOME / "bundle").image_id == saved.image_id
    with ss.Runtime(HOME / "elsewhere", POOL) as runtime:
        runtime.images.import_(HOME / "image.tar", "any:1")
        with runtime.sandbox(checkpoint=runtime.checkpoints.import_(HOME / "bundle")) as sb:
            assert sb.files.read_text("/etc/motd") == "checkpoint\n"


def edit_a_file_twice(cluster, node):
    """Gives a checkpoint that shares parts with one that has been deleted and dropped."""
    with on_node(cluster, node) as sb:
        sb.run("head -c 4M /dev/urandom >data", check=True)
        cluster.delete(sb.checkpoint())
        digest = sb.run("echo more >>data; sha256sum data", check=True).stdout
        return sb.checkpoint(), digest


def a_checkpoint_needs_no_earlier_one(cluster, saved, digest):
    for sb in on_each_node(cluster, checkpoint=saved).values():
        with sb:
            assert sb.run("sha256sum data").stdout == digest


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
        only_the_changed_parts_move(cluster, second.node_id)
        a_checkpoint_outlives_the_process_that_took_its_parent(cluster)
        a_damaged_bundle_is_refused(cluster)
        images_reach_every_node(cluster, second.node_id)
        in_an_image = save_an_image_that_one_node_has(cluster, second.node_id)
        edited, digest = edit_a_file_twice(cluster, second.node_id)
        rollouts_survive_losing_a_node(cluster, machines, second)
        a_new_node_joins_at_refresh(cluster, machines)
        a_checkpoint_brings_its_image(cluster, in_an_image)
        a_checkpoint_needs_no_earlier_one(cluster, edited, digest)
    with pytest.raises(ss.SandboxClosed, match="cluster is closed"):
        cluster.sandbox()
    ray.shutdown()
    machines.shutdown()
    print("all scenarios passed")


if __name__ == "__main__":
    main()
