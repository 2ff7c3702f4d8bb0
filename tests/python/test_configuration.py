"""Configuration from a dict, a TOML file or a JSON file."""

import json

import pytest

import statesandbox as ss

CONFIG = {"pools": {"data": {"min": 1, "max": 1, "labels": ["x"], "env": {"WORD": "café"}}}}
FILES = {
    "toml": '# Pools\n[pools.data]\nmin = 1\nmax = 1\nlabels = ["x"]\nenv = { WORD = "café" }\n',
    "json": json.dumps(CONFIG, indent=1, ensure_ascii=False),
}


def word_of(rt):
    return rt.sandbox(pool="data").run("printf $WORD").stdout


def test_dict_configures_the_runtime(make_runtime):
    assert word_of(make_runtime(CONFIG)) == "café"


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")])
def test_file_reads_the_same_with_a_bom_or_crlf(make_runtime, tmp_path, kind, mark, newline):
    path = tmp_path / f"config.{kind}"
    path.write_bytes((mark + FILES[kind].replace("\n", newline)).encode())
    assert word_of(make_runtime(path)) == "café"


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_misspelt_key_names_its_line_and_the_nearest_key(make_runtime, tmp_path, kind, newline):
    text = FILES[kind].replace("labels", "lables")
    line = text[: text.index("lables")].count("\n") + 1
    path = tmp_path / f"config.{kind}"
    path.write_bytes(text.replace("\n", newline).encode())
    with pytest.raises(ss.InvalidArgument, match=rf"line {line}\b.*lables.*labels") as raised:
        make_runtime(path)
    assert path.name in str(raised.value)


@pytest.mark.parametrize(("name", "text"), [("a.toml", "\n[pools\n"), ("a.json", '{\n"pools" {}}')])
def test_syntax_error_names_its_line(make_runtime, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(ss.InvalidArgument, match=r"line 2\b"):
        make_runtime(tmp_path / name)


def test_missing_file_is_named(make_runtime, tmp_path):
    with pytest.raises(ss.SandboxError, match=r"absent\.toml"):
        make_runtime(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"pool": {}}, "pool.*pools"),
        ({"pools": {"default": {"min": "many"}}}, "min"),
        ({"pools": {"default": {"min": -1}}}, "min"),
        ({"pools": {"default": {"min": 3, "max": 2}}}, "min|max"),
        ({"pools": {"default": {"memory": "lots"}}}, "memory"),
        ({"pools": {"default": {"syscalls": "all"}}}, "syscalls"),
        ({"pools": {"default": {"rootfs": "/no/such/root"}}}, "/no/such/root"),
        ({"pools": {1: {}}}, "pools"),
        ({"require": ["magic"]}, "magic"),
        (42, "config"),
    ],
)
def test_bad_value_is_named(make_runtime, config, named):
    with pytest.raises(ss.SandboxError, match=named):
        make_runtime(config)


@pytest.mark.parametrize("text", ["a." * 400000 + "a = 1", "a = " + "[" * 400000], ids=len)
def test_endless_nesting_is_refused(make_runtime, tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(ss.InvalidArgument, match="line 1"):
        make_runtime(tmp_path / "deep.toml")


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("rootfs", "that is a pool's key"),
        ("interpreters", "that is a pool's key"),
        ("disk_floor", "that is a key at the top of the runtime's configuration"),
        ("network", "a claim gets a network with `allow`"),
        ("upstream_proxy", r"that is a key under \[network\]"),
        ("memroy", 'the nearest valid key is "memory"'),
        ("mem", 'the nearest valid key is "memory"'),
        ("gpu_count", "the valid keys are allow, "),
    ],
)
def test_a_claim_and_a_fork_say_where_a_key_belongs(rt, sb, key, hint):
    for claim in (rt.sandbox, sb.fork):
        with pytest.raises(ss.InvalidArgument, match=hint):
            claim(**{key: "x"})


@pytest.mark.parametrize(
    ("config", "hint"),
    [
        ({"memory": "1G"}, r"set it under \[pools.NAME\]"),
        ({"pools": {"default": {"directory": "."}}}, "that is a claim's option"),
        ({"pools": {"default": {"require": []}}}, "at the top of the runtime's configuration"),
    ],
)
def test_the_configuration_says_where_a_key_belongs(make_runtime, config, hint):
    with pytest.raises(ss.InvalidArgument, match=hint):
        make_runtime(config)
