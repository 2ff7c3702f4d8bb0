"""Shell escapes and the rest of the notebook's syntax, in Python cells."""

import pytest
from cell_fixtures import *  # noqa: F403
from cell_fixtures import traceback_lines


def test_each_python_is_the_one_that_it_is_called(run, python_tools):
    version = run("import sys\nprint(*sys.version_info[:2], sep='.', end='')").stdout
    program = run("!command -v python3").stdout
    assert f"/{version}/bin/" in program if python_tools else "pythons" not in program


def test_a_plain_cell_loads_no_notebook_code(run):
    loaded = "[name for name in sys.modules if name.startswith('_statesandbox')]"
    assert run(f"import sys\nx = 7 % 4 != 1\n{loaded}").value == "[]"
    assert run(f"!true\n{loaded}").value != "[]"


def test_commands_run_wherever_a_statement_can_stand(run):
    for code, printed in {
        "print(1, end='')\n!echo 2\nprint(3)": "12\n3\n",
        "for i in range(2):\n    if i:\n        !echo {i}\n    else:\n        !echo no": "no\n1\n",
        "def f(word):\n    !echo $word\nf('local')": "local\n",
        "for i in 1, 2: !echo $i": "1\n2\n",
        "x = 1; !echo $x": "1\n",
        "!echo a \\\n  b\nprint('c')": "a b\nc\n",
        "!echo \"it's (\"\n!echo '\"\"\"'\n! echo '#' # no": 'it\'s (\n"""\n#\n',
        "  !echo indented\n  print(1)": "indented\n1\n",
        "# it's a comment\r\n!echo é\r\n": "é\n",
        "import asyncio\nawait asyncio.sleep(0)\n!echo awaited": "awaited\n",
        ">>> for i in [1]:\n...     print(i)": "1\n",
        "% cd /tmp": "/tmp\n",
        "!true\nmkdir = 3\nmkdir": "",
    }.items():
        assert run(code).stdout == printed, code


def test_output_can_be_assigned(run):
    assert run("x = !echo a 1; echo B 2 >&2\nx").value == "['a 1', 'B 2']"
    assert run("x.s, x.n, x.grep('b'), x.fields(1)").value == (
        r"('a 1 B 2', 'a 1\nB 2', ['B 2'], ['1', '2'])"
    )
    assert run("d = {}\nd['k=!'] = !echo v\na, b =!seq 2\nd, b").value == "({'k=!': ['v']}, '2')"
    assert run("!!seq 2").value == "['1', '2']"
    assert run("here = %pwd\nhere").value == "'/workspace'"


def test_a_failing_command_does_not_stop_the_cell(run):
    cell = run("!echo bad >&2; exit 3\n_exit_code")
    assert (cell.stderr, cell.value) == ("bad\n", "3")


def test_a_command_writes_to_a_redirected_stream(run):
    code = (
        "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as f:\n  !echo a\n"
    )
    assert run(code + "f.getvalue()").value == r"'a\n'"


def test_values_are_written_into_commands_and_the_shells_own_syntax_is_kept(run):
    run("n, name, d, tricky = 3, 'a', {'k': 1.25}, '{n}$n'")
    for command, printed in {
        "echo {n} $n {n + 1} {d['k']:.1f} {name!r}": "3 3 4 1.2 a",
        "echo $name.txt $n.real $HOME ${HOME} {name}": "a.txt 3 /home/agent /home/agent a",
        "echo '$n' \"$n\" \\$n '{n}'": "$n 3 $n 3",
        "n=5; echo $$n ${n} {{n}}": "5 5 {n}",
        "echo {1..3} x{a,b} {1,2} {} {absent}": "1 2 3 xa xb 1 2 {} {absent}",
        "echo {name} b | awk '{print $1}' | awk '{print}'": "a",
        """echo '{"a": {"b": 1}, "c": {n}}'""": '{"a": {"b": 1}, "c": 3}',
        "echo '{tricky}'": "{n}$n",
    }.items():
        assert run(f"!{command}").stdout == printed + "\n", command


def test_python_is_never_taken_for_an_escape(run):
    run("a, b = 7, 4")
    for code, value in {
        "(a\n%b)": "3",
        "a \\\n%b": "3",
        "[a\n!= b]": "[True]",
        "'''\n!echo no\n%cd /\nx?\n'''": r"'\n!echo no\n%cd /\nx?\n'",
        "'x = !ls \\\n!ls'": "'x = !ls !ls'",
        "f'{a=!r} {b!s}'": "'a=7 4'",
        "a %= 8 # x = !ls, why?\na": "7",
        "{1: '''\n%s''' %b}": r"{1: '\n4'}",
    }.items():
        cell = run(f"!echo first\n{code}")
        assert (cell.stdout, cell.value) == ("first\n", value), code


def test_a_traceback_keeps_the_lines_as_they_were_typed(box):
    cell = box.run_code("!true \\\n  more\ndef go():\n    %cd /absent\ngo()")
    assert cell.error.name == "FileNotFoundError"
    assert traceback_lines(cell)[:-1] == [
        'File "<cell 1>", line 5, in <module>',
        "go()",
        'File "<cell 1>", line 4, in go',
        "%cd /absent",
    ]
    cell = box.run_code("%%time\nx = 1\n1 / 0")
    assert traceback_lines(cell)[-3:-1] == ['File "<cell 2>", line 3, in <module>', "1 / 0"]


def test_a_syntax_error_beside_an_escape_runs_nothing(box):
    for line in ("1 +* 2", "  !ls", "% b"):
        cell = box.run_code(f"!echo ran\n{line}")
        assert cell.stdout == ""
        assert ", line 2\n" in cell.error.traceback
        assert line.strip() in [text.strip() for text in cell.error.traceback.splitlines()]
        assert "During handling" not in cell.error.traceback


@pytest.mark.parametrize("stuck", ["!sleep 60; sleep 60", "x = !sleep 60", "%%bash\nsleep 60"])
def test_a_timeout_ends_a_command_and_keeps_the_state(box, run, stuck):
    run("n = 5\n%pwd")
    cell = box.run_code(f"{stuck}\nn = 6", timeout=0.5)
    assert (cell.reason, cell.restarted) == ("timeout", False)
    assert run("n").value == "5"
    assert "sleep" not in box.run("cat /proc/[0-9]*/comm").stdout


def test_an_interrupt_ends_a_command_and_its_cell(box):
    py = box.interpreter("python")
    code = "!echo go; sleep 600\nprint('after')"
    cell = py.run(code, on_stdout=lambda _: py.interrupt(), timeout=60)
    assert (cell.error.name, cell.stdout) == ("KeyboardInterrupt", "go\n")
    assert traceback_lines(cell)[1:] == ["!echo go; sleep 600", "KeyboardInterrupt"]


def test_a_semicolon_hides_the_value(run):
    for code in ("1;", "'é' ; # hidden\n", "(1,\n2);", "%pwd\n2;"):
        assert run(code).value is None, code
    for code in ("0; 1", "1 # ;", "len(';')"):
        assert run(code).value == "1", code


def test_a_question_mark_describes_an_object(box, run):
    run("import os\ndef add(a, b=1):\n    'Adds.'\n    return a + b")
    for code in ("add?", "?add"):
        assert {"Signature: add(a, b=1)", "Docstring: Adds."} < set(run(code).stdout.splitlines())
    assert "return a + b" in run("add??").stdout
    assert run("os.*kdir?").stdout == "os.mkdir\n"
    assert "working directory" in run("%cd?").stdout
    assert "absent" in box.run_code("absent?").error.message


def test_common_commands_need_no_percent_sign_unless_they_are_variables(run):
    run("mkdir sub")
    assert run("ls -d sub").stdout == "sub/\n"
    run("cd /tmp")
    assert run("pwd").value == "'/tmp'"
    run("ls = 5\nd = 2")
    assert run("ls -d").value == "3"


def test_workspace_files_cannot_break_the_notebook_code(box, run):
    for name in ("token", "tokenize", "subprocess", "random", "shlex", "statistics", "inspect"):
        box.files.write(f"{name}.py", "raise SystemExit(9)")
    assert run("%timeit -q -n1 -r1 1\n!echo fine").stdout == "fine\n"


def test_javascript_says_how_to_run_a_command(sb, need):
    need("node")
    for code in ("!ls", "1;\n!npm install left-pad", "%cd /tmp", "!ls -la"):
        error = sb.run_code(code, language="javascript").error
        assert "execSync" in error.message, code
        assert "execSync" in error.traceback
    assert sb.run_code("!0", language="javascript").value == "true"
    assert "execSync" not in sb.run_code("!absent && 1", language="javascript").error.message
