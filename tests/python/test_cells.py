"""Python and JavaScript interpreters, and the pools that start them ahead."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest
from cell_fixtures import *  # noqa: F403

import statesandbox as ss

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def py(box):
    return box.interpreter("python")


@pytest.fixture
def js(sb, need):
    need("node")
    return sb.interpreter("javascript")


@pytest.fixture
def plotting(sb, need_modules):
    need_modules("pandas", "matplotlib")
    return sb.interpreter("python")


@pytest.fixture
def need_modules(need):
    return lambda *names: need(*(f"/usr/lib/python3/dist-packages/{name}" for name in names))


def py_value(sb, code):
    cell = sb.run_code(code)
    assert cell.error is None, cell.error.traceback
    return cell.value


def test_a_cell_gives_its_last_expression_and_keeps_its_state(box):
    cell = box.run_code("x = 42\nx * 2")
    assert (cell.value, cell.error, cell.outputs, cell.restarted) == ("84", None, [], False)
    assert box.run_code("x += 1").value is None
    assert box.run_code("str(x), _, __name__").value == "('43', 84, '__main__')"


def test_interpreters_are_separate(box, py):
    box.run_code("x = 1")
    assert py.run("x").error.name == "NameError"


def test_an_unknown_language_is_refused(sb):
    for language in ("ruby", "shell"):
        with pytest.raises(ss.InvalidArgument, match=language):
            sb.run_code("1", language=language)


def test_a_missing_interpreter_is_named(rt):
    with rt.sandbox(env={"PATH": "/nowhere"}) as sb, pytest.raises(ss.Unsupported, match="python3"):
        sb.run_code("1")


def test_a_traceback_shows_the_cells_own_lines(py):
    py.run("def divide(n):\n    return n / 0")
    cell = py.run("print('before')\ndivide(1)")
    assert (cell.ok, cell.stdout, cell.error.name) == (False, "before\n", "ZeroDivisionError")
    assert cell.error.message == "division by zero"
    lines = [line.strip() for line in cell.error.traceback.splitlines() if line.strip(" ^~")]
    assert lines[1:-1] == [
        'File "<cell 2>", line 2, in <module>',
        "divide(1)",
        'File "<cell 1>", line 2, in divide',
        "return n / 0",
    ]


def test_a_syntax_error_runs_nothing(py):
    cell = py.run("print('ran')\n1 +* 2")
    assert (cell.stdout, cell.error.name) == ("", "SyntaxError")
    assert "1 +* 2" in cell.error.traceback


def test_odd_text_comes_back_whole(py):
    assert py.run("raise ValueError('a\\0é\\udcff')").error.message == "a\0é\\udcff"


def test_top_level_await_keeps_its_tasks(py):
    py.run(
        "import asyncio\nawait asyncio.sleep(0)\n"
        "q = asyncio.Queue()\nt = asyncio.create_task(q.get())"
    )
    assert py.run("await q.put(7)\nawait t").value == "7"
    assert py.run("asyncio.run(asyncio.sleep(0, 8))").value == "8"


def test_output_streams_while_the_cell_runs(box, py):
    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(.01)"
    assert py.run(code, on_stdout=lambda _: box.files.write("go", ""), timeout=30).ok


def test_native_code_and_children_write_to_the_cell(py):
    cell = py.run(
        "import ctypes, os\nos.system('echo child >&2')\nctypes.CDLL(None).printf(b'native')"
    )
    assert (cell.stdout, cell.stderr) == ("native", "child\n")


def test_an_earlier_cells_child_writes_to_no_later_cell(py):
    py.run("import subprocess\nchild = subprocess.Popen(['cat'], stdin=subprocess.PIPE)")
    assert py.run("child.communicate(b'stray')\nprint('mine')").stdout == "mine\n"


def test_input_belongs_to_one_cell(py):
    assert py.run("input()", input="one\ntwo\n").value == "'one'"
    assert py.run("input()").error.name == "EOFError"


def test_multiprocessing_finds_a_cells_functions(py):
    py.run("import multiprocessing\ndef twice(n): return 2 * n")
    assert py.run("multiprocessing.Pool(2).map(twice, [1, 2])").value == "[2, 4]"


@pytest.mark.parametrize(
    "stuck",
    [
        "while True: pass",
        "time.sleep(60)",
        "await asyncio.sleep(60)",
        "os.system('sleep 60'); time.sleep(60)",
        "subprocess.run(['sleep', '60'])",
    ],
)
def test_a_timeout_interrupts_a_cell_and_keeps_the_state(py, stuck):
    py.run("import asyncio, os, subprocess, time\nn = 5")
    cell = py.run(f"print('began')\n{stuck}", timeout=0.5)
    assert (cell.reason, cell.stdout, cell.restarted) == ("timeout", "began\n", False)
    assert py.run("n").value == "5"
    assert py.run("input()").error.name == "EOFError"


def test_an_interpreter_that_ignores_the_timeout_is_replaced(py):
    py.run("import signal\nn = 5")
    cell = py.run("signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass", timeout=0.5)
    assert (cell.reason, cell.restarted) == ("timeout", True)
    after = py.run("n")
    assert (after.error.name, after.restarted) == ("NameError", False)


def test_interrupt_raises_in_the_cell(py):
    cell = py.run("print('go')\nwhile True: pass", on_stdout=lambda _: py.interrupt())
    assert (cell.error.name, cell.restarted) == ("KeyboardInterrupt", False)


@pytest.mark.parametrize(
    ("code", "reason", "exit_code"),
    [("raise SystemExit(3)", "exited", 3), ("import os; os.abort()", "signaled", 134)],
)
def test_a_cell_that_ends_the_interpreter_says_so(py, code, reason, exit_code):
    cell = py.run(f"print('last words')\n{code}")
    assert (cell.reason, cell.exit_code, cell.restarted) == (reason, exit_code, True)
    assert cell.stdout == "last words\n"
    assert py.run("1").value == "1"


def test_a_package_installed_in_mid_run_can_be_imported(box, py):
    assert py.run("import fresh").error.name == "ModuleNotFoundError"
    site = box.run("python3 -m site --user-site").stdout.strip()
    box.files.write(f"{site}/fresh.py", "n = 1")
    box.files.write(f"{site}/editable.pth", "/workspace/src\n")
    box.files.write("src/linked.py", "n = 2")
    assert py.run("import fresh, linked\nfresh.n, linked.n").value == "(1, 2)"


def test_a_module_may_try_an_import_that_fails(py):
    # Python 3.14's pathlib does, so the search for new packages must not import pathlib itself.
    assert py.run("import pathlib\npathlib.Path('a').name").value == "'a'"


def test_workspace_files_are_importable_but_cannot_break_the_driver(box):
    for name in ("ast", "traceback", "signal", "mine"):
        box.files.write(f"{name}.py", "n = 3")
    assert py_value(box, "import mine; mine.n") == "3"
    assert box.run_code("1/0").error.name == "ZeroDivisionError"


def test_figures_and_tables_come_back_in_order(plotting):
    cell = plotting.run(
        "import matplotlib.pyplot as plt, pandas as pd\n"
        "plt.figure(figsize=(2, 1)); plt.plot([1, 2]); plt.show()\n"
        "display(pd.DataFrame({'price': [3]}))\n"
        "plt.figure(figsize=(6, 1)); plt.plot([2, 1]); None"
    )
    assert [list(output) for output in cell.outputs] == [
        ["image/png"],
        ["text/html"],
        ["image/png"],
    ]
    assert "<th>price</th>" in cell.outputs[1]["text/html"]
    narrow, wide = (cell.outputs[at]["image/png"] for at in (0, 2))
    assert narrow.startswith(PNG)
    assert struct.unpack(">I", narrow[16:20]) < struct.unpack(">I", wide[16:20])
    assert plotting.run("1").outputs == []
    assert "<table" in plotting.run("pd.DataFrame({'a': [1]})").outputs[0]["text/html"]


def test_the_csv_example_saves_its_plot(need_modules, tmp_path):
    need_modules("pandas", "matplotlib")
    example = Path(__file__).parents[2] / "examples/plot_csv.py"
    printed = subprocess.check_output([sys.executable, example, tmp_path / "plot.png"], text=True)
    assert printed.startswith("(8, 3)\n")
    assert (tmp_path / "plot.png").read_bytes().startswith(PNG)


def test_values_and_outputs_stay_within_max_output(py):
    py.run("class Page(str):\n    def _repr_html_(self): return self")
    cell = py.run("display(Page('a' * 10**6), Page('b'))\n'c' * 10**6", max_output=1000)
    assert cell.truncated
    assert cell.outputs == [{"text/html": "b"}]
    assert cell.value.startswith("'ccc")
    assert len(cell.value) < 1100


def test_nonsense_on_the_channel_does_not_wedge_the_interpreter(py):
    junk = "import os\nfor frame in b'S-1', b'Bx\\n!', b'P', b'\\xff', b'R', b'Dx':\n"
    py.run(junk + "    os.write(40, frame + b'\\0')\nos.close(40)", timeout=30)
    assert py.run("1").value == "1"


def test_an_interpreter_restarts_after_a_restore(box):
    box.run_code("x = 1")
    box.restore(box.checkpoint())
    cell = box.run_code("x")
    assert (cell.error.name, cell.restarted) == ("NameError", True)


def test_javascript_keeps_declarations_and_awaits(sb, need):
    need("node")
    assert sb.run_code("const x = await Promise.resolve(42)", language="javascript").value is None
    assert sb.run_code("x * 2", language="javascript").value == "84"
    assert sb.run_code("const x = {a: [1n]}; x", language="javascript").value == "{ a: [ 1n ] }"


def test_javascript_errors_show_the_cells_own_lines(js):
    js.run("function fail() {\n  throw new TypeError('no');\n}")
    error = js.run("fail()").error
    assert (error.name, error.message) == ("TypeError", "no")
    assert [line.strip() for line in error.traceback.splitlines()[1:]] == [
        "at fail (<cell-1>:2:9)",
        "throw new TypeError('no');",
        "at <cell-2>:1:1",
        "fail()",
    ]
    assert "<cell-3>:2:4" in js.run("1\n1 +* 2").error.traceback


def test_javascript_output_includes_children(js):
    cell = js.run(
        "console.log('a'); console.error('b');"
        "void require('child_process').execSync('cat', {stdio: 'inherit'})",
        input="c",
    )
    assert (cell.stdout, cell.stderr) == ("a\nc", "b\n")


def test_javascript_imports_modules_but_leaves_text_alone(sb, js):
    sb.files.write("mine.mjs", "export const n = 1; export default 2")
    cell = js.run(
        "import two, {n as one} from './mine.mjs'\n"
        "const text = `\nimport a from 'b'\nimport('c')`;\n"
        "JSON.stringify([one, two, (await import('node:path')).sep, text])"
    )
    assert cell.value == r"""`[1,2,"/","\\nimport a from 'b'\\nimport('c')"]`"""


def test_a_node_package_installed_in_mid_run_can_be_required(sb, js):
    sb.files.mkdir("node_modules")
    assert "Cannot find module" in js.run("require('fresh')").error.message
    sb.files.write("node_modules/fresh/package.json", '{"main": "lib.js"}')
    sb.files.write("node_modules/fresh/lib.js", "exports.n = 1")
    assert js.run("require('fresh').n + (await import('fresh')).n").value == "2"


@pytest.mark.parametrize("stuck", ["while (true);", "await new Promise(() => {})"])
def test_a_timeout_interrupts_javascript_and_keeps_the_state(js, stuck):
    js.run("let n = 5")
    cell = js.run(stuck, timeout=0.5)
    assert (cell.reason, cell.restarted) == ("timeout", False)
    assert js.run("n").value == "5"


def test_a_stray_javascript_error_keeps_the_interpreter(js):
    cell = js.run(
        "setTimeout(() => { throw new Error('stray') }); await new Promise(r => setTimeout(r, 20))"
    )
    assert "stray" in cell.stderr
    assert not cell.restarted


def warm_runtime(make_runtime, **pool):
    runtime = make_runtime({"pools": {"default": {"min": 2, "max": 2, **pool}}})
    runtime.wait_ready(timeout=60)
    return runtime


def test_a_pool_starts_its_interpreters_before_the_claim(make_runtime, python_tools, need):
    need("python3", "node")
    runtime = warm_runtime(
        make_runtime, tools=python_tools, interpreters=["python", "javascript"], preload=["decimal"]
    )
    with runtime.sandbox(env={"GREETING": "hello"}) as sb:
        programs = sb.run("cat /proc/[0-9]*/comm").stdout.split()
        assert {"python3", "node"} <= set(programs)
        before = sb.run("echo $$").stdout
        sb.files.write("note", "here")
        code = (
            "import os, sys\n'decimal' in sys.modules, os.environ['GREETING'], open('note').read()"
        )
        assert py_value(sb, code) == "(True, 'hello', 'here')"
        assert py_value(sb, f"os.getpid() < {before}") == "True"
        code = f"[process.pid < {before}, process.env.GREETING, fs.readFileSync('note', 'utf8')]"
        assert sb.run_code(code, language="javascript").value == "[ true, 'hello', 'here' ]"
        assert sb.processes() == []


def test_sandboxes_share_no_random_state(make_runtime, python_tools):
    runtime = warm_runtime(
        make_runtime, tools=python_tools, interpreters=["python"], preload=["random"]
    )
    with runtime.sandbox() as first, runtime.sandbox() as second:
        for code in ("import random; random.random()", "hash('text')"):
            assert py_value(first, code) != py_value(second, code)


def test_a_warm_interpreter_obeys_the_claims_limits(make_runtime, python_tools):
    runtime = warm_runtime(make_runtime, tools=python_tools, interpreters=["python"])
    code = (
        "import os, resource as r; print(len(os.sched_getaffinity(0)), r.getrlimit(r.RLIMIT_NPROC))"
    )
    with runtime.sandbox(cpus=1, processes=50) as sb:
        assert sb.run_code(code).stdout == sb.run(["python3", "-c", code]).stdout


def test_variables_that_python_reads_at_its_start_take_effect(make_runtime, python_tools):
    runtime = warm_runtime(
        make_runtime, tools=python_tools, interpreters=["python"], preload=["decimal"]
    )
    with runtime.sandbox(env={"PYTHONOPTIMIZE": "1"}) as sb:
        cell = sb.run_code("import sys; sys.flags.optimize, 'decimal' in sys.modules")
        assert (cell.value, cell.restarted) == ("(1, True)", False)


def test_the_homes_copy_of_a_preloaded_package_wins(make_runtime, need_modules):
    need_modules("dateutil")
    runtime = warm_runtime(make_runtime, interpreters=["python"], preload=["dateutil"])
    with runtime.sandbox() as sb:
        site = sb.run("python3 -m site --user-site").stdout.strip()
        sb.files.write(f"{site}/dateutil/__init__.py", "mine = True")
        cell = sb.run_code("import dateutil; dateutil.mine")
        assert (cell.value, cell.restarted) == ("True", False)


def test_a_preload_that_fails_is_named(make_runtime):
    config = {"pools": {"default": {"min": 0, "interpreters": ["python"], "preload": ["absent"]}}}
    with make_runtime(config).sandbox() as sb, pytest.raises(ss.Unsupported, match="absent"):
        sb.run_code("1")


def test_a_cell_that_runs_out_of_memory_says_so(rt):
    with rt.sandbox(memory="100M") as sb:
        cell = sb.run_code("import time\nbig = b'x' * (300 << 20)\ntime.sleep(30)")
        assert (cell.reason, cell.restarted) == ("out_of_memory", True)
        assert py_value(sb, "1") == "1"
