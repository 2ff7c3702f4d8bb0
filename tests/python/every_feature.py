"""A program for a stand-in host: `every_feature.py FOLDER [IMAGE]` prints, as JSON, the doctor's
report and what became of a user's own attempt at each feature.
"""

import json
import os
import socket
import sys

import statesandbox as ss

NO_POOL = {"pools": {"default": {"min": 0, "max": 0}}}
HOG = ["python3", "-c", "import time; held = b'x' * (300 << 20); time.sleep(20)"]


def commands(rt):
    assert rt.sandbox().run("whoami").stdout == "agent\n"
    rt.pools.add("small", min=0, memory="64M")
    assert rt.sandbox(pool="small").run(HOG).reason == "out_of_memory"


def limits(rt):
    assert rt.sandbox(memory="64M").run(HOG).reason == "out_of_memory"


def mounts(rt, **options):
    project = os.path.join(sys.argv[1], "project")
    os.makedirs(project, exist_ok=True)
    rt.sandbox(directory=project, **options).run("echo made >file", check=True)
    assert os.stat(f"{project}/file").st_uid == os.geteuid()
    os.remove(f"{project}/file")


def checkpoints(rt):
    sb = rt.sandbox(workspace="kept")
    sb.run("echo one >file", check=True)
    saved = sb.checkpoint()
    sb.run("echo two >file", check=True)
    sb.restore(saved)
    assert sb.fork().run("cat file").stdout == "one\n"


def network(rt):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        sb = rt.sandbox(allow=["example.test"], host_ports=[port])
        sb.run(f"echo hello >/dev/tcp/host.internal/{port}", check=True)
        assert server.accept()[0].recv(10) == b"hello\n"


def images(rt):
    rt.images.import_(sys.argv[2], "tiny:1")
    sb = rt.sandbox(image="tiny:1")
    sb.run("id -u >/etc/mine", check=True)
    assert sb.fork().run("cat /etc/mine").stdout == "0\n"
    mounts(rt, image="tiny:1")


def attempt(feature):
    try:
        with ss.Runtime(config=NO_POOL) as rt:
            feature(rt)
    except (ss.SandboxError, AssertionError) as error:
        return f"{type(error).__name__}: {error}"
    return "works"


if __name__ == "__main__":
    features = [commands, limits, mounts, checkpoints, network, *[images] * len(sys.argv[2:])]
    found = {"doctor": ss.doctor(), "tried": {each.__name__: attempt(each) for each in features}}
    print(json.dumps(found))
