"""Inspect's provider with a task's own Dockerfile or compose file."""

import asyncio
import json
import textwrap

import pytest
from origins import NAME, web_server

import statesandbox as ss

inspect_ai = pytest.importorskip("inspect_ai")

from inspect_ai import dataset, log, solver, util  # noqa: E402
from inspect_ai.util._sandbox import self_check  # noqa: E402

from statesandbox.inspect import Config, StateSandboxEnvironment  # noqa: E402


@pytest.fixture(scope="module")
def store(tmp_path_factory, busybox_image, nonroot_image, python_image):
    path = tmp_path_factory.mktemp("state")
    with ss.Runtime(path, {"pools": {"default": {"min": 0}}}) as rt:
        for name, image in {"box": busybox_image, "app": nonroot_image, "py": python_image}.items():
            rt.images.import_(image, name)
    return path


@pytest.fixture(autouse=True)
def configure(store, tmp_path, monkeypatch):
    """Writes the operator's settings. By default they let nothing be pulled or reached."""

    def write(sandbox=(), **more):
        values = {"state_dir": str(store), "internet": [], **more}
        values["sandbox"] = {"pull": "never", **dict(sandbox)}
        (tmp_path / "settings.json").write_text(json.dumps(values))

    monkeypatch.setenv("STATESANDBOX_INSPECT_CONFIG", str(tmp_path / "settings.json"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write()
    return write


@pytest.fixture
def task(tmp_path):
    (tmp_path / "task").mkdir()
    return tmp_path / "task"


def compose(task, service, top=""):
    lines = textwrap.indent(textwrap.dedent(service), "    ")
    (task / "compose.yaml").write_text(f"{top}\nservices:\n  default:\n{lines}\n")
    return str(task / "compose.yaml")


async def in_a_sample(config, check, metadata=()):
    provider = StateSandboxEnvironment
    await provider.task_init("task", config)
    try:
        environments = await provider.sample_init("task", config, dict(metadata))
        try:
            return await check(environments["default"])
        finally:
            await provider.sample_cleanup("task", config, environments, False)
    finally:
        await provider.task_cleanup("task", config, True)


def output(config, script="true", **metadata):
    async def run(environment):
        return (await environment.exec(["sh", "-c", script])).stdout

    return asyncio.run(in_a_sample(config, run, metadata))


def options(config):
    async def read(environment):
        return environment.sandbox.options

    return asyncio.run(in_a_sample(config, read))


def test_the_whole_self_check_passes_in_an_image(task):
    # Not as root, whom no permission stops, here or in Docker.
    (task / "Dockerfile").write_text(
        "FROM py\nCOPY --from=box /bin/busybox /usr/local/bin/ps\n"
        "RUN useradd --create-home tester\nUSER tester\nWORKDIR /home/tester\n"
    )
    config = str(task / "Dockerfile")
    assert "ps aux" in output(config, "ps aux")  # or the checks of timeouts would see nothing

    async def together():
        checks = [getattr(self_check, name) for name in self_check.__all__]
        return await asyncio.gather(*(in_a_sample(config, check) for check in checks))

    assert len(asyncio.run(together())) == 50


def test_a_services_keys_apply(task):
    (task / "vars").write_text("# a comment\nA=file\nB='$A'\nC=\"$A and more\"\nD=lost\n")
    (task / "data").mkdir()
    (task / "data/given").write_text("given\n")
    config = compose(
        task,
        """
        <<: *common
        command: sh -c 'echo "$$D" >/tmp/started; sleep 600'
        healthcheck: {test: test -s /tmp/started}
        env_file: [vars, {path: absent, required: false}]
        environment: {D: no, E: 3.10, F: 010, UNSET_EVERYWHERE: }
        working_dir: /var/www
        user: 33
        mem_limit: 0.5gb
        shm_size: 64m
        deploy: {resources: {limits: {cpus: 0.5, pids: 40}}}
        volumes: ["./data:/data:ro", "cache:/cache"]
        """,
        "x-common: &common {image: box, init: true}\nvolumes: {cache: }",
    )
    script = (
        'echo "$A|$B|$C|$E|$F|${UNSET_EVERYWHERE-unset}"; pwd; id -un; cat /tmp/started /data/*'
    )
    assert output(config, script + "; ls -d /cache").splitlines() == [
        "file|$A|file and more|3.10|010|unset",
        *("/var/www", "www-data", "no", "given", "/cache"),
    ]
    found = options(config)
    assert (found["memory"], found["cpus"], found["processes"]) == (512 << 20, 0.5, 40)
    assert [mount["writable"] for mount in found["mounts"]] == [False]


@pytest.mark.parametrize(
    ("keys", "made"),
    [
        ("", "entry-point-ran"),
        ("command: [/tmp/more]", "entry-point-ran more"),
        ("entrypoint: touch /tmp/own", "own"),
        ("entrypoint: []\ncommand: touch /tmp/bare", "bare"),
    ],
)
def test_the_entry_point_and_the_command_combine_as_in_docker(task, keys, made):
    config = compose(task, f"image: app\nhealthcheck: {{test: ls /tmp/{made.split()[-1]}}}\n{keys}")
    assert output(config, "ls /tmp").split() == made.split()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("command: sh -c 'echo why; exit 3'\nhealthcheck: {test: 'false'}", r"with 3 .*\nwhy"),
        ("healthcheck: {test: echo ill; false, interval: 10ms}", r"still fails:\nill"),
    ],
)
def test_a_service_that_does_not_come_up_fails_the_sample(task, keys, message):
    with pytest.raises(ss.SandboxError, match=message):
        output(compose(task, f"image: box\n{keys}"))


def test_a_build_takes_its_keys_and_leaves_the_named_image_alone(task):
    (task / "sub").mkdir()
    (task / "sub/file").write_text("copied\n")
    (task / "sub/Other").write_text(
        "FROM box AS first\nARG A\nCOPY file /\nRUN echo $A >>/file\nFROM box\n"
    )
    build = "build: {context: sub, dockerfile: Other, target: first, args: [A=argued]}"
    assert output(compose(task, f"image: box\n{build}"), "pwd; cat file") == "/\ncopied\nargued\n"
    assert output(compose(task, "image: box"), "cat /file || echo none") == "none\n"


@pytest.mark.parametrize(
    ("keys", "top", "online"),
    [
        ("", "", True),
        ("network_mode: bridge", "", True),
        ("network_mode: none", "", False),
        ("networks: [a]", "networks: {a: {internal: true}}", False),
        ("networks: [a, b]", "networks: {a: {internal: true}, b: }", True),
        ("", "networks: {default: {internal: true}}", False),
    ],
)
def test_a_network_is_what_the_operator_calls_the_internet(task, configure, keys, top, online):
    configure(internet=[NAME])
    assert options(compose(task, f"image: box\n{keys}", top))["allow"] == [NAME] * online


def test_a_dockerfile_is_built_with_a_network_and_runs_with_none(task, configure):
    (task / "page").write_text("fetched\n")
    with web_server(task) as port:
        configure(internet=[f"{NAME}:{port}"], runtime={"network": {"hosts": {NAME: "127.0.0.1"}}})
        fetch = f'python3 -c \'import urllib.request as u; u.urlretrieve("http://{NAME}:{port}/page", "/page")\''  # noqa: E501
        (task / "Dockerfile").write_text(f"FROM py\nRUN {fetch}\n")
        found = output(str(task / "Dockerfile"), f"cat /page; {fetch} || echo offline")
    assert found == "fetched\noffline\n"


def test_the_operators_options_override_the_tasks(task, configure):
    configure(
        sandbox={"memory": "100M", "env": {"B": "ours"}},
        runtime={"pools": {"default": {"min": 0, "processes": 77}}},
    )
    config = compose(task, "image: box\nmem_limit: 1t\nenvironment: [A=1, B=2]")
    found = options(config)
    assert (found["memory"], found["processes"]) == (100 << 20, 77)
    assert output(config, "echo $A $B") == "1 ours\n"


def test_variables_come_from_the_sample_the_dotenv_and_what_is_granted(
    task, configure, monkeypatch
):
    monkeypatch.setenv("GRANTED", "host")
    configure(host_variables=["GRANTED"])
    (task / ".env").write_text("FILED=file\nGRANTED=lost\nEMPTY=\n")
    forms = "$FILED ${GRANTED} ${EMPTY:-${FILED}} [${EMPTY-x}] ${FILED:+y} $$FILED [$NO_SUCH_NAME]"
    config = compose(
        task,
        f"image: ${{SAMPLE_METADATA_IMAGE}}\nenvironment:\n- A={forms}\n- B=$SAMPLE_METADATA_A_B",
    )
    found = output(config, 'echo "$A"; echo "$B"', image="box", **{"a b": "$FILED\nuser: x"})
    assert found == "file host file [] y $FILED []\n$FILED\nuser: x\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_make_no_difference(task, encoding):
    text = "services:\r\n  a:\r\n    image: box\r\n    env_file: vars\r\n    mem_limit: 64MB\r\n"
    (task / "Compose.YML").write_bytes(text.encode(encoding))
    (task / "vars").write_bytes("A=é\r\nB=2\r\n".encode(encoding))
    assert output(str(task / "Compose.YML"), "echo $A$B") == "é2\n"


ALIASES = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("keys", "top", "named"),
    [
        ("privileged: true", "", "privileged"),
        ("devices: [/dev/kvm]", "", r"default\.devices"),
        ("deploy: {resources: {reservations: {devices: []}}}", "", r"reservations\.devices"),
        ("cap_drop: [ALL]\nulimits: {}", "", "cap_drop, .*ulimits"),
        ("read_only: yes", "", "read_only"),
        ("ports: ['22:22']", "", "ports"),
        ("network_mode: host", "", "network_mode: host"),
        ("restart: always", "", "restart: always"),
        ("platform: linux/s390x", "", "platform"),
        ("mem_limit: 1g\nmemswap_limit: 2g", "", "memswap_limit"),
        ("mem_limit: 1g\nshm_size: 1g", "", "shm_size"),
        ("mem_limit: plenty", "", "mem_limit: 'plenty'"),
        ("cpus: 1\ndeploy: {resources: {limits: {cpus: 2}}}", "", "cpus and deploy"),
        ("", "include: [other.yaml]", "include"),
        ("networks: [a]", "networks: {a: {external: true}}", r"a\.external"),
        ("networks: [a]", "", "a is not defined"),
        ("volumes: ['v:/v']", "volumes: {v: {driver_opts: {o: bind}}}", "driver_opts"),
        ("volumes: ['.:/v']", "", "may not write to the host"),
        ("volumes: ['..:/v:ro']", "", "outside the task's folder"),
        ("volumes: ['./link:/v:ro']", "", "outside the task's folder"),
        ("volumes: ['./absent:/v:ro']", "", "no file or directory"),
        ("env_file: link/settings.json", "", "env_file: .* outside"),
        ("build: ..", "", r"build\.context: .* outside"),
        ("build: {dockerfile: ../settings.json}", "", "dockerfile: .* outside"),
        ("build: https://origin.test/x.git", "", "not a URL"),
        ("environment: [XDG_DATA_HOME]", "", "host's variable XDG_DATA_HOME"),
        ("command: echo ${XDG_DATA_HOME:-x}", "", "host's variable XDG_DATA_HOME"),
        ("command: echo ${NO_SUCH_NAME?say}", "", "NO_SUCH_NAME is required: say"),
        ("command: echo ${A", "", r"bad \$"),
        ("network_mode: none\nnetwork_mode: bridge", "", "repeated"),
        ("command: [", "", "not valid YAML"),
        pytest.param("labels: *a40", ALIASES, "more than 20,000 values", id="aliases"),
        pytest.param("labels: " + "[" * 5000 + "]" * 5000, "", "too deeply", id="depth"),
        pytest.param("command: " + "a" * 200_000, "", "longer than 128 KiB", id="word"),
        pytest.param("#" * (1 << 20), "", "larger than 1 MiB", id="size"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(task, keys, top, named):
    (task / "link").symlink_to(task.parent)
    with pytest.raises(ss.SandboxError, match=rf"(?s){named}"):
        output(compose(task, f"image: box\n{keys}", top))


def test_several_services_are_refused_by_name(task):
    (task / "compose.yaml").write_text("services: {default: {image: box}, db: {image: box}}")
    with pytest.raises(ss.Unsupported, match=r"compose\.yaml: .*several services \(default, db\)"):
        output(str(task / "compose.yaml"))


def test_a_compose_file_that_is_a_link_out_of_the_task_is_not_read(task, tmp_path):
    (task / "compose.yaml").symlink_to(compose(tmp_path, "image: box"))
    with pytest.raises(ss.Forbidden, match="outside the task's folder"):
        output(str(task / "compose.yaml"))


def test_a_task_cannot_bring_settings_in_place_of_the_operators(task):
    (task / "own.toml").write_text("host_paths = ['/']")
    with pytest.raises(ss.InvalidArgument, match="only one of them"):
        output(str(task / "own.toml"))


def test_a_tasks_own_hosts_stay_within_what_a_star_opens():
    asked = ["a.example.com", "*.example.com"]
    assert Config().allow_for(asked) == asked
    for host in ("metadata.internal", "*.internal", "printer.LOCAL.", "intranet"):
        with pytest.raises(ss.Forbidden, match="the setting internet lacks"):
            Config().allow_for([host])


def test_the_operator_can_open_another_folder(task, configure):
    (task.parent / "shared").write_text("shared\n")
    configure(host_paths=[str(task.parent)])
    assert output(compose(task, "image: box\nvolumes: ['../shared:/s:ro']"), "cat /s") == "shared\n"


def test_an_evaluation_for_docker_runs_with_one_flag(task, monkeypatch):
    @solver.solver
    def report():
        async def solve(state, generate):
            state.output.completion = (await util.sandbox().exec(["cat", "/who", "a"])).stdout
            return state

        return solve

    (task / "Dockerfile").write_text("FROM box\nRUN echo found >/who\n")
    monkeypatch.chdir(task)
    service = util.ComposeService(image="box", command="true", working_dir="/etc")
    own = util.SandboxEnvironmentSpec("docker", util.ComposeConfig(services={"default": service}))
    samples = [
        dataset.Sample("Go.", files={"a": "1"}),
        dataset.Sample("Go.", files={"/etc/a": "2", "/who": "own\n"}, sandbox=own),
    ]
    (outcome,) = inspect_ai.eval(
        inspect_ai.Task(samples, solver=report(), sandbox="docker"),
        model="none",
        sandbox="statesandbox",
        log_dir=str(task.parent / "logs"),
        display="none",
    )
    assert outcome.status == "success", outcome.error
    found = [sample.output.completion for sample in log.read_eval_log(outcome.location).samples]
    assert found == ["found\n1", "own\n2"]


def test_a_local_image_is_never_pulled(task, store, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps({"state_dir": str(store)}))
    with web_server(task) as port:
        # A pull would speak TLS to this server, and fail in another way.
        config = compose(task, f"image: 127.0.0.1:{port}/absent\nx-local: true")
        with pytest.raises(ss.NotFound, match="absent"):
            output(config)
