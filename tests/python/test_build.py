"""`statesandbox.build`: the cache, errors, tenants, and hostile Dockerfiles and contexts."""

import gzip
import json
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hosts import NO_POOL, on_hosts
from image_fixtures import directory, file, hard_link, layer, symlink, write_image
from offline import COMMAND, child_environment
from origins import web_server

import statesandbox as ss
from statesandbox.build import StepFailed, build, clear_cache, plan

RANDOM = "cat /proc/sys/kernel/random/uuid"
LARGE = "head -c 3000000 /dev/urandom >/large"


@pytest.fixture
def rt(state_dir, busybox_image):
    with ss.Runtime(state_dir, NO_POOL) as runtime:
        runtime.images.import_(busybox_image, "base")
        yield runtime


@pytest.fixture
def context(tmp_path):
    """With a file beside it that no build may read."""
    (tmp_path / "secret").write_text("FROM the-secret\n")
    (tmp_path / "context").mkdir()
    return tmp_path / "context"


@pytest.fixture
def make(rt, context):
    """Builds `FROM base` and then the given lines."""

    def make(*lines, name="app", client=rt, **options):
        (context / "Dockerfile").write_text("\n".join(["FROM base", *lines]))
        return build(client, context, name, pull="never", **options)

    return make


def output(rt, image, script):
    with rt.sandbox(image=image, pull="never") as sb:
        return sb.run(script, check=True).stdout


def names(rt):
    return [image.name for image in rt.images.list()]


# ---- The cache


@pytest.mark.parametrize("first_step", ["true", LARGE], ids=["checkpoint", "layer"])
def test_only_the_steps_from_a_change_on_run_again(rt, make, context, first_step):
    steps = [f"RUN {first_step}; {RANDOM} >/1", "COPY f /", f"RUN {RANDOM} >/2", "ARG A"]

    def marks(image):
        return output(rt, image, "cat /1 /2 /3").split()

    def rebuilt(**options):
        before = marks("app")
        after = marks(make(*steps, f"RUN {RANDOM} >/3", **options))
        return [old != new for old, new in zip(before, after)]

    (context / "f").write_text("one")
    first = make(*steps, f"RUN {RANDOM} >/3")
    rt.images.gc()
    rt.checkpoints.gc()
    os.utime(context / "f", (1, 1))
    assert make(*steps, f"RUN {RANDOM} >/3") == first
    assert marks(make(*steps, f"RUN {RANDOM} >/3", "CMD other", name="other")) == marks(first)
    assert rebuilt(args={"A": "1"}) == [False, False, True]
    (context / "f").write_text("two")
    assert rebuilt() == [False, True, True]
    (context / "f").chmod(0o600)
    assert rebuilt() == [False, True, True]
    assert rebuilt(cache=False) == [True, True, True]
    assert rebuilt(env={"B": "1"}) == [True, True, True]
    assert names(rt) == ["app:latest", "base:latest", "other:latest"]


def test_a_new_base_or_stage_is_noticed(rt, make):
    lines = ["RUN cat /etc/passwd >/out", "FROM base", "COPY --from=0 /out /"]
    assert "app:" in output(rt, make(*lines), "cat /out")
    with rt.sandbox(image="base") as sb:
        sb.run("echo new:x:7:7::/: >>/etc/passwd")
        sb.commit("base")
    assert "new:" in output(rt, make(*lines), "cat /out")


def test_large_steps_become_shared_layers_that_clearing_the_cache_frees(rt, make):
    mine = rt.sandbox(image="base").checkpoint("mine")
    make(f"RUN {LARGE}", "RUN touch /small")
    assert max(each.size for each in rt.checkpoints.list()) < 1000
    assert clear_cache(rt) == 2
    assert rt.checkpoints.list() == [mine]
    assert rt.images.gc() < 100_000
    assert output(rt, "app", "cat /large /small | wc -c") == "3000000\n"
    rt.images.delete("app")
    assert rt.images.gc() > 3_000_000


def test_a_failed_build_keeps_the_old_image_and_its_finished_steps(rt, make):
    old = make("RUN true")
    with pytest.raises(StepFailed):
        make("RUN echo first", "RUN false")
    assert rt.images.get("app") == old
    assert rt.sandboxes() == []
    said = []
    make("RUN echo first", "ENV A=b", "RUN printf out; printf err >&2", on_output=said.append)
    assert "".join(said).splitlines() == [
        "[line 1] FROM base",
        "[line 2] RUN echo first (cached)",
        "[line 3] ENV A=b",
        "[line 4] RUN printf out; printf err >&2",
        "outerr",
    ]


def test_threads_that_build_the_same_thing_run_it_once(rt, context):
    (context / "Dockerfile").write_text(f"FROM base\nARG N\nRUN {LARGE}; {RANDOM} >/mark\n")

    def mark(number):
        image = build(rt, context, f"app:{number % 4}", args={"N": str(number % 2)})
        return output(rt, image, "cat /mark")

    with ThreadPoolExecutor(6) as threads:
        marks = list(threads.map(mark, range(6)))
    assert marks == marks[:2] * 3
    assert marks[0] != marks[1]


# ---- The sandbox of a step


def test_run_is_under_the_claims_limits_and_network(rt, make, context):
    (context / "page").write_text("served")
    with web_server(context) as port:
        fetch = f"RUN wget -q -O /page http://host.internal:{port}/page"
        with pytest.raises(StepFailed, match="line 2"):
            make(fetch)
        assert output(rt, make(fetch, host_ports=[port]), "cat /page") == "served"
    with pytest.raises(StepFailed, match=r"line 2.*timeout"):
        make("RUN sleep 60", timeout=0.1)
    (context / "large").write_bytes(os.urandom(3 << 20))
    with pytest.raises(ss.SandboxError, match="line 2"):
        make("COPY large /", disk="1M")


def test_a_step_that_was_refused_a_host_runs_again_under_another_allow(rt, make):
    lines = ["RUN wget -q http://refused.invalid/ || true", f"RUN {RANDOM} >/mark"]
    first = make(*lines, allow=["one.invalid"])
    mark = output(rt, first, "cat /mark")
    assert make(*lines, allow=["one.invalid"]) == first
    assert output(rt, make(*lines, name="b", allow=["one.invalid"]), "cat /mark") == mark
    assert output(rt, make(*lines, allow=["two.invalid"]), "cat /mark") != mark
    with pytest.raises(StepFailed, match=r"`allow` does not include: refused\.invalid"):
        make("RUN wget -q http://refused.invalid/", allow=["one.invalid"])


def test_a_step_that_had_no_network_runs_again_once_it_has_one(rt, make):
    offline = make(f"RUN {RANDOM} >/mark")
    mark = output(rt, offline, "cat /mark")
    assert make(f"RUN {RANDOM} >/mark") == offline
    assert output(rt, make(f"RUN {RANDOM} >/mark", allow=["one.invalid"]), "cat /mark") != mark


def test_one_allowance_bounds_all_that_a_build_reads(make, context):
    (context / "small").write_text("x")
    with (context / "sparse").open("wb") as sparse:
        sparse.truncate(32 << 30)
    with pytest.raises(ss.InvalidArgument, match="line 3: a build may copy at most"):
        make("COPY small /", "COPY sparse /")


def test_a_steps_processes_end_with_it(rt, make):
    image = make("RUN sleep 1000 & ps >/during", "RUN ps >/after")
    assert "sleep 1000" not in output(rt, image, "cat /after")
    assert output(rt, image, "grep -c 'sleep 1000' /during") != "0\n"


def test_where_buildah_differs_it_does_as_docker_documents(rt, context):
    (context / "Dockerfile").write_text(
        '# escape=`\nFROM base AS First\nSHELL ["/bin/ash", "-ec"]\nARG V=1.2.3\nFROM FIRST\n'
        "ENV DIR=C:\\dir MAJOR=${V%%.*} DASHED=${V//./-}\nCMD serve\nUSER app\nWORKDIR /new/dir\n"
        "COPY --chmod=u+x,go= Dockerfile .\nEXPOSE 80-81\n"
    )
    image = build(rt, context, "app")
    assert image.cmd == ["/bin/ash", "-ec", "serve"]
    assert [image.env[name] for name in ("DIR", "MAJOR", "DASHED")] == ["C:\\dir", "1", "1-2-3"]
    assert image.config["ExposedPorts"] == {"80/tcp": {}, "81/tcp": {}}
    assert output(rt, image, "stat -c '%U %a' /new . *") == "app 755\napp 755\nroot 700\n"


def test_large_files_odd_names_times_and_whole_roots_are_copied(rt, make, context):
    data = os.urandom(9 << 20)
    (context / "d").mkdir()
    (context / "d/large").write_bytes(data)
    (context / os.fsdecode(b"d/\xff $(x)\n")).write_text("odd")
    os.utime(context / "d/large", (5, 1234.5))
    image = make("COPY d /d", "FROM scratch", "COPY --from=0 / /")
    with rt.sandbox(image=image) as sb:
        assert sb.files.read("/d/large") == data
        assert sb.files.stat("/d/large").mtime == 1234.5
        assert sb.files.read(b"/d/\xff $(x)\n") == b"odd"
        assert sb.run("stat -c %U /home/app").stdout == "app\n"


@on_hosts("S", "U")
def test_an_ordinary_user_builds(host, busybox_image):
    rt = host.runtime()
    rt.images.import_(busybox_image, "base")
    (host.folder / "c").mkdir()
    (host.folder / "c/Dockerfile").write_text(
        f"FROM base\nCOPY --chown=app --chmod=600 Dockerfile /d/\nRUN {LARGE}\n"
        "FROM base\nCOPY --from=0 /d /d\nUSER app\nRUN cat /d/Dockerfile\n"
    )
    image = build(rt, host.folder / "c", "app")
    owner = output(rt, image, "stat -c %U /d/Dockerfile")
    assert owner == ("app\n" if host.has_users else "root\n")


@pytest.mark.parametrize("more", [[], ["checkpoints"]], ids=["uncached", "cached"])
def test_a_tenant_builds_without_the_host_scope(rt, make, context, more):
    rt.tenants.create("acme", images=["base"])
    client = rt.client(rt.tokens.issue("acme", ["run", "files", "images", *more]))
    (context / "a.tar").write_bytes(layer(file("f", "packed", owner=(33, 33))))
    lines = ["ADD a.tar /", f"RUN {LARGE}", "FROM scratch", "COPY --from=0 /f /large /"]
    image = make(*lines, client=client)
    assert client.sandbox(image=image).files.metadata("/f").uid == 33
    assert make(*lines, client=client) == image
    assert names(client) == ["app:latest", "base:latest"]
    assert (names(rt), rt.checkpoints.list()) == (["base:latest"], [])
    make("RUN touch /private", name="private")
    with pytest.raises(ss.Forbidden, match="line 2"):
        make("COPY --from=private /private /", client=client)


# ---- Errors


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("RUN echo why; exit 3", StepFailed, "exit code 3:\nwhy"),
        ('RUN ["/no/program"]', FileNotFoundError, "/no/program"),
        ("COPY missing /", ss.NotFound, "'missing' is not in the context"),
        ("COPY --from=base /missing /", ss.NotFound, "/missing"),
        ("COPY --chown=stranger Dockerfile /", ss.InvalidArgument, "/etc/passwd"),
        ("COPY Dockerfile Dockerfile /one", ss.InvalidArgument, "end with a /"),
        ("COPY Dockerfile /bin/busybox/", OSError, "/bin/busybox"),
        ("FROM absent", ss.NotFound, "absent"),
    ],
)
def test_a_failure_names_its_line(make, line, error, words):
    with pytest.raises(error, match=r"^line 5: ") as caught:
        make("# comment", "ENV A=1 \\", "  B=2", line)
    assert caught.value.line == 5
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("FROB x", ss.InvalidArgument, "unknown instruction: FROB"),
        ("ONBUILD RUN true", ss.Unsupported, "ONBUILD"),
        ("RUN --mount=type=cache,target=/c true", ss.Unsupported, "--mount"),
        ("RUN --network=host true", ss.Unsupported, "--network"),
        ("COPY --parents a b", ss.Unsupported, "--parents"),
        ("ADD https://example.com/a /", ss.Unsupported, "URL"),
        ("FROM --platform=linux/s390x base", ss.Unsupported, "s390x"),
        ("FROM $NOTHING", ss.InvalidArgument, "$NOTHING is empty"),
        ("FROM a b", ss.InvalidArgument, "AS"),
        ("COPY --from=0 a b", ss.InvalidArgument, "earlier stage"),
        ("COPY --chmod=99 a b", ss.InvalidArgument, "--chmod"),
        ("COPY a", ss.InvalidArgument, "destination"),
        ("RUN", ss.InvalidArgument, "argument"),
        ("RUN <<EOF\nnever ends", ss.InvalidArgument, "heredoc"),
        ("SHELL bash", ss.InvalidArgument, "JSON"),
        ("EXPOSE 70000", ss.InvalidArgument, "port"),
        ("HEALTHCHECK --interval=soon CMD true", ss.InvalidArgument, "soon"),
        ('ENV A="open', ss.InvalidArgument, "quote"),
        ("ENV A=${B:?needed}", ss.InvalidArgument, "B: needed"),
        ("LABEL a=caf\udce9", ss.InvalidArgument, "UTF-8"),
        ("RUN \0", ss.InvalidArgument, "NUL"),
        pytest.param("RUN " + "x" * 70000, ss.InvalidArgument, "longer", id="long"),
        ("ENV B=${A##*a*a*a*a*a*a*b}", ss.InvalidArgument, "too complex"),
        ("ENV B=${A//a/${A//a/${A//a/$A}}}", ss.InvalidArgument, "4 MiB"),
    ],
)
def test_a_wrong_or_lacking_instruction_is_refused_by_its_line(line, error, words):
    with pytest.raises(error, match=r"^line 3: ") as caught:
        plan(f"FROM base\nENV A={'a' * 500}\n{line}\n")
    assert words in str(caught.value)


def test_variables_that_keep_doubling_are_refused():
    with pytest.raises(ss.InvalidArgument, match=r"line 2\d: .*4 MiB"):
        plan("FROM base\nENV A=a\n" + "ENV A=$A$A\n" * 28)


def test_wrong_arguments_are_refused_before_any_step(rt, make, context, tmp_path):
    rt.images.import_(write_image(tmp_path / "o", [layer()], OnBuild=["RUN true"]), "onbuild")
    with pytest.raises(ss.Unsupported, match=r"line 2: .*ONBUILD"):
        make("FROM onbuild")
    for options, words in [
        ({"target": "nowhere"}, "nowhere"),
        ({"args": {"A": 1}}, "text"),
        ({"directory": context}, "directory"),
        ({"name": "Not A Name"}, "Not A Name"),
        ({"dockerfile": "../secret"}, "outside"),
        ({"memroy": "1G"}, "memroy"),
    ]:
        with pytest.raises(ss.InvalidArgument, match=words):
            make("RUN true", **options)
    with pytest.raises(ss.InvalidArgument, match="context"):
        build(rt, context / "missing", "app")
    assert rt.checkpoints.list() == []


def test_another_dockerfile_may_have_its_own_ignore_file(rt, context, tmp_path):
    for folder in (context, tmp_path):
        (folder / "other").write_text("FROM base\nCOPY . /c\n")
    (context / "other.dockerignore").write_text("other*\n")
    (context / ".dockerignore").write_text(".*\n")
    assert output(rt, build(rt, context, "a", "other"), "ls -A /c") == ".dockerignore\n"
    outside = build(rt, context, "a", tmp_path / "other")
    assert output(rt, outside, "ls -A /c") == "other\nother.dockerignore\n"


# ---- Hostile contexts


@pytest.mark.parametrize("verb", ["COPY", "ADD"])
def test_no_source_leads_out_of_the_context(rt, make, context, verb):
    secret = context.parent / "secret"
    (context / "relative").symlink_to("../secret")
    (context / "absolute").symlink_to(secret)
    (context / "up").symlink_to("..")
    (context / "ignored").write_text("the-secret")
    (context / "to-ignored").symlink_to("ignored")
    (context / ".dockerignore").write_text("ignored")
    os.mkfifo(context / "pipe")
    assert (context / "up/secret").read_text() == (context / "relative").read_text()
    for source in ("../secret", secret, "relative", "absolute", "up/secret", "to-ignored", "pipe"):
        with pytest.raises(ss.NotFound, match="line 2"):
            make(f"{verb} {source} /out")
    image = make(f"{verb} . up/* ../s* /out/")
    found = output(rt, image, "readlink /out/relative; grep -rls the-secret /out; true")
    assert found == "../secret\n"


def test_the_dockerfile_is_not_read_through_a_link_that_leads_out(rt, context):
    (context / "Dockerfile").symlink_to("../secret")
    for given in (None, "Dockerfile", context / "Dockerfile"):
        with pytest.raises(ss.NotFound, match="a link that leads out"):
            build(rt, context, "app", given, pull="never")
    (context / "secret").write_text("FROM base\nLABEL read=inside\n")
    assert build(rt, context, "app").config["Labels"] == {"read": "inside"}


@pytest.mark.parametrize("swapped", ["d", "d/secret", "content"])
def test_a_source_that_is_swapped_during_the_build_is_not_read_or_cached(
    rt, make, context, swapped
):
    (context / "d").mkdir()
    (context / "d/secret").write_text("harmless")

    def swap(text):
        if "COPY" in text and swapped == "content":
            (context / "d/secret").write_text("other content")
        elif "COPY" in text:
            (context / swapped).rename(context / "moved")
            (context / swapped).symlink_to(context.parent / swapped[2:])
            assert "the-secret" in (context / "d/secret").read_text()

    with pytest.raises((ss.Busy, NotADirectoryError), match="line 2"):
        make("COPY d /d", on_output=swap)
    assert rt.checkpoints.list() == []


def test_links_in_archives_and_stages_stay_in_the_sandbox(rt, make, context):
    outside = context.parent
    entries = [symlink("out", str(outside)), file("out/planted", "x"), file("/absolute", "y")]
    (context / "a.tar").write_bytes(layer(*entries))
    image = make("ADD a.tar /d/")
    assert output(rt, image, f"cat {outside}/planted /d/absolute") == "xy"
    assert not (outside / "planted").exists()
    with pytest.raises(ss.NotFound, match="line 4"):
        make("ADD a.tar /d/", "FROM base", "COPY --from=0 /d/out/secret /")


def header(name, size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (layer(file("../escaped")), '".."'),
        (layer(hard_link("h", "../../secret")), '".."'),
        (layer(hard_link("h", "/etc/passwd")), "No such file"),
        (header("bomb", 20 << 30), "expands"),
        (header("name", 1 << 29, tarfile.GNUTYPE_LONGNAME), "1 MiB"),
        (gzip.compress(header("fifo", 0, tarfile.FIFOTYPE) * 33_000), "FIFOs"),
        (header("cut", 5000) + b"short", "cannot unpack"),
        (header("fine", 0) + b"damage" * 200, "cannot unpack"),
        (
            gzip.compress(layer(directory("d"), file("f", os.urandom(90000))))[:-5000],
            "cannot unpack",
        ),
    ],
    ids=["dots", "link-dots", "link-out", "bomb", "header", "fifos", "cut", "damaged", "cut-gzip"],
)
def test_a_hostile_or_damaged_archive_is_refused(make, context, archive, words):
    (context / "a.tar").write_bytes(archive)
    with pytest.raises(ss.SandboxError, match=r"^line 2: ") as caught:
        make("ADD a.tar /d/")
    assert words in str(caught.value)


def test_loops_huge_files_and_slow_patterns_do_not_stall_a_build(make, context):
    (context / "loop").symlink_to("loop")
    with pytest.raises(ss.InvalidArgument, match="too many links"):
        make("COPY loop /")
    with (context / "huge").open("wb") as sparse:
        sparse.truncate(40 << 30)
    with pytest.raises(ss.InvalidArgument, match="32 GiB"):
        make("COPY huge /")
    (context / "huge").unlink()
    (context / ("a" * 200)).touch()
    (context / ".dockerignore").write_text("**/" * 30 + "*a" * 30 + "b\n")
    make(f"COPY {'*a' * 30}b a* /d/", "RUN test -f /d/a*")


# ---- The command


def test_the_command_builds_and_shows_steps_without_escapes(rt, state_dir, context):
    def command(*arguments):
        argv = [*COMMAND, "image", *arguments]
        env = child_environment(state_dir)
        return subprocess.run(argv, cwd=context, env=env, capture_output=True, text=True)

    (context / "Dockerfile").write_text(
        "FROM base AS one\nARG A\nENV A=$A\nRUN printf '\\033[2J'\nFROM one\nRUN exit 4\n"
    )
    done = command("build", "--pull=never", "--build-arg=A=b", "--target=one", "--json", ".", "a")
    assert json.loads(done.stdout)["env"]["A"] == "b"
    assert done.stderr.endswith("[line 4] RUN printf '\\033[2J'\n\\x1b[2J\n")
    failed = command("build", "--pull=never", "-q", "--memory=256M", "-t", "a", ".")
    assert (failed.returncode, failed.stdout) == (125, "")
    assert failed.stderr == "statesandbox: line 6: the command failed with exit code 4\n"
    assert rt.checkpoints.list()
    assert command("gc", "--build-cache").returncode == 0
    assert rt.checkpoints.list() == []
