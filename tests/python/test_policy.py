"""Command policy on every way to start a command. All that might run here is harmless."""

import pytest

import statesandbox as ss

RULES = [
    {"name": "no-wc", "action": "deny", "program": "wc", "reason": "Use grep -c."},
    {"name": "dates", "action": "warn", "program": "date"},
]


@pytest.fixture
def rt(make_runtime):
    pools = {"default": {"min": 1, "max": 2}}
    return make_runtime({"pools": pools, "policy": {"rules": RULES, "disable": ["miner"]}})


def test_policy_heeds_quoting(sb):
    sb.files.write("f", "x\n")
    assert sb.run("grep -E 'x|wc' f").stdout == "x\n"
    with pytest.raises(ss.PolicyDenied, match=r"no-wc.*Use grep -c") as denial:
        sb.run("grep x f | wc -l")
    assert denial.value.rule == "no-wc"


@pytest.mark.parametrize("way", ["run", "spawn", "shell.run", "shell.spawn"])
def test_nothing_of_a_denied_script_runs(sb, way):
    start = getattr(sb.shell() if "." in way else sb, way.split(".")[-1])
    with pytest.raises(ss.PolicyDenied):
        start("touch ran; wc ran")
    assert sb.run("ls").stdout == ""


def test_an_argv_is_checked_but_is_not_shell_code(sb):
    assert sb.run(["echo", "a | wc"]).stdout == "a | wc\n"
    with pytest.raises(ss.PolicyDenied):
        sb.run(["env", "sh", "-c", "echo a | wc"])


def test_a_warning_runs_and_is_logged(rt, sb):
    assert sb.run("date").ok
    assert sb.run("echo before\necho 'open").stdout == "before\n"
    warned = [e.detail["rule"] for e in rt.audit.events() if e.outcome == "warned"]
    assert warned == ["dates", "unparsed"]


def test_cells_are_not_inspected(sb):
    assert sb.run_code("wc = 2\nwc").value == "2"


def test_check_gives_the_decision_without_running(rt):
    assert rt.policy.check("ls") == {"action": "allow", "rule": None, "reason": None}
    assert rt.policy.check(["wc"]) == {"action": "deny", "rule": "no-wc", "reason": "Use grep -c."}
    assert rt.policy.check("rm -rf /").rule == "wipe-root"
    assert rt.policy.check("xmrig").action == "allow"
    assert rt.policy.check(b"wc \xff").rule == "no-wc"
    with pytest.raises(ss.InvalidArgument):
        rt.policy.check(7)


def test_a_bad_rule_names_its_line(state_dir, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[[policy.rules]]\nname = "a"\nargs = "("\n')
    with pytest.raises(ss.InvalidArgument, match=r"line 3: policy.rules\[0\].args"):
        ss.Runtime(state_dir, config)
