"""Cells, through the official Python interpreter client."""

import base64

import e2b
import pytest
from e2b_code_interpreter import Sandbox


@pytest.fixture
def sandbox(server):
    return Sandbox.create()


def test_cells_keep_state_and_stream(sandbox):
    seen = []
    sandbox.run_code("x = 20")
    cell = sandbox.run_code(
        "print('a\\u2028b'); x + 22", on_stdout=lambda out: seen.append(out.line)
    )
    assert (cell.text, cell.execution_count, "".join(seen)) == ("42", 2, "a\u2028b\n")
    assert sandbox.run_code("'text'").text == "text"
    assert sandbox.run_code("const y = 1; y + 1", language="js").text == "2"
    error = sandbox.run_code("x / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")


def test_rich_results_have_their_forms(sandbox):
    shown, value = sandbox.run_code("""
class Rich:
    def __repr__(self): return "rich"
    def _repr_html_(self): return "<b>"
    def _repr_json_(self): return {"a": 1}
display({"image/png": b"\\x89PNG", "text/other": "x"}, raw=True)
Rich()
""").results
    assert (base64.b64decode(shown.png), shown.extra, shown.is_main_result) == (
        b"\x89PNG",
        {"text/other": "x"},
        False,
    )
    assert (value.text, value.html, value.json, value.is_main_result) == (
        "rich",
        "<b>",
        {"a": 1},
        True,
    )


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.environ['A'], os.environ.get('B', ''))"),
        ("javascript", "console.log(process.env.A, process.env.B ?? '')"),
        ("bash", 'echo "$A $B"'),
    ],
)
def test_a_cells_variables_stay_text_and_last_for_that_cell(server, language, code):
    sandbox = Sandbox.create(envs={"A": "it's $(own)"})
    hostile = "'\"$(false)`\\\n"
    cell = sandbox.run_code(code, language=language, envs={"A": hostile, "B": "b"})
    assert "".join(cell.logs.stdout) == f"{hostile} b\n"
    assert "".join(sandbox.run_code(code, language=language).logs.stdout) == "it's $(own) \n"


def test_contexts_are_apart_and_can_restart(sandbox):
    sandbox.files.make_dir("it's")
    context = sandbox.create_code_context(cwd="it's")
    sandbox.run_code("import os; x = os.getcwd()", context=context)
    assert sandbox.run_code("x", context=context).text == "/home/user/it's"
    assert sandbox.run_code("x").error.name == "NameError"
    assert context.id in [each.id for each in sandbox.list_code_contexts()]
    sandbox.restart_code_context(context)
    assert sandbox.run_code("x", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("1", context=context)


def test_what_cannot_be_had_is_named(sandbox):
    with pytest.raises(e2b.SandboxException, match="'r' is not supported"):
        sandbox.run_code("1", language="r")
    with pytest.raises(e2b.SandboxException, match="cannot enter"):
        sandbox.create_code_context(cwd="/absent")
    assert sandbox.run_code("import os; os._exit(1)").error.name == "ContextRestarted"
    assert sandbox.run_code("1").text == "1"


def test_a_client_that_gives_up_interrupts_its_cell(sandbox):
    sandbox.run_code("x = 1")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code("while True: pass", timeout=0.3, envs={"A": "1"})
    assert sandbox.run_code("import os; x, 'A' in os.environ", timeout=20).text == "(1, False)"
